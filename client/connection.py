"""One connection to one node."""

from collections import deque
from typing import TypeVar, cast

from ..protocol.errors import ApiError, Error, Malformed
from ..protocol.frames import FrameBuffer, framed, read_response, write_request
from ..protocol.messages.api_versions import ApiVersionsRequest
from ..protocol.sasl.exchange import SaslFailed
from ..protocol.schema import Message, Request
from ..runtime.clock import Clock
from ..runtime.network import Address, BaseTransport, Network, Receiver, Transport
from ..runtime.tls import TlsFailed, TlsLayer, starts_like_tls
from ..runtime.waiting import Future, Lock, new_future, settle
from .login import NotOffered, log_in
from .security import PLAINTEXT, SaslUser, Security

M = TypeVar("M", bound=Message)

_RESPONSE_BYTES_MAX = 256 * 1024 * 1024
_SESSION_USED = 0.8  # The part of a session that passes before we log in again.


class Disconnected(Exception):
    """No answer came. The request may or may not have been carried out."""


class Refused(Disconnected):
    """The host is up, and nothing listens on the port. Unlike silence, that is an answer."""


class LoginFailed(Disconnected):
    """One side refused the other's password or certificate. Trying again will not help."""


class WrongPassword(LoginFailed):
    """The node takes the mechanism, and not this user with this password."""


class Connection(Receiver):
    """Requests may overlap; answers come in the order of asking."""

    def __init__(self, address: Address, clock: Clock, client_id: str) -> None:
        self.address = address
        self._clock = clock
        self._client_id = client_id
        self._transport: Transport | None = None
        self._frames = FrameBuffer(_RESPONSE_BYTES_MAX)
        self._waiting: deque[Future[bytes | None]] = deque()
        self._correlation_id = 0
        self._versions: dict[int, range] = {}
        self._closed_because = "closed the connection"
        self._closed_as = Disconnected
        self._user: SaslUser | None = None
        self._log_in_at_ms: float | None = None
        self._logging_in = Lock()

    @classmethod
    async def open(
        cls,
        address: Address,
        network: Network,
        clock: Clock,
        *,
        client_id: str,
        timeout_ms: int,
        security: Security = PLAINTEXT,
    ) -> "Connection":
        """Connect, learn which versions the node serves, and log in."""
        receiver = connection = cls(address, clock, client_id)
        if security.tls is not None:
            host = security.host_names.get(address, address.host)
            receiver = TlsLayer(connection, security.tls.context, host)
        try:
            await network.connect(address, receiver, timeout_ms)
        except OSError as error:
            kind = Refused if isinstance(error, ConnectionRefusedError) else Disconnected
            raise kind(f"cannot connect to {address}: {error.strerror or error}") from error
        try:
            served = await connection.call(ApiVersionsRequest(), version=0, timeout_ms=timeout_ms)
            for api in served.api_keys:
                connection._versions[api.api_key] = range(api.min_version, api.max_version + 1)
            if security.sasl is not None:
                connection._user, connection._log_in_at_ms = security.sasl, clock.monotonic_ms()
                await connection.stay_logged_in(timeout_ms)
        except BaseException:
            connection.abort()
            raise
        return connection

    @property
    def is_open(self) -> bool:
        return self._transport is not None

    def version_for(self, cls: type[Request[M]], allowed: range | None = None) -> int:
        """Pick the newest version that both ends know."""
        served = self._versions.get(cls.KEY, range(0))
        for version in reversed(allowed or cls.VERSIONS):
            if version in served:
                return version
        name = cls.__name__.removesuffix("Request")
        raise ApiError(Error.UNSUPPORTED_VERSION, f"{self.address} does not serve {name}")

    async def call(
        self, request: Request[M], *, version: int | None = None, timeout_ms: int = 30_000
    ) -> M:
        """Ask, and wait for the answer. A timeout closes the connection."""
        if self._log_in_at_ms is not None:
            await self.stay_logged_in(timeout_ms)
        return await self._ask(request, version, timeout_ms)

    async def stay_logged_in(self, timeout_ms: int = 30_000) -> None:
        """Log in again if the session is near its end. No other request may come in between."""
        async with self._logging_in:
            user, now_ms = self._user, self._clock.monotonic_ms()
            if user is None or self._log_in_at_ms is None or now_ms < self._log_in_at_ms:
                return
            try:
                lifetime_ms = await log_in(user, lambda each: self._ask(each, None, timeout_ms))
            except SaslFailed as error:
                self._closed_as = LoginFailed if isinstance(error, NotOffered) else WrongPassword
                self.abort(f"did not log {user.name!r} in: {error}")
                raise self._closed() from None
            except BaseException:
                self.abort()  # The node still expects the rest of the login.
                raise
            self._log_in_at_ms = now_ms + _SESSION_USED * lifetime_ms if lifetime_ms else None

    async def _ask(self, request: Request[M], version: int | None, timeout_ms: int) -> M:
        if version is None:
            version = self.version_for(type(request))
        correlation_id = self.send(request, version)
        answer = new_future()
        self._waiting.append(answer)
        timer = self._clock.call_later(
            timeout_ms, lambda: self.abort(f"did not answer in {timeout_ms / 1000:g} s")
        )
        try:
            frame = await answer
        finally:
            timer.cancel()
        if frame is not None:
            try:
                echoed, response = read_response(request.response_type(), version, frame)
                if echoed == correlation_id:
                    return response
                self.close("answered out of order")
            except Malformed as error:
                self.close(f"does not speak Kafka's protocol ({error})")
        raise self._closed()

    def _closed(self) -> Disconnected:
        return self._closed_as(f"{self.address} {self._closed_because}")

    def send(self, request: Request[M], version: int) -> int:
        """Write a request and return its correlation id. Alone, this suits only `acks=0`."""
        if self._transport is None:
            raise self._closed()
        self._correlation_id = (self._correlation_id + 1) & 0x7FFFFFFF
        payload = write_request(request, version, self._correlation_id, self._client_id)
        self._transport.write(framed(payload))
        return self._correlation_id

    def close(self, because: str = "was disconnected") -> None:
        if self._transport is not None:
            self._closed_because = because
            self._transport.close()
            self._transport = None
            self.connection_lost(None)

    def abort(self, because: str = "was disconnected") -> None:
        """Close without waiting for what is unsent, which a silent peer would never take."""
        if self._transport is not None:
            self._transport.abort()
        self.close(because)

    def connection_made(self, transport: BaseTransport) -> None:
        self._transport = cast(Transport, transport)

    def data_received(self, data: bytes) -> None:
        if not self._versions and not self._frames.held and starts_like_tls(data):
            self._closed_as = LoginFailed
            self.close("uses TLS: set security.protocol to SSL or SASL_SSL")
            return
        self._frames.feed(data)
        try:
            while (frame := self._frames.next_frame()) is not None:
                if not self._waiting:
                    raise Malformed("an answer to no request")
                settle(self._waiting.popleft(), frame)
        except Malformed as error:
            why = "it answers in HTTP" if data.startswith(b"HTTP/") else error
            self.close(f"does not speak Kafka's protocol ({why})")

    def connection_lost(self, exc: Exception | None) -> None:
        if isinstance(exc, TlsFailed):
            self._closed_because = f"failed at TLS: {exc}"
            self._closed_as = Disconnected if self._versions else LoginFailed
        elif isinstance(self._transport, TlsLayer) and not self._transport.is_established:
            self._closed_because = "hung up in the TLS handshake: does that listener use TLS?"
        self._transport = None
        while self._waiting:
            settle(self._waiting.popleft(), None)
