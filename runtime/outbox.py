"""Writes to a connection, where part of what is written may still be in a file."""

import errno
import os
import socket
import struct
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from .disk import File, FileClosed, FileRegion
from .network import Transport

_HIGH_WATER_BYTES = 16 * 1024
# The most to hand a transport at once. It keeps all of a write until the last byte has gone.
WRITE_BYTES_MAX = 2 * _HIGH_WATER_BYTES
_WITHOUT_SENDFILE = 3  # Times as much, since every byte then goes through the transport.
_PARTS_JOINED_MAX = 4096  # Joining takes 80 bytes for each, and most are of two or four.
_REGION_BYTES = 200  # What stands for a region in memory.
_NO_LINGER = struct.pack("ii", 1, 0)


class Outbox:
    """Sends regions with `sendfile`, so a slow reader pins a file and not a copy of it.

    uvloop has no `sendfile`, and cannot tell us when a transport's socket has room. So we go
    around the transport only while it has nothing queued. When the socket fills we hand the
    transport one copied chunk, and its `resume_writing` says when to go on.

    Only the file being sent is held open, so a connection costs at most one more descriptor.
    If a later one is deleted before its turn, the connection closes and the client asks again.
    """

    __slots__ = (
        "_held",
        "_pending",
        "_pending_bytes",
        "_sent",
        "_socket",
        "_transport",
        "_write_bytes_max",
        "blocked",
    )

    def __init__(self, transport: Transport) -> None:
        self.blocked = False  # Set by the owner, on `pause_writing`.
        self._transport = transport
        self._pending: deque[bytes | FileRegion] = deque()
        self._pending_bytes = 0
        self._sent = 0  # Of the first part, if that is bytes.
        self._held: File | None = None
        connection = transport.get_extra_info("socket")
        self._socket: int | None = None if connection is None else connection.fileno()
        scale = _WITHOUT_SENDFILE if connection is None else 1
        self._write_bytes_max = scale * WRITE_BYTES_MAX
        transport.set_write_buffer_limits(high=scale * _HIGH_WATER_BYTES, low=0)

    @property
    def size_bytes(self) -> int:
        """The memory that what is unsent takes."""
        return self._pending_bytes + self._transport.get_write_buffer_size()

    def send(self, parts: Sequence[bytes | FileRegion]) -> None:
        for start in range(0, len(parts), _PARTS_JOINED_MAX):
            run: list[bytes] = []
            for part in parts[start : start + _PARTS_JOINED_MAX]:
                if isinstance(part, FileRegion):
                    self._pending += (joined := b"".join(run)), part
                    self._pending_bytes += len(joined) + _REGION_BYTES
                    run.clear()
                else:
                    run.append(part)
            self._pending.append(joined := b"".join(run))
            self._pending_bytes += len(joined)
        self.resume()

    def resume(self) -> None:
        """Send until all is sent or the peer falls behind, which leaves `blocked` set."""
        pending, transport = self._pending, self._transport
        try:
            while pending and not self.blocked and not transport.is_closing():
                part = pending[0]
                if not isinstance(part, FileRegion):
                    self._advance_in_memory(part)
                elif part.size:
                    self._advance(part)
                else:
                    pending.popleft()
                    self._pending_bytes -= _REGION_BYTES
                    self._release()
        except (OSError, EOFError, FileClosed):
            transport.abort()  # The frame's size has gone out, so nothing else can follow it.

    def discard(self) -> None:
        """Before an abort: have the kernel drop what is unsent too, and not go on offering it."""
        info = self._transport.get_extra_info
        if (connection := info("socket") or info("socket_beneath")) is not None:
            with suppress(OSError):
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
        self.close()

    def close(self) -> None:
        self._release()
        self._pending.clear()
        self._pending_bytes = self._sent = 0

    def _release(self) -> None:
        if self._held is not None:
            self._held.release()
            self._held = None

    def _advance_in_memory(self, part: bytes) -> None:
        start = self._sent
        start += self._send_directly(memoryview(part)[start:] if start else part)
        chunk = part[start : start + self._write_bytes_max] if start < len(part) else b""
        self._sent = start + len(chunk)
        if self._sent == len(part):
            self._pending.popleft()
            self._pending_bytes -= len(part)
            self._sent = 0
        if chunk:
            self._transport.write(chunk)

    def _advance(self, region: FileRegion) -> None:
        if self._held is None:
            region.file.hold()
            self._held = region.file
        sent = self._send_directly(region)
        if not sent:
            size = min(region.size, self._write_bytes_max)
            chunk = region.file.read_now(region.position, size)
            if not chunk:
                raise EOFError(region.file.path)
            self._transport.write(chunk)
            sent = len(chunk)
        region.position += sent
        region.size -= sent

    def _send_directly(self, part: bytes | memoryview | FileRegion) -> int:
        if self._socket is None or not part or self._transport.get_write_buffer_size():
            return 0
        try:
            if isinstance(part, FileRegion):
                return part.file.send(self._socket, part.position, part.size)
            return os.write(self._socket, part)
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.ENOBUFS):  # macOS says either when full.
                raise
            return 0
