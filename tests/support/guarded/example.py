"""What an example of a request is, and the scene that it is sent into."""

from collections.abc import Callable, Container, Mapping
from types import MappingProxyType
from typing import NamedTuple

from ottla.broker.rights import Access
from ottla.protocol.acls import Operation
from ottla.protocol.errors import Error

from ..differential.plain import values_of

BROKER, CONTROLLER = "broker", "controller"
PREFIX = "ours-"  # Of all that the examples name.
NO_NODE = 77


class Scene(NamedTuple):
    """What exists before any example is sent."""

    topic_id: bytes
    topic: str = f"{PREFIX}topic"
    group: str = f"{PREFIX}group"  # It has an offset in the topic.
    consumers: str = f"{PREFIX}consumers"  # Its one member is assigned the topic.
    transaction: str = f"{PREFIX}transaction"  # It is open, and has the topic.
    doomed: str = f"{PREFIX}doomed"  # A topic that is made anew for each listener to delete.
    absent: str = f"{PREFIX}absent"  # Never a topic or a group.


class Example(NamedTuple):
    request: str
    rights: tuple[Access, ...]  # In the order that they are checked.
    fields: Callable[[Scene], dict]
    granted: Container[Error] = frozenset()  # The errors that it gets with those rights.
    denied: Mapping[Access, set[Error]] = MappingProxyType({})  # Without one, if unusual.
    shows: Callable[[dict], object] | None = None  # Of a reply: true only with all the rights.
    versions: Container[int] = range(100)
    listeners: tuple[str, ...] = (BROKER, CONTROLLER)  # Those of them that serve the request.
    ottla_only: str = ""


EXAMPLES: list[Example] = []


def add(request, rights, fields, *granted, **options):
    EXAMPLES.append(Example(request, tuple(rights), fields, set(granted), **options))


def add_listing(request, rights, fields, shows, **options):
    """Without its last right it is not refused, but shown less."""
    add(request, rights, fields, denied={rights[-1]: set()}, shows=shows, **options)


def has(field, value):
    return lambda reply: value in values_of(reply, field)


def since(version):
    return range(version, 100)


NAMES = Scene(b"")
AS_TOPIC = {Error.TOPIC_AUTHORIZATION_FAILED}


def own_rights(_):
    return {"include_cluster_authorized_operations": True}


def shows_own_rights(reply):
    return reply["cluster_authorized_operations"] == 1 << Operation.DESCRIBE
