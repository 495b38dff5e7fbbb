"""One client connection: frames in, handlers run one at a time, replies out in order."""

import logging
import struct
from typing import TYPE_CHECKING, Any, cast

from ..protocol.errors import ApiError, Malformed
from ..protocol.frames import (
    REQUEST_HEADER,
    SIZE,
    FrameBuffer,
    framed,
    read_request_header,
    skip_header_tags,
)
from ..protocol.messages.fetch import FetchResponse
from ..protocol.schema import Message
from ..runtime.clock import Timer
from ..runtime.faults import Fatal
from ..runtime.network import BaseTransport, Receiver, Transport
from ..runtime.outbox import Outbox
from ..runtime.tls import TlsFailed, TlsLayer
from ..runtime.waiting import Signal
from .gate import Gate
from .handler import ANONYMOUS, Caller, CloseConnection
from .login import Login, LoginRefused, principal_of
from .meter import Meter
from .router import Route

if TYPE_CHECKING:
    from .connections import Connections

logger = logging.getLogger(__name__)

# While a request is in hand we read this far ahead: enough to notice that the client has gone.
_READ_AHEAD_BYTES = 256 * 1024
_REQUESTS_PER_TURN = 5  # Of those that arrive together, before other connections get a turn.
_ROUTES_REMEMBERED = 64
_SIZE_AND_CORRELATION_ID = struct.Struct(">ii")


