"""One connection's SASL login. Until it is over, the client may ask for nothing but ApiVersions.

    SaslHandshake v1, then each token in a SaslAuthenticate
    SaslHandshake v0, then each token as a bare frame

If sessions expire, a later handshake logs the same user in again, and a client that goes on
without one is cut off.
"""

from functools import partial

from ..protocol.codec import decode
from ..protocol.errors import Error
from ..protocol.frames import (
    RequestHeader,
    read_request_header,
    skip_header_tags,
    write_response,
)
from ..protocol.messages.api_versions import ApiVersionsRequest
from ..protocol.messages.sasl_authenticate import SaslAuthenticateRequest, SaslAuthenticateResponse
from ..protocol.messages.sasl_handshake import SaslHandshakeRequest, SaslHandshakeResponse
from ..protocol.principals import MappingRules, subject_of
from ..protocol.sasl.exchange import SaslFailed, ServerExchange
from ..protocol.sasl.plain import PLAIN, PlainServer
from ..protocol.sasl.scram import MECHANISMS, ScramServer
from ..protocol.schema import Message
from ..runtime.environment import Random
from .credentials import Credentials
from .handler import ANONYMOUS, CloseConnection
from .security import ListenerSecurity

_HANDSHAKE = SaslHandshakeRequest.KEY.to_bytes(2)
_API_VERSIONS = ApiVersionsRequest.KEY.to_bytes(2)


class LoginRefused(Exception):
    """The connection is to be closed, after `reply` if there is one."""

    def __init__(self, reason: str, reply: bytes | None = None) -> None:
        super().__init__(reason)
        self.reply = reply


def principal_of(certificate: bytes | None, rules: MappingRules) -> str:
    """Who a client is, on a listener without SASL."""
    if certificate is None:
        return ANONYMOUS
    if (user := rules.user(subject := subject_of(certificate))) is None:
        raise CloseConnection(f"no rule of ssl.principal.mapping.rules matches {subject[:250]!r}")
    return f"User:{user}"


class Login:
    def __init__(
        self, listener: ListenerSecurity, credentials: Credentials, random: Random
    ) -> None:
        self.user: str | None = None
        self._listener = listener
        self._credentials = credentials
        self._random = random
        self._mechanism = ""
        self._exchange: ServerExchange | None = None  # While one is under way.
        self._has_bare_tokens = False
        self._expires_ms: int | None = None

    @property
    def is_over(self) -> bool:
        return self.user is not None and self._exchange is None

    def takes(self, frame: bytes, now_ms: int) -> bool:
        """Whether a frame is for `answer`, and not for a handler."""
        if self._exchange is not None:
            return True
        if self.user is None:
            return not frame.startswith(_API_VERSIONS)
        if self._expires_ms is None:
            return False
        return frame.startswith(_HANDSHAKE) or now_ms > self._expires_ms

    def answer(self, frame: bytes, now_ms: int) -> bytes:
        """Return the frame to send back. Raises `LoginRefused` or `Malformed`."""
        if len(frame) > self._listener.settings["sasl.server.max.receive.size"]:
            raise LoginRefused("it sent more than sasl.server.max.receive.size to log in again")
        if self._exchange is None:
            return self._handshake(frame)
        if self._has_bare_tokens:
            try:
                return self._advance(self._exchange, frame, now_ms)
            except SaslFailed as error:
                raise LoginRefused(f"its {self._mechanism} login failed: {error}") from None
        return self._authenticate(self._exchange, frame, now_ms)

    def _handshake(self, frame: bytes) -> bytes:
        if not frame.startswith(_HANDSHAKE):
            raise LoginRefused("its login has expired" if self.user else "it has not logged in")
        header = read_request_header(frame)
        name = decode(SaslHandshakeRequest, header.version, frame, header.end).mechanism
        response = SaslHandshakeResponse(mechanisms=list(self._listener.mechanisms))
        if name not in self._listener.mechanisms:
            response.error_code = Error.UNSUPPORTED_SASL_MECHANISM
            raise LoginRefused(
                "it asked for a mechanism that is not enabled", _reply(header, response)
            )
        self._has_bare_tokens = header.version == 0
        if self._mechanism in ("", name):
            self._mechanism, self._exchange = name, self._new_exchange(name)
        else:
            self._exchange = _OtherMechanism()
        return _reply(header, response)

    def _authenticate(self, exchange: ServerExchange, frame: bytes, now_ms: int) -> bytes:
        header = read_request_header(frame)
        if header.api_key != SaslAuthenticateRequest.KEY:
            raise LoginRefused("it sent another request in the middle of its login")
        has_tags = header.version in SaslAuthenticateRequest.FLEXIBLE
        start = skip_header_tags(frame, header.end) if has_tags else header.end
        token = decode(SaslAuthenticateRequest, header.version, frame, start).auth_bytes
        response = SaslAuthenticateResponse(error_message=None, auth_bytes=b"")
        try:
            response.auth_bytes = self._advance(exchange, token, now_ms)
        except SaslFailed as error:
            response.error_code = Error.SASL_AUTHENTICATION_FAILED
            response.error_message = f"Authentication failed: {error}"
            reason = f"its {self._mechanism} login failed: {error}"
            raise LoginRefused(reason, _reply(header, response)) from None
        if self.is_over:
            response.session_lifetime_ms = self._listener.mechanisms[self._mechanism].session_ms
        return _reply(header, response)

    def _advance(self, exchange: ServerExchange, token: bytes, now_ms: int) -> bytes:
        reply = exchange.answer(token)
        if exchange.user is not None:
            if self.user not in (None, exchange.user):
                raise SaslFailed("a connection cannot change its user")
            session_ms = self._listener.mechanisms[self._mechanism].session_ms
            self.user, self._exchange = exchange.user, None
            self._expires_ms = now_ms + session_ms if session_ms else None
        return reply

    def _new_exchange(self, name: str) -> ServerExchange:
        if name == PLAIN:
            module = self._listener.mechanisms[name].module
            return PlainServer(module.passwords if module else {})
        find = partial(self._credentials.find, MECHANISMS[name])
        return ScramServer(MECHANISMS[name], find, self._random.randbytes(18).hex())


class _OtherMechanism:
    """Kafka accepts the handshake, and fails the login."""

    user: str | None = None

    def answer(self, token: bytes) -> bytes:
        raise SaslFailed("a connection cannot change its mechanism")


def _reply(header: RequestHeader, response: Message) -> bytes:
    return write_response(response, header.version, header.correlation_id)
