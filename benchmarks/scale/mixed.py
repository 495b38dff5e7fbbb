"""A long, modest load of every kind, under which a broker's memory must stay flat."""

import heapq
import statistics
import time
from pathlib import Path
from typing import NamedTuple

from ...tests.support.listing import live_bytes
from ...tests.support.servers import Server
from ..brokers import SETTINGS, Contender, cpu_seconds, resident_mib
from ..method import progress
from .figures import Figures, Pair
from .traffic import SEGMENT_BYTES, clients

SECONDS = 30 * 60

_SAMPLES = 600
# What a broker keeps for days by default is kept for a minute at most. So all that it is meant
# to remember has stopped growing within the first tenth, and any later growth is a leak.
_SETTINGS = SETTINGS | {
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.assignment.interval.ms": 0,
    "log.retention.check.interval.ms": 5000,
    "max.incremental.fetch.session.cache.slots": 100,
    "metadata.log.max.record.bytes.between.snapshots": 64 * 1024,
    "offsets.retention.check.interval.ms": 5000,
    "offsets.retention.minutes": 1,
    "offsets.topic.num.partitions": 2,
    "offsets.topic.segment.bytes": SEGMENT_BYTES,
    "producer.id.expiration.check.interval.ms": 5000,
    "producer.id.expiration.ms": 60_000,
    "transaction.remove.expired.transaction.cleanup.interval.ms": 5000,
    "transaction.state.log.num.partitions": 2,
    "transaction.state.log.segment.bytes": SEGMENT_BYTES,
    "transactional.id.expiration.ms": 60_000,
}


class _Sample(NamedTuple):
    seconds: float
    steps: int
    cpu_seconds: float
    resident_mib: float
    disk_mib: float


def measure(contender: Contender, directory: Path, seconds: float) -> Pair:
    """One run, whose first tenth is the smaller size."""
    with contender.server(directory, _SETTINGS) as server:
        samples = _run(server, seconds)
    return Pair(_figures(samples[: len(samples) // 10 + 1]), _figures(samples))


def _run(server: Server, seconds: float) -> list[_Sample]:
    queue = [(0.0, n, client, rate) for n, (client, rate) in enumerate(clients(server).items())]
    count = max(min(_SAMPLES, round(seconds)) // 10, 1) * 10
    started, steps = time.monotonic(), 0
    samples = [_sample(server, 0, 0)]
    for number in range(1, count + 1):
        while (now := time.monotonic() - started) < seconds * number / count:
            due, place, client, rate = queue[0]
            time.sleep(max(due - now, 0))
            next(client)
            steps += 1
            heapq.heapreplace(queue, (due + 1 / rate, place, client, rate))
        samples.append(_sample(server, now, steps))
        if number % (count // 10) == 0:
            progress(f"  after {now:,.0f} s: {samples[-1].resident_mib:.1f} MiB")
    return samples


def _sample(server: Server, seconds: float, steps: int) -> _Sample:
    disk_bytes = live_bytes(server.data_dir, "*/*.log")
    return _Sample(seconds, steps, cpu_seconds(server), resident_mib(server), disk_bytes / 2**20)


def _figures(samples: list[_Sample]) -> Figures:
    first, last = samples[0], samples[-1]
    latest = samples[-10:]
    return {
        ("steps that the clients took", "k"): last.steps / 1000,
        ("the broker's CPU", "s"): last.cpu_seconds - first.cpu_seconds,
        ("resident memory at the end", "MiB"): statistics.median(s.resident_mib for s in latest),
        ("resident memory, highest sample", "MiB"): max(s.resident_mib for s in samples),
        ("logs on disk at the end", "MiB"): statistics.median(s.disk_mib for s in latest),
    }
