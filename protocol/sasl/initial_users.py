"""Reads the first SCRAM users, written as Kafka's `kafka-storage format --add-scram` takes them."""

import re
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass, field

from ..settings.definition import InvalidSetting
from .scram import ITERATIONS_MAX, ITERATIONS_MIN, MECHANISMS, SALT_BYTES, Credential, Mechanism

SETTING = "ottla.scram.initial.users"

_USER = re.compile(r'\s*([A-Za-z0-9-]+)\s*=\s*\[((?:"[^"]*"|[^"\]])*+)\]\s*(?:;\s*|\Z)')
_OPTION = re.compile(r'\s*([a-z]+)\s*=\s*(?:"([^"]*)"\s*|([^",]*))(?:,|\Z)')
_KEYS = {"name", "password", "salt", "saltedpassword", "iterations"}


@dataclass(frozen=True)
class InitialUser:
    mechanism: Mechanism
    name: str
    password: str = field(default="", repr=False)
    iterations: int = ITERATIONS_MIN
    salt: bytes = field(default=b"", repr=False)
    salted_password: bytes = field(default=b"", repr=False)

    def credential(self, random_bytes: Callable[[int], bytes]) -> Credential:
        """Slow by design, so keep it off the loop."""
        mechanism, salt = self.mechanism, self.salt or random_bytes(SALT_BYTES)
        salted = self.salted_password or mechanism.salted_password(
            self.password, salt, self.iterations
        )
        return mechanism.credential(salted, salt, self.iterations)


def parse_initial_users(text: str) -> list[InitialUser]:
    """Raises `InvalidSetting`, which never quotes the text."""
    try:
        return [_user(*each.groups()) for each in _matches(_USER, text.strip())]
    except ValueError as error:
        raise InvalidSetting(f"Invalid value for {SETTING}: {error}") from None


def _user(mechanism: str, text: str) -> InitialUser:
    if mechanism.upper() not in MECHANISMS:
        raise ValueError(f"the mechanisms are {' and '.join(MECHANISMS)}")
    options = {each[1]: each[2] or (each[3] or "").strip() for each in _matches(_OPTION, text)}
    if not _KEYS.issuperset(options):
        raise ValueError(f"the options are {', '.join(sorted(_KEYS))}")
    iterations = options.get("iterations", str(ITERATIONS_MIN))
    if not re.fullmatch("[0-9]{4,5}", iterations) or not (
        ITERATIONS_MIN <= int(iterations) <= ITERATIONS_MAX
    ):
        raise ValueError(f"iterations must be from {ITERATIONS_MIN} to {ITERATIONS_MAX}")
    try:
        salt, salted = (
            b64decode(options.get(key, ""), validate=True) for key in ("salt", "saltedpassword")
        )
    except ValueError:
        raise ValueError("salt and saltedpassword must be in base64") from None
    name, password = options.get("name", ""), options.get("password", "")
    if not name or bool(password) == bool(salted) or (salted and not salt):
        raise ValueError("a user needs a name, and either a password or a saltedpassword and salt")
    return InitialUser(MECHANISMS[mechanism.upper()], name, password, int(iterations), salt, salted)


def _matches(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    found: list[re.Match[str]] = []
    while (at := found[-1].end() if found else 0) < len(text):
        if not (match := pattern.match(text, at)):
            raise ValueError(
                'each user must be like SCRAM-SHA-256=[name=alice,password="x"], with ; between'
            )
        found.append(match)
    return found
