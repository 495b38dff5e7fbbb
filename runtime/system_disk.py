"""The real disk."""

import errno
import fcntl
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from .disk import DirectoryLock, File, Usage
from .system_file import OpenFiles, SystemFile, fsync
from .threads import Threads


class SystemDisk:
    """See `disk.Disk`. Each has its own threads, and reads never queue behind fsyncs."""

    def __init__(self, *, open_files_max: int = 256, threads: int = 4) -> None:
        self._readers = Threads(threads, "ottla-read")
        # A device merges the fsyncs that it is given together.
        self._writers = Threads(2 * threads, "ottla-write")
        self._open = OpenFiles(open_files_max, self._readers, self._writers)

    def create(self, path: Path) -> File:
        return SystemFile(self._open, path, 0, os.O_RDWR | os.O_APPEND).create()

    def open(self, path: Path, size: int) -> File:
        return SystemFile(self._open, path, size, os.O_RDWR | os.O_APPEND)

    async def open_to_read(self, path: Path) -> File:
        size = await self._readers.run(os.path.getsize, path)
        return SystemFile(self._open, path, size, os.O_RDONLY)

    async def listing(self, directory: Path) -> dict[str, int | None]:
        return await self._readers.run(_listing, directory)

    async def read(self, path: Path, last_bytes: int | None = None) -> bytes | None:
        return await self._readers.run(_read, path, last_bytes)

    async def write(self, path: Path, data: bytes, *, sync: bool = True) -> None:
        await self._writers.run(_replace, path, data, sync)

    async def sync(self, path: Path) -> None:
        await self._writers.run(_sync, path)

    async def sync_directory(self, directory: Path) -> None:
        await self.sync(directory)

    async def make_directory(self, directory: Path, *, private: bool = False) -> None:
        await self._writers.run(_make_directory, directory, private)

    async def rename(self, source: Path, target: Path) -> None:
        await self._writers.run(os.rename, source, target)

    async def remove(self, path: Path) -> None:
        await self._writers.run(_remove, path)

    async def usage(self, directory: Path) -> Usage:
        usage = await self._readers.run(shutil.disk_usage, directory)
        return Usage(usage.total, usage.free)

    async def lock(self, path: Path) -> DirectoryLock | None:
        return await self._writers.run(_lock, path)


def _listing(directory: Path) -> dict[str, int | None]:
    found: dict[str, int | None] = {}
    with os.scandir(directory) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            with suppress(FileNotFoundError):
                found[entry.name] = None if entry.is_dir() else entry.stat().st_size
    return found


def _make_directory(directory: Path, private: bool) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    if private:
        with suppress(OSError):  # It is another user's, or its file system has no modes.
            directory.chmod(directory.stat().st_mode & ~stat.S_IRWXO)


def _read(path: Path, last_bytes: int | None) -> bytes | None:
    try:
        with open(path, "rb") as file:
            if last_bytes is not None:
                file.seek(max(0, os.fstat(file.fileno()).st_size - last_bytes))
            return file.read()
    except FileNotFoundError:
        return None


def _replace(path: Path, data: bytes, sync: bool) -> None:
    temporary = path.with_name(path.name + ".tmp")
    try:
        with open(temporary, "wb") as file:
            file.write(data)
            file.flush()
            if sync:
                fsync(file.fileno(), temporary)
        os.rename(temporary, path)
    except OSError:
        with suppress(OSError):
            temporary.unlink()
        raise


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fsync(descriptor, path)
    finally:
        os.close(descriptor)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _lock(path: Path) -> DirectoryLock | None:
    file = open(path, "ab")  # noqa: SIM115 (it stays open for as long as the lock is held)
    try:
        # The kind of lock that Java takes, so Ottla and Kafka also keep each other out.
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        file.close()
        if error.errno in (errno.EACCES, errno.EAGAIN):
            return None
        raise
    return file
