"""Much data: starting on it, recovering it, and reading it from the disk beside live writes."""

import os
import shutil
import statistics
import sys
import time
from functools import partial
from pathlib import Path

from ...tests.support.servers import Server
from ..batches import Shape, batches_of
from ..brokers import Contender, peak_resident_mib
from ..consumer import Consumer
from ..machine import CannotRun
from ..producer import Producer
from ..topics import Topic, create_topic
from .checks import eventually
from .figures import Figures
from .processes import start_again, stop
from .watching import repeating, timed

MEGABYTES = 10_000

# No log fills a segment, so none is ever flushed, and a crash leaves all of it to be checked.
_LOGS = 10
_BATCH = Shape(16, 1000)  # About the clients' default `batch.size`.
_LIVE = Shape(1, 100)
_IN_FLIGHT = 5


def measure(contender: Contender, directory: Path, megabytes: int, seconds: float) -> Figures:
    if (free := shutil.disk_usage(directory).free // 10**6) < 1.2 * megabytes:
        raise CannotRun(f"{directory} has {free:,} MB free, too little for {megabytes:,} MB of log")
    batches = max(round(megabytes * 1e6 / _LOGS / statistics.mean(map(len, batches_of(_BATCH)))), 1)
    end_offset = batches * _BATCH.records
    figures: Figures = {}
    with contender.server(directory) as server:
        topics = [create_topic(server, 1) for _ in range(_LOGS)]
        live = create_topic(server, 1)

        def restart() -> None:
            start_again(server)
            for topic in topics:
                eventually(topic.end_offsets, f"{topic.name} to be served")
                topic.expect_end_offsets([end_offset])

        figures["write it", "s"] = timed(*(partial(_fill, topic, batches) for topic in topics))
        server.kill()
        figures["start after kill -9", "s"] = timed(restart)
        figures["peak resident memory in that", "MiB"] = peak_resident_mib(server)
        stop(server)
        _drop_pages(server)
        figures["start after a clean stop, from the disk", "s"] = timed(restart)

        _drop_pages(server)
        eventually(live.end_offsets, f"{live.name} to be served")
        with Producer(live, 0, _LIVE) as producer:
            write = partial(timed, producer.send, producer.flush)
            with repeating(write, 0.001) as resting:
                time.sleep(seconds)
            with repeating(write, 0.001) as delays:
                figures["read it all from the disk", "s"] = timed(
                    *(partial(_read, topic, end_offset) for topic in topics)
                )
        live.expect_end_offsets([producer.end_offset])
        figures["produce p99 before that", "ms"] = _p99(resting) * 1000
        figures["produce p99 meanwhile", "ms"] = _p99(delays) * 1000
        figures["slowest produce meanwhile", "ms"] = max(delays) * 1000
        figures["peak resident memory meanwhile", "MiB"] = peak_resident_mib(server)
    return figures


def _fill(topic: Topic, batches: int) -> None:
    with Producer(topic, 0, _BATCH) as producer:
        for _ in range(batches):
            if producer.unanswered == _IN_FLIGHT:
                producer.receive()
            producer.send()
        producer.flush()


def _read(topic: Topic, end_offset: int) -> None:
    with Consumer(topic) as consumer:
        while consumer.offset < end_offset:
            consumer.send()
            consumer.receive()


def _drop_pages(server: Server) -> None:
    """Take the broker's logs out of the page cache. Only Linux can."""
    if sys.platform == "linux":
        for path in server.data_dir.glob("*/*.log"):
            with path.open("rb") as file:
                os.fsync(file.fileno())  # A dirty page would stay.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _p99(delays: list[float]) -> float:
    return sorted(delays)[len(delays) * 99 // 100]
