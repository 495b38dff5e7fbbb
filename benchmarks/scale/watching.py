"""Timing a broker, and watching what it does meanwhile."""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from ...protocol.messages.api_versions import ApiVersionsRequest
from ...tests.support.servers import Server
from ..brokers import cpu_seconds
from .checks import PATIENCE_SECONDS

_REPEATS = 5


def timed(*steps: Callable[[], object]) -> float:
    started = time.perf_counter()
    for step in steps:
        step()
    return time.perf_counter() - started


def typical_ms(step: Callable[[], object]) -> float:
    """The median of a few, for what is too brief to be timed once."""
    return statistics.median(timed(step) for _ in range(_REPEATS)) * 1000


def idle_percent(servers: list[Server], seconds: float) -> float:
    """How much of a core each uses on average, once what went before has had time to end."""
    time.sleep(seconds)
    before = sum(map(cpu_seconds, servers))
    time.sleep(window := 5 * seconds)
    return (sum(map(cpu_seconds, servers)) - before) / len(servers) / window * 100


@contextmanager
def repeating(step: Callable[[], object], pause_seconds: float) -> Iterator[list[float]]:
    """Keep taking a step on another thread, and note how long each took."""
    delays: list[float] = []
    ending = Event()

    def repeat() -> None:
        while not delays or not ending.wait(pause_seconds):
            delays.append(timed(step))

    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(repeat)
        try:
            yield delays
        finally:
            ending.set()
        done.result()


@contextmanager
def bystander(server: Server) -> Iterator[list[float]]:
    """A client that asks for next to nothing. Its longest wait shows a broker that stalls."""
    request = ApiVersionsRequest()
    with (
        server.connect(timeout=PATIENCE_SECONDS) as wire,
        repeating(lambda: wire.call(request, 0), 0.01) as delays,
    ):
        yield delays
