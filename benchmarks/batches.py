"""What is produced: keyed records of uneven length, in text that compresses as events do."""

import random
import string
import time
from functools import cache
from typing import NamedTuple

from ..protocol.compression import Compression
from ..protocol.records import Record, build_batch

_VARIANTS = 16


class Shape(NamedTuple):
    records: int
    value_bytes: int  # The mean. Lengths are spread evenly from half of it to one and a half.
    compression: Compression = Compression.NONE


@cache
def batches_of(shape: Shape) -> list[bytes]:
    """Some different batches to send in turn. Every broker gets the same ones."""
    return [build_batch(each, compression=shape.compression) for each in records_of(shape)]


@cache
def records_of(shape: Shape) -> list[list[Record]]:
    draw = random.Random(0)
    words = ["".join(draw.choices(string.ascii_lowercase, k=draw.randint(3, 9))) for _ in range(64)]
    now_ms = int(time.time() * 1000)

    def record(index: int) -> Record:
        size = draw.randint(shape.value_bytes // 2, shape.value_bytes * 3 // 2)
        value = " ".join(draw.choices(words, k=size // 4 + 1))[:size]
        key = f"user-{draw.randrange(10 ** draw.randint(2, 9))}"
        return Record(key.encode(), value.encode(), now_ms + index // 16)

    return [[record(i) for i in range(shape.records)] for _ in range(_VARIANTS)]