class Connection(Receiver):
    _transport: Transport
    _outbox: Outbox

    def __init__(self, connections: "Connections", gate: Gate) -> None:
        self.gate = gate
        self.host = ""
        self.idle_ms = 0  # Counted up by `Connections`, and zeroed by any traffic.
        self._connections = connections
        self._clock = connections.runtime.clock
        self._frames = FrameBuffer(connections.request_bytes_max)
        self._principal: str | None = None
        self._login: Login | None = None
        if gate.security.mechanisms:
            self._login = Login(gate.security, gate.credentials, connections.runtime.random)
            self._frames.size_max = gate.security.settings["sasl.server.max.receive.size"]
        self._quotas = connections.quotas.stored
        self._meter = Meter(connections.quotas)
        self._muted: Timer | None = None  # While it is over a quota.
        self._muted_as_of = 0
        # By API key, version and client id, which a client repeats in request after request.
        self._routes: dict[tuple[int, int, bytes], tuple[Route, Caller]] = {}
        self._hung_up = Signal()
        self._connected = True
        self._refused = False  # Whatever else it has sent is dropped.
        self._in_hand: bytes | None = None  # The request being handled.
        self._taking_requests = False
        self._yielding = False  # Requests are waiting for our next turn.
        self._reading = True
        self._bytes_held = 0

    # What the transport tells us

    def connection_made(self, transport: BaseTransport) -> None:
        self._transport = cast(Transport, transport)
        self._outbox = Outbox(self._transport)
        peer = transport.get_extra_info("peername")
        self.host = peer[0].removeprefix("::ffff:") if peer else ""
        if (wait_ms := self._connections.admit(self)) is None:
            self.abort()
        elif wait_ms:
            self._mute(wait_ms)

    def data_received(self, data: bytes) -> None:
        self.idle_ms = 0
        self._frames.feed(data)
        self._take_requests()

    def pause_writing(self) -> None:
        self._outbox.blocked = True

    def resume_writing(self) -> None:
        self.idle_ms = 0
        self._outbox.blocked = False
        self._outbox.resume()
        self._take_requests()

    def connection_lost(self, exc: Exception | None) -> None:
        self._connected = self._outbox.blocked = False
        self._outbox.close()
        self._connections.forget(self)
        for _, caller in self._routes.values():
            caller.connected = False
        self._hung_up.notify()
        if isinstance(exc, TlsFailed):
            self._connections.log_refusal(f"TLS with {self.host} failed: {exc}")
        self._unmute()  # A producer with acks=0 may send and leave.

    # What the broker asks of us

    def abort(self) -> None:
        self._refused = True
        self._transport.abort()

    def review_mute(self) -> None:
        """Its quota may have been raised since. If not, its next request finds the debt."""
        if self._muted is not None and self._muted_as_of != self._quotas.changes:
            self._unmute()

    def update_reading(self) -> None:
        """Read unless the client is ahead of us, or the broker holds too many requests."""
        waiting = self._in_hand is not None or self._outbox.blocked or self._yielding
        queued = self._frames.held if self._connected or waiting else 0
        held = queued + (0 if self._in_hand is None else SIZE.size + len(self._in_hand))
        if held != self._bytes_held:
            change, self._bytes_held = held - self._bytes_held, held
            self._connections.memory.charge(self, change)
        if self._muted is not None:
            read = False
        elif waiting:
            read = queued < _READ_AHEAD_BYTES
        else:
            read = not queued or self._connections.memory.may_grow(self)
        if read != self._reading and not self._transport.is_closing():
            self._reading = read
            (self._transport.resume_reading if read else self._transport.pause_reading)()

    # Serving

    def _take_requests(self) -> None:
        if self._taking_requests:
            return
        self._taking_requests = True
        taken = 0
        try:
            while self._frames.held and self._in_hand is None:
                if self._outbox.blocked or self._refused or self._yielding or self._muted:
                    break
                if taken == _REQUESTS_PER_TURN:
                    self._yielding = True
                    self._connections.tasks.spawn(self._take_next_turn())
                    break
                taken += 1
                self._in_hand = self._frames.next_frame()
                if self._in_hand is None:
                    break
                self._connections.tasks.start(self._serve(self._in_hand))
        except Malformed as error:
            self._refuse(f"it sent {error}")
        self._taking_requests = False
        if self._in_hand is not None or self._frames.held or self._bytes_held or not self._reading:
            self.update_reading()

    async def _take_next_turn(self) -> None:
        self._yielding = False
        self._take_requests()

    async def _serve(self, frame: bytes) -> None:
        try:
            if self._login is not None and self._login.takes(frame, self._clock.monotonic_ms()):
                await self._log_in(self._login, frame)
            elif self._quotas.values:
                await self._answer_metered(frame)
            else:
                route, caller, correlation_id, start = self._route(frame)
                request = route.read(frame, start, self._connections.request_entries_max)
                self._reply(route, correlation_id, await _handle(route, request, caller))
        except (Malformed, CloseConnection) as error:
            self._refuse(str(error))
        except Fatal as error:
            self._refused = True
            self._connections.tasks.fail(error)
        except Exception:
            logger.exception("A request from %s failed", self.host)
            self._refuse("of that failure")
        self._in_hand = None
        if not self._taking_requests:
            self._take_requests()

    async def _log_in(self, login: Login, frame: bytes) -> None:
        try:
            reply = login.answer(frame, self._clock.monotonic_ms())
        except LoginRefused as refusal:
            # The wait makes guessing slow.
            settings = self.gate.security.settings
            await self._clock.sleep(settings["connection.failed.authentication.delay.ms"])
            if refusal.reply is not None and not self._transport.is_closing():
                self._transport.write(framed(refusal.reply))
            raise CloseConnection(refusal) from None
        if login.is_over and self._principal is None:
            self._principal = f"{self.gate.security.principal_type}:{login.user}"
            self._routes.clear()
            self._frames.size_max = self._connections.request_bytes_max
            self._connections.recognize(self)
        if not self._transport.is_closing():
            self._transport.write(framed(reply))

    async def _answer_metered(self, frame: bytes) -> None:
        meter = self._meter
        with meter.stopwatch:
            route, caller, correlation_id, start = self._route(frame)
            request = route.read(frame, start, self._connections.request_entries_max)
        meter.limit(request, caller)
        response = await meter.stopwatch.follow(_handle(route, request, caller))
        wait_ms = meter.charge(request, len(frame), response, caller) if self._principal else 0
        with meter.stopwatch:  # This is charged with its next request.
            self._reply(route, correlation_id, response)
        if wait_ms and self._connected:
            self._mute(wait_ms)

    def _mute(self, duration_ms: int) -> None:
        """A client is told how long to wait. This is for one that does not."""
        self._muted = self._clock.call_later(duration_ms, self._unmute)
        self._muted_as_of = self._quotas.changes

    def _unmute(self) -> None:
        if self._muted is not None:
            self._muted.cancel()
            self._muted = None
        self._take_requests()

    def _route(self, frame: bytes) -> tuple[Route, Caller, int, int]:
        if len(frame) < REQUEST_HEADER.size:
            raise Malformed("a request is shorter than its header")
        api_key, version, correlation_id, length = REQUEST_HEADER.unpack_from(frame)
        start = REQUEST_HEADER.size + length if length > 0 else REQUEST_HEADER.size
        key = api_key, version, frame[REQUEST_HEADER.size : start]
        route, caller = self._routes.get(key) or self._new_route(key, frame)
        if route.has_header_tags:
            start = (
                start + 1 if frame[start : start + 1] == b"\0" else skip_header_tags(frame, start)
            )
        return route, caller, correlation_id, start

    def _new_route(self, key: tuple[int, int, bytes], frame: bytes) -> tuple[Route, Caller]:
        header = read_request_header(frame)
        route = self.gate.router.route(header.api_key, header.version)
        if self._principal is None and self._login is None:
            tls = self._transport if isinstance(self._transport, TlsLayer) else None
            self._principal = principal_of(tls and tls.peer_certificate, self.gate.security.rules)
            self._connections.recognize(self)
        caller = Caller(
            principal=self._principal or ANONYMOUS,
            host=self.host,
            listener=self.gate.name,
            client_id=header.client_id,
            version=header.version,
            authorizer=route.authorizer,
            connected=self._connected,
            hung_up=self._hung_up,
        )
        if len(self._routes) >= _ROUTES_REMEMBERED:
            self._routes.clear()
        found = self._routes[key] = route, caller
        return found

    def _reply(self, route: Route, correlation_id: int, response: Message | None) -> None:
        if response is None or self._transport.is_closing():
            return
        self.idle_ms = 0
        parts, tags = route.write(response), route.response_tags
        if type(response) is FetchResponse:  # Its batches may still be in their files.
            size = 4 + len(tags) + sum(map(len, parts))
            self._outbox.send([_SIZE_AND_CORRELATION_ID.pack(size, correlation_id), tags, *parts])
        else:
            body = tags + b"".join(parts)
            self._transport.write(
                _SIZE_AND_CORRELATION_ID.pack(4 + len(body), correlation_id) + body
            )

    def _refuse(self, reason: str) -> None:
        """Hang up, once the replies to earlier requests have gone out."""
        self._connections.log_refusal(f"Closing the connection from {self.host}: {reason}")
        self._refused = True
        self._transport.close()


async def _handle(route: Route, request: Any, caller: Caller) -> Message | None:
    try:
        return await route.function(request, caller, *route.services)
    except ApiError as error:
        if "error_code" not in (response_type := request.response_type()).__slots__:
            raise CloseConnection(f"its request is refused: {error}") from None
        return response_type(error_code=error.code)
