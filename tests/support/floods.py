"""What a badly behaved client sends: raw frames, on more connections than a real one opens."""

import resource
import socket
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache

import lz4.frame
import snappy
import zstandard

from ottla.protocol.batch import read_header, seal
from ottla.protocol.compression import Compression, compress
from ottla.protocol.frames import framed, write_request

from .requests import batch_of

MIB = 1 << 20


def frame_of(request, version, client_id="flood"):
    return framed(write_request(request, version, 1, client_id))


def padded(frame, size):
    """Bytes after a request are ignored."""
    return framed(frame[4:].ljust(size, b"\0"))


class Flood(ExitStack):
    """Connections to one port, which stay open until the `with` ends."""

    def __init__(self, port, tls=None):
        super().__init__()
        self._port, self._tls = port, tls
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

    def open(self, *, deaf=False):
        connection = self.enter_context(socket.socket())
        connection.settimeout(90)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if deaf:  # Or the kernel would take megabytes for each, in the broker's place.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
        connection.connect(("127.0.0.1", self._port))
        if self._tls is None:
            return connection
        return self.enter_context(self._tls.wrap_socket(connection, server_hostname="localhost"))

    def send(self, data, count, *, deaf=False):
        """Send the same on so many new connections, one after another, and read nothing."""
        connections = []
        for _ in range(count):
            connections.append(self.open(deaf=deaf))
            with suppress(ConnectionError):
                connections[-1].sendall(data)
        return connections

    def ask(self, data, count):
        """Send the same on so many at once. Return each one's answer, or None if it was closed."""

        def ask(connection):
            with suppress(ConnectionError), connection.makefile("rb") as replies:
                connection.sendall(data)
                return replies.read(int.from_bytes(replies.read(4))) or None
            return None

        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(ask, [self.open() for _ in range(count)]))


def was_closed(connection):
    """Whether the broker has hung up, though it may have sent something before."""
    tcp_established = 1
    return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] != tcp_established


@cache
def bomb(codec, size):
    """A batch that inflates to `size` bytes of zeros, which is a whole number of 16 MiB."""
    zeros, count = bytes(16 * MIB), size // (16 * MIB)
    match codec:
        case Compression.GZIP:
            payload = zlib.compress(zeros, wbits=31) * count
        case Compression.SNAPPY:
            block = snappy.compress(zeros)
            payload = compress(codec, b"") + (struct.pack(">i", len(block)) + block) * count
        case Compression.LZ4:
            one = lz4.frame.compress(zeros, block_linked=False, store_size=False)
            payload = one[:7] + one[7:-4] * count + one[-4:]
        case _:
            # The largest window that a decoder takes, which is memory of its own.
            widest = zstandard.ZstdCompressionParameters.from_level(1, window_log=27)
            packer = zstandard.ZstdCompressor(compression_params=widest).compressobj()
            payload = b"".join([*(packer.compress(zeros) for _ in range(count)), packer.flush()])
    return seal(read_header(batch_of(b""))._replace(attributes=codec), payload)
