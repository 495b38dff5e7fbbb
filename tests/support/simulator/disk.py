"""A disk that keeps apart what was written and what has reached the device.

Killing a process keeps both. A power cut keeps what was synced, and of the rest any prefix: of a
file's bytes, perhaps followed by zeroes, and of each directory's changes.
"""

import errno
import os
from contextlib import suppress

from ottla.runtime.disk import FileClosed, Usage
from ottla.runtime.faults import Fatal
from ottla.runtime.waiting import new_future

_CAPACITY = 1 << 40


def _error(code, path):
    return OSError(code, os.strerror(code), str(path))


class Inode:
    def __init__(self, data=b"", durable=b""):
        self.data = bytearray(data)
        self.durable = durable

    def lose_power(self, random):
        if self.data.startswith(self.durable):
            size = len(self.data)
            kept = random.choice([len(self.durable), random.randint(len(self.durable), size), size])
            self.data[kept:] = bytes(random.choice([0, 0, size - kept]))
        elif random.random() < 0.5:  # It was cut, and that is undone.
            self.data = bytearray(self.durable)
        self.durable = bytes(self.data)


class Directory:
    def __init__(self):
        self.entries = {}
        self.durable = {}
        self.changes = []  # Each maps names to nodes or to None, and happens whole or not at all.

    def change(self, change):
        self.changes.append(change)
        _apply(change, self.entries)

    def persist(self, changes):
        for change in changes:
            if self.changes and self.changes[0] is change:
                _apply(self.changes.pop(0), self.durable)

    def lose_power(self, random):
        self.persist(self.changes[: random.choice([0, random.randint(0, len(self.changes))])])
        self.entries, self.changes = dict(self.durable), []
        for node in self.entries.values():
            node.lose_power(random)

    def used_bytes(self):
        return sum(
            each.used_bytes() if isinstance(each, Directory) else len(each.data)
            for each in self.entries.values()
        )


def _apply(change, entries):
    for name, node in change.items():
        if node is None:
            entries.pop(name, None)
        else:
            entries[name] = node


