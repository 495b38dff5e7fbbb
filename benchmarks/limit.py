"""The limit for any broker: the same bytes copied from a socket to a file, and nothing else."""

import socket
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from .batches import Shape, batches_of
from .loads import ROUND_BYTES_MAX
from .topics import WrongAnswer

_COPIER = """
import os
buffer = memoryview(bytearray(1 << 20))
while size := os.readv(0, [buffer]):
    os.write(1, buffer[:size])
"""


def copy_rate(shape: Shape, seconds: float, scratch: Path) -> float:
    """Thousands of records a second, over one connection and on one core."""
    batches, count, size = cycle(batches_of(shape)), 0, 0
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as sender,
        listener.accept()[0] as receiver,
        tempfile.TemporaryFile(dir=scratch) as file,
        subprocess.Popen(
            [sys.executable, "-Sc", _COPIER], stdin=receiver.fileno(), stdout=file
        ) as copier,
    ):
        started = time.perf_counter()
        try:
            while size < ROUND_BYTES_MAX and time.perf_counter() < started + seconds:
                sender.sendall(batch := next(batches))
                count, size = count + shape.records, size + len(batch)
        finally:
            sender.shutdown(socket.SHUT_WR)
        copier.wait()
        took = time.perf_counter() - started
        if file.seek(0, 2) != size:
            raise WrongAnswer("the plain copy lost bytes")
    return count / took / 1000
