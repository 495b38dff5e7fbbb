"""TLS, as a layer between a connection and its receiver.

asyncio has one too, but it shows a connection only once the handshake is over, too late to count
it against any limit, and it is bound to one context for as long as a port is open.
"""

import ssl
from contextlib import suppress
from typing import Any, cast

from .network import BaseTransport, Receiver, Transport

__all__ = ["TlsFailed", "TlsLayer", "starts_like_tls"]

# OpenSSL's buffers never shrink, so they are given this much at a time.
_SLICE_BYTES = 32 * 1024
_UNKNOWN_AUTHORITY = range(18, 22)  # OpenSSL's codes for self-signed, and for no issuer.
_RECORD_BYTES = 16 * 1024
_PROTOCOL_VERSION_ALERT = b"\x15\x03\x03\x00\x02\x02\x46"


class TlsFailed(Exception):
    """What a receiver's `connection_lost` is given when either side would not go on."""


def starts_like_tls(data: bytes) -> bool:
    return data[:2] in (b"\x15\x03", b"\x16\x03")


class TlsLayer(Receiver, Transport):
    """The socket's receiver, and its own receiver's transport. Writes wait for the handshake."""

    _socket: Transport

    def __init__(
        self, receiver: Receiver, context: ssl.SSLContext, host: str | None = None
    ) -> None:
        """A client gives the `host` that the server's certificate must name."""
        self.is_established = False
        self.peer_certificate: bytes | None = None  # Verified, in DER.
        self._receiver = receiver
        self._context = context
        self._host = host
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._session: ssl.SSLObject | None = None  # A silent client costs none.
        self._early: list[bytes] = []
        self._failure: TlsFailed | None = None

    # As the socket's receiver

    def connection_made(self, transport: BaseTransport) -> None:
        self._socket = cast(Transport, transport)
        self._receiver.connection_made(self)
        if self._host is not None:
            self.data_received(b"")

    def data_received(self, data: bytes) -> None:
        plain: list[bytes] = []
        view, is_over = memoryview(data), False
        try:
            for start in range(0, len(data) or 1, _SLICE_BYTES):
                self._incoming.write(view[start : start + _SLICE_BYTES])
                with suppress(ssl.SSLWantReadError):
                    self._decrypt(plain)
        except ssl.SSLZeroReturnError:
            is_over = True
        except (ssl.SSLError, ValueError) as error:
            self._fail(error)
        self._flush()
        if plain:  # What came before the end still counts.
            self._receiver.data_received(b"".join(plain))
        if is_over or self._failure:
            self.eof_received()
            self.close()

    def eof_received(self) -> None:
        self._receiver.eof_received()

    def pause_writing(self) -> None:
        self._receiver.pause_writing()

    def resume_writing(self) -> None:
        self._receiver.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._receiver.connection_lost(self._failure or exc)
        # The receiver and we refer to each other, so this would otherwise wait for the collector.
        self._receiver, self._session = Receiver(), None

    # As the receiver's transport

    def write(self, data: Any) -> None:
        if self._failure or self._socket.is_closing():
            return
        if self._session is None or not self.is_established:
            self._early.append(bytes(data))
            return
        view = memoryview(data)
        try:
            for start in range(0, len(view), _SLICE_BYTES):
                self._session.write(view[start : start + _SLICE_BYTES])
                self._flush()
        except ssl.SSLError as error:
            self._fail(error)
            self.abort()

    def close(self) -> None:
        if self._session and self.is_established and not self._failure:
            with suppress(ssl.SSLError):  # We say that we are done, and wait for no reply.
                self._session.unwrap()
            self._flush()
        self._socket.close()

    def abort(self) -> None:
        self._socket.abort()

    def is_closing(self) -> bool:
        return self._socket.is_closing()

    def pause_reading(self) -> None:
        self._socket.pause_reading()

    def resume_reading(self) -> None:
        self._socket.resume_reading()

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._socket.set_write_buffer_limits(high, low)

    def get_write_buffer_size(self) -> int:
        return self._socket.get_write_buffer_size()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        # Whoever had the socket could write around the encryption.
        if name == "socket":
            return default
        return self._socket.get_extra_info("socket" if name == "socket_beneath" else name, default)

    def _decrypt(self, plain: list[bytes]) -> None:
        if self._session is None:
            self._session = self._context.wrap_bio(
                self._incoming, self._outgoing, self._host is None, self._host
            )
        session = self._session
        if not self.is_established:
            session.do_handshake()
            self.is_established = True
            self.peer_certificate = session.getpeercert(binary_form=True)
            while self._early:
                self.write(self._early.pop(0))
        while self._incoming.pending or session.pending():
            if not (chunk := session.read(_RECORD_BYTES)):
                raise ssl.SSLZeroReturnError
            plain.append(chunk)

    def _flush(self) -> None:
        if self._outgoing.pending:
            data = self._outgoing.read()
            if not self._socket.is_closing():
                self._socket.write(data)

    def _fail(self, error: Exception) -> None:
        reason = getattr(error, "reason", None) or str(error)
        if isinstance(error, ssl.SSLCertVerificationError):
            reason = f"its certificate is refused: {error.verify_message}"
            if error.verify_code in _UNKNOWN_AUTHORITY:
                reason += "; ssl.truststore.location must hold its authority"
        elif "ALERT" in reason:
            reason = f"it refused us: {reason.partition('ALERT_')[2].replace('_', ' ').lower()}"
        elif reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "HTTP_REQUEST"):
            reason = "it does not speak TLS"
        else:
            reason = reason.replace("_", " ").lower()
        self._failure = TlsFailed(reason)
        if self._host is None and not self.is_established and not self._outgoing.pending:
            self._outgoing.write(_PROTOCOL_VERSION_ALERT)  # By this, clients know to use TLS.
