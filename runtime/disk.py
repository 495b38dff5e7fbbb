"""What storage may ask of a disk.

A plain method runs on the loop and touches only the page cache. An `async` one may wait for
the device, which it does on a thread. Failures are `OSError`s, but for a failed fsync: the
kernel may have dropped the data by then, so that is `Fatal` and is never retried.
"""

import errno
from pathlib import Path
from typing import NamedTuple, Protocol


class FileClosed(Exception):
    """The file was closed, most likely by retention, while its reader was waiting."""


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


class File(Protocol):
    """A file that grows at its end. It holds a descriptor only while recently used."""

    path: Path
    size: int

    def append(self, *parts: bytes | memoryview) -> None:
        """Add all the bytes or, if this raises, none."""
        ...

    def read_cached(self, position: int, size: int) -> bytes | None:
        """Read from the page cache. Return None rather than wait for the device."""
        ...

    def read_now(self, position: int, size: int) -> bytes:
        """Read on the loop. For bytes that `read` has just brought into the page cache."""
        ...

    async def read(self, position: int, size: int) -> bytes: ...

    def send(self, socket: int, position: int, size: int) -> int:
        """Copy to a socket inside the kernel, and return how much it took."""
        ...

    async def sync(self) -> None: ...

    async def truncate(self, size: int) -> None: ...

    def discard(self) -> None:
        """Close and delete a small file, so that the very next write can use its space."""
        ...

    def hold(self) -> None:
        """Keep the file readable until `release`, even if it is closed or deleted."""
        ...

    def release(self) -> None: ...

    def close(self) -> None: ...


class FileRegion:
    """A stretch of a file, to be sent without passing through Python."""

    __slots__ = ("file", "position", "size")

    def __init__(self, file: File, position: int, size: int) -> None:
        self.file = file
        self.position = position
        self.size = size

    def __len__(self) -> int:
        return self.size


class Usage(NamedTuple):
    total_bytes: int
    usable_bytes: int


class DirectoryLock(Protocol):
    def close(self) -> None: ...


class Disk(Protocol):
    def create(self, path: Path) -> File:
        """Make an empty file. Its name is durable only after `sync_directory`."""
        ...

    def open(self, path: Path, size: int) -> File:
        """Refer to a file that `listing` found."""
        ...

    async def open_to_read(self, path: Path) -> File:
        """Refer to a file that will only be read, and that we may have no right to write."""
        ...

    async def listing(self, directory: Path) -> dict[str, int | None]:
        """Map the names in a directory, in order, to file sizes, or to None for directories."""
        ...

    async def read(self, path: Path, last_bytes: int | None = None) -> bytes | None:
        """Read a whole file, or only its end. Return None if there is no such file."""
        ...

    async def write(self, path: Path, data: bytes, *, sync: bool = True) -> None:
        """Replace a file in one step. The new name is durable only after `sync_directory`."""
        ...

    async def sync(self, path: Path) -> None:
        """Make durable a file that was written without `sync`."""
        ...

    async def sync_directory(self, directory: Path) -> None: ...

    async def make_directory(self, directory: Path, *, private: bool = False) -> None:
        """Make a directory and its parents, if they are missing. A `private` one, new or not, is
        shut to all but its owner and group."""
        ...

    async def rename(self, source: Path, target: Path) -> None: ...

    async def remove(self, path: Path) -> None:
        """Remove a file or a whole directory, if it is there."""
        ...

    async def usage(self, directory: Path) -> Usage: ...

    async def lock(self, path: Path) -> DirectoryLock | None:
        """Lock a file against other processes. Return None if one holds it."""
        ...


async def write_durably(disk: Disk, path: Path, data: bytes) -> None:
    """Replace a file so that after a power cut it is the new one, whole."""
    await disk.write(path, data)
    await disk.sync_directory(path.parent)
