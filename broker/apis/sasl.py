"""SaslHandshake and SaslAuthenticate where no login is due. `login.py` takes them where one is."""

from ...protocol.errors import Error
from ...protocol.messages.sasl_authenticate import SaslAuthenticateRequest, SaslAuthenticateResponse
from ...protocol.messages.sasl_handshake import SaslHandshakeRequest, SaslHandshakeResponse
from ..handler import Caller, handles


@handles(SaslHandshakeRequest, needs=None)
async def sasl_handshake(request: SaslHandshakeRequest, caller: Caller) -> SaslHandshakeResponse:
    return SaslHandshakeResponse(error_code=Error.ILLEGAL_SASL_STATE, mechanisms=[])


@handles(SaslAuthenticateRequest, needs=None)
async def sasl_authenticate(
    request: SaslAuthenticateRequest, caller: Caller
) -> SaslAuthenticateResponse:
    return SaslAuthenticateResponse(
        error_code=Error.ILLEGAL_SASL_STATE,
        error_message="No login is due on this connection.",
        auth_bytes=b"",
    )
