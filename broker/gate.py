"""A listener, as its connections see it."""

from typing import NamedTuple

from .credentials import Credentials
from .router import Router
from .security import ListenerSecurity


class Gate(NamedTuple):
    name: str
    router: Router
    security: ListenerSecurity
    credentials: Credentials
    is_for_brokers: bool  # Other brokers have it to themselves, so it comes before the others.
