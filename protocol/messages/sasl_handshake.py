"""SaslHandshake: choose how to log in."""

from ..schema import Int16, Message, Request, message


@message(key=17, versions="0-1", flexible="none")
class SaslHandshakeResponse(Message):
    error_code: Int16 = 0
    mechanisms: list[str]


@message(key=17, versions="0-1", flexible="none")
class SaslHandshakeRequest(Request[SaslHandshakeResponse]):
    mechanism: str
