"""Real files, which share a bounded number of descriptors."""

import asyncio
import errno
import fcntl
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .disk import FileClosed
from .faults import Fatal
from .page_cache import read_if_cached
from .threads import Threads

T = TypeVar("T")

_FULLFSYNC: int | None = getattr(fcntl, "F_FULLFSYNC", None)  # macOS's fsync stops at the drive.
# macOS's can sleep where no signal reaches it, even on a socket that does not block.
_SENDFILE = getattr(os, "sendfile", None) if sys.platform == "linux" else None
_COPY_BYTES = 256 * 1024
# Where the kernel won't say what is cached, this much of what we last wrote is taken to be.
_RECENT_BYTES = 8 * 1024 * 1024
_EVICTION_SYNCS_MAX = 32


def fsync(descriptor: int, path: Path) -> None:
    try:
        if _FULLFSYNC is not None:
            try:
                fcntl.fcntl(descriptor, _FULLFSYNC)
                return
            except OSError as error:
                if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):
                    raise
        os.fsync(descriptor)
    except OSError as error:
        raise Fatal(f"fsync failed on {path}: {error.strerror}") from error


class OpenFiles:
    """The files that hold a descriptor, and the threads that wait for the device on them."""

    def __init__(self, count_max: int, readers: Threads, writers: Threads) -> None:
        self.readers = readers
        self.writers = writers
        self.files: dict[SystemFile, None] = {}  # In the order of opening.
        self._count_max = count_max
        self._eviction_syncs = 0

    def make_room(self) -> None:
        """Close the oldest files that are not in use. A recently used one gets another round."""
        for _ in range(2 * len(self.files)):
            if len(self.files) < self._count_max:
                return
            file = next(iter(self.files))
            del self.files[file]
            if file.used or file.holds:
                file.used = False
                self.files[file] = None
                continue
            # The kernel may forget a write error once nothing has the file open. Beyond a few
            # at a time we accept that, or these descriptors would be the ones to pile up.
            if file.dirty and self._eviction_syncs < _EVICTION_SYNCS_MAX:
                self._eviction_syncs += 1
                file.sync_in_background().add_done_callback(self._evicted)
            file.drop_descriptor()

    def _evicted(self, sync: "asyncio.Future[None]") -> None:
        self._eviction_syncs -= 1
        sync.result()  # A failure reaches the loop's exception handler, which stops the node.


class SystemFile:
    """See `disk.File`."""

    __slots__ = (
        "_closed",
        "_fd",
        "_mode",
        "_open",
        "_written_from",
        "dirty",
        "holds",
        "path",
        "size",
        "used",
    )

    def __init__(self, open_files: OpenFiles, path: Path, size: int, mode: int) -> None:
        self.path = path
        self.size = size
        self.holds = 0
        self.used = False
        self.dirty = False
        self._open = open_files
        self._fd = -1
        self._closed = False
        self._written_from = size
        self._mode = mode

    def create(self) -> "SystemFile":
        self._descriptor(os.O_CREAT | os.O_TRUNC)
        return self

    def append(self, *parts: bytes | memoryview) -> None:
        descriptor = self._descriptor()
        size = sum(map(len, parts))
        self.dirty = True
        try:
            written = os.writev(descriptor, parts)
            while written < size:
                written += os.write(descriptor, b"".join(parts)[written:])
        except OSError:
            try:
                os.ftruncate(descriptor, self.size)
            except OSError as error:
                raise Fatal(f"cannot undo a failed write to {self.path}: {error}") from error
            raise
        self.size += size

    def read_cached(self, position: int, size: int) -> bytes | None:
        size = min(size, self.size - position)
        if size <= 0:
            return b""
        if read_if_cached is not None:
            buffer = bytearray(size)
            try:
                got = read_if_cached(self._descriptor(), buffer, position)
                return bytes(buffer) if got == size else None
            except BlockingIOError:
                return None
            except OSError as error:
                if error.errno not in (errno.ENOTSUP, errno.ENOSYS, errno.EINVAL):
                    raise
        if position >= max(self._written_from, self.size - _RECENT_BYTES):
            return self.read_now(position, size)
        return None

    def read_now(self, position: int, size: int) -> bytes:
        return os.pread(self._descriptor(), size, position)

    async def read(self, position: int, size: int) -> bytes:
        cached = self.read_cached(position, size)
        if cached is not None:
            return cached
        return await self._on_thread(self._open.readers, lambda fd: os.pread(fd, size, position))

    def send(self, socket: int, position: int, size: int) -> int:
        if _SENDFILE is None:
            return os.write(socket, self.read_now(position, min(size, _COPY_BYTES)))
        return _SENDFILE(socket, self._descriptor(), position, size)

    async def sync(self) -> None:
        self.dirty = False
        await self._on_thread(self._open.writers, lambda fd: fsync(fd, self.path))

    def sync_in_background(self) -> "asyncio.Future[None]":
        descriptor, self.dirty = os.dup(self._fd), False

        def sync() -> None:
            try:
                fsync(descriptor, self.path)
            finally:
                os.close(descriptor)

        return self._open.writers.run(sync)

    async def truncate(self, size: int) -> None:
        self.size = size
        self._written_from = min(self._written_from, size)
        await self._on_thread(self._open.writers, lambda fd: os.ftruncate(fd, size))

    def discard(self) -> None:
        self.close()
        self.path.unlink(missing_ok=True)

    def hold(self) -> None:
        self._descriptor()
        self.holds += 1

    def release(self) -> None:
        self.holds -= 1
        if self._closed:
            self.close()

    def close(self) -> None:
        self._closed = True
        # A closed descriptor's number is reused at once, so a holder would read another file.
        if not self.holds:
            self._open.files.pop(self, None)
            self.drop_descriptor()

    def drop_descriptor(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1

    def _descriptor(self, flags: int = 0) -> int:
        self.used = True
        if self._fd < 0:
            if self._closed:
                raise FileClosed(self.path)
            self._open.make_room()
            self._fd = os.open(self.path, self._mode | flags, 0o644)
            self._open.files[self] = None
        return self._fd

    def _on_thread(self, pool: Threads, call: Callable[[int], T]) -> "asyncio.Future[T]":
        # Cancelling the waiter does not stop the thread, so the hold ends with the call.
        self.hold()
        return pool.run(call, self._fd, then=self.release)