class SimulatedDisk:
    """See `runtime.disk.Disk`. It outlives the processes that use it."""

    def __init__(self, loop, random):
        self.root = Directory()
        self.capacity = None
        self.sync_ms = 1  # The most that an fsync takes.
        self.cold_reads = 0  # The share of reads that miss the page cache.
        self.operations = 0  # How many of the slow ones have been begun.
        self.failing_writes = 0  # How many of the next appends get EIO.
        self.failing_sync = None  # The next fsync of a file with this in its path gets EIO.
        self.locks = set()
        self._loop = loop
        self._random = random

    # Faults, and a look from outside

    def lose_power(self):
        self.root.lose_power(self._random)

    def lose_all_unsynced(self):
        self.root.lose_power(_Unlucky())

    def wipe(self):
        self.root = Directory()

    def fill(self, *, reserve_too=False):
        self.capacity = 0 if reserve_too else self.root.used_bytes()

    def find(self, path, *, durable=False):
        node = self.root
        for name in path.parts[1:]:
            if isinstance(node, Directory):
                node = (node.durable if durable else node.entries).get(name)
        return node

    # What storage asks

    def create(self, path):
        self._take(0, path)
        self._directory(path.parent).change({path.name: Inode()})
        return self.open(path, 0)

    def open(self, path, size):
        return _File(self, path, self._file(path), size)

    async def open_to_read(self, path):
        return await self._later(lambda: self.open(path, len(self._file(path).data)))

    async def listing(self, directory):
        def look():
            found = sorted(self._directory(directory).entries.items())
            return {name: len(n.data) if isinstance(n, Inode) else None for name, n in found}

        return await self._later(look)

    async def read(self, path, last_bytes=None):
        def look():
            node = self.find(path)
            return node and bytes(node.data[-last_bytes if last_bytes else 0 :])

        return await self._later(look)

    async def write(self, path, data, *, sync=True):
        def replace():
            self._take(len(data), path)
            self._directory(path.parent).change({path.name: Inode(data, data if sync else b"")})

        await self._later(replace, self.sync_ms if sync else 0)

    async def sync(self, path):
        await self.sync_inode(self._file(path), path)

    async def sync_directory(self, directory):
        node = self._directory(directory)
        changes = list(node.changes)
        await self._later(lambda: node.persist(changes), self.sync_ms)

    async def make_directory(self, directory, *, private=False):
        def make():
            for path in [*reversed(directory.parents), directory]:
                if self.find(path) is None:
                    self._directory(path.parent).change({path.name: Directory()})

        await self._later(make)

    async def rename(self, source, target):
        def move():
            if (node := self.find(source)) is None:
                raise _error(errno.ENOENT, source)
            self._directory(source.parent).change({source.name: None, target.name: node})

        await self._later(move)

    async def remove(self, path):
        await self._later(lambda: self.unlink(path))

    async def usage(self, directory):
        def measure():
            if self.capacity is None:
                return Usage(_CAPACITY, _CAPACITY)
            return Usage(self.capacity, max(self.capacity - self.root.used_bytes(), 0))

        return await self._later(measure)

    async def lock(self, path):
        if path in self.locks:
            return None
        self.locks.add(path)
        return _Lock(lambda: self.locks.discard(path))

    # What files ask

    def unlink(self, path):
        with suppress(FileNotFoundError):
            if path.name in (parent := self._directory(path.parent)).entries:
                parent.change({path.name: None})

    def append(self, inode, data, path):
        if self.failing_writes:
            self.failing_writes -= 1
            raise _error(errno.EIO, path)
        self._take(len(data), path)
        inode.data += data

    def is_cold(self):
        return self.cold_reads and self._random.random() < self.cold_reads

    async def sync_inode(self, inode, path):
        data = bytes(inode.data)  # What is written meanwhile is not covered.

        def finish():
            if self.failing_sync is not None and self.failing_sync in str(path):
                self.failing_sync = None
                inode.data = bytearray(inode.durable)  # The kernel drops what it could not write.
                raise Fatal(f"fsync failed on {path}: {os.strerror(errno.EIO)}")
            if not inode.durable.startswith(data) or not inode.data.startswith(inode.durable):
                inode.durable = data

        await self._later(finish, self.sync_ms)

    def _later(self, call, delay_ms=0):
        """As a thread does, it goes on though its waiter is cancelled."""
        done = new_future()
        self.operations += 1

        def run():
            try:
                finish, outcome = done.set_result, call()
            except (OSError, Fatal) as error:
                finish, outcome = done.set_exception, error
            if not done.done():
                finish(outcome)

        self._loop.call_later((0.05 + delay_ms) * self._random.random() / 1000, run)
        return done

    def _take(self, size, path):
        if self.capacity is not None and self.root.used_bytes() + size > self.capacity:
            raise _error(errno.ENOSPC, path)

    def _directory(self, path):
        if not isinstance(node := self.find(path), Directory):
            raise _error(errno.ENOENT, path)
        return node

    def _file(self, path):
        if not isinstance(node := self.find(path), Inode):
            raise _error(errno.ENOENT, path)
        return node


class _Unlucky:
    """In place of chance: always the first choice, which keeps least."""

    def choice(self, choices):
        return choices[0]

    def randint(self, least, _):
        return least

    def random(self):
        return 0


class _Lock:
    def __init__(self, close):
        self.close = close


class _File:
    def __init__(self, disk, path, inode, size):
        self.path, self.size = path, size
        self._disk, self._inode = disk, inode
        self._closed, self._holds = False, 0

    def append(self, *parts):
        data = b"".join(parts)
        self._disk.append(self._open(), data, self.path)
        self.size += len(data)

    def read_cached(self, position, size):
        data = self.read_now(position, min(size, self.size - position))
        return None if data and self._disk.is_cold() else data

    def read_now(self, position, size):
        return bytes(self._open().data[position : position + max(size, 0)])

    async def read(self, position, size):
        if (data := self.read_cached(position, size)) is not None:
            return data
        data = self.read_now(position, size)
        return await self._disk._later(lambda: data, self._disk.sync_ms)

    async def sync(self):
        await self._disk.sync_inode(self._open(), self.path)

    async def truncate(self, size):
        inode, self.size = self._open(), size
        await self._disk._later(lambda: inode.data.__delitem__(slice(size, None)))

    def discard(self):
        self.close()
        self._disk.unlink(self.path)

    def hold(self):
        self._open()
        self._holds += 1

    def release(self):
        self._holds -= 1

    def close(self):
        self._closed = True

    def _open(self):
        if self._closed and not self._holds:
            raise FileClosed(self.path)
        return self._inode
