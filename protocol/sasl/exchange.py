"""What every mechanism looks like from the server's side."""

from typing import Protocol


class SaslFailed(Exception):
    """The other side did not prove itself. The message never holds what it sent."""


class ServerExchange(Protocol):
    user: str | None  # Set once the client has proved to be this user.

    def answer(self, token: bytes) -> bytes:
        """Take the client's next token. Raises `SaslFailed`."""
        ...


def text_of(token: bytes) -> str:
    try:
        return token.decode()
    except UnicodeDecodeError:
        raise SaslFailed("the message is not UTF-8") from None
