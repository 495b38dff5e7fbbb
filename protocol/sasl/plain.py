"""PLAIN (RFC 4616): the password itself, so it wants TLS around it."""

import hashlib
import hmac
from collections.abc import Mapping

from .exchange import SaslFailed, text_of

PLAIN = "PLAIN"


def plain_token(user: str, password: str) -> bytes:
    return f"\0{user}\0{password}".encode()


class PlainServer:
    def __init__(self, passwords: Mapping[str, str]) -> None:
        self.user: str | None = None
        self._passwords = passwords

    def answer(self, token: bytes) -> bytes:
        parts = text_of(token).split("\0")
        if len(parts) != 3 or not all(parts[1:]):
            raise SaslFailed("the message is not a user name and a password")
        acting_as, user, password = parts
        # By digest, so that the time taken tells nothing of the length, or of who exists.
        if not hmac.compare_digest(_digest(password), _digest(self._passwords.get(user, ""))):
            raise SaslFailed("the user name or password is wrong")
        if acting_as not in ("", user):
            raise SaslFailed("one user cannot act as another")
        self.user = user
        return b""


def _digest(password: str) -> bytes:
    return hashlib.sha256(password.encode()).digest()
