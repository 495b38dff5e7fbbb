"""SaslAuthenticate: one round of a login."""

from ..schema import Int16, Int64, Message, Request, field, message


@message(key=36, versions="0-2", flexible="2+")
class SaslAuthenticateResponse(Message):
    error_code: Int16 = 0
    error_message: str | None
    auth_bytes: bytes
    session_lifetime_ms: Int64 = field("1+")


@message(key=36, versions="0-2", flexible="2+")
class SaslAuthenticateRequest(Request[SaslAuthenticateResponse]):
    auth_bytes: bytes
