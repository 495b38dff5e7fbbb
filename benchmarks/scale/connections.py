"""Many connections to a broker, each of which both writes and waits to read."""

import statistics
from contextlib import ExitStack
from pathlib import Path

from ...protocol.messages.api_versions import ApiVersionsRequest
from ...protocol.messages.fetch import FetchRequest
from ...tests.support.requests import (
    Topic,
    append,
    batch_of,
    create_topic,
    fetch_topic,
    produce_request,
    records_in,
)
from ...tests.support.wire import Wire
from ..brokers import Contender, resident_mib
from .checks import PATIENCE_SECONDS, expect, succeed
from .figures import Figures
from .processes import allow_connections
from .watching import bystander, idle_percent, timed

CONNECTIONS = 5000

_ROUNDS = 5


def measure(contender: Contender, directory: Path, count: int, seconds: float) -> Figures:
    allow_connections(count)
    figures: Figures = {}
    with contender.server(directory) as server, ExitStack() as stack:
        own = stack.enter_context(server.connect())
        inbox, news = create_topic(own, "inbox"), create_topic(own, "news")
        wires: list[Wire] = []

        def connect() -> None:
            for _ in range(count):
                wires.append(stack.enter_context(server.connect(timeout=PATIENCE_SECONDS)))
                succeed(wires[-1].call(ApiVersionsRequest(), 0).error_code, "ApiVersions")

        with bystander(server) as waits:
            figures["connect, one after another", "ms"] = timed(connect) * 1000
            writes = [timed(lambda n=n: _write(wires, inbox, n * count)) for n in range(_ROUNDS)]
            figures["a write from each, all at once", "ms"] = statistics.median(writes) * 1000
        _ask(wires, news)
        figures["CPU while each has a fetch waiting", "% of a core"] = idle_percent(
            [server], seconds
        )
        figures["resident memory then", "MiB"] = resident_mib(server)
        with bystander(server) as later_waits:
            wake = timed(lambda: append(own, news, b"news"), lambda: _hear(wires, b"news"))
        figures["one record, until all have it", "ms"] = wake * 1000
        figures["a bystander's longest wait", "ms"] = max(waits + later_waits) * 1000
    return figures


def _write(wires: list[Wire], topic: Topic, end_offset: int) -> None:
    request = produce_request(topic, batch_of(bytes(100)))
    for wire in wires:
        wire.send(request)
    answers = [wire.receive().responses[0].partition_responses[0] for wire in wires]
    offsets = sorted(answer.base_offset for answer in answers)
    expect(offsets, list(range(end_offset, end_offset + len(wires))), "the offsets of the writes")


def _ask(wires: list[Wire], topic: Topic) -> None:
    topics = [fetch_topic(topic, {0: 0})]
    request = FetchRequest(max_wait_ms=PATIENCE_SECONDS * 1000, min_bytes=1, topics=topics)
    for wire in wires:
        wire.send(request)


def _hear(wires: list[Wire], value: bytes) -> None:
    heard = {wire.receive().responses[0].partitions[0].records for wire in wires}
    values = [[record.value for record in records_in(data)] for data in heard]
    expect(values, [[value]], "what the waiting fetches brought")
