"""Many partitions, and doing something to each of them at whichever broker leads it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial

from ...protocol.messages.create_topics import CreateTopicsRequest
from ...protocol.messages.fetch import FetchRequest
from ...protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from ...protocol.messages.metadata import (
    MetadataRequest,
    MetadataRequestTopic,
    MetadataResponsePartition,
)
from ...protocol.messages.produce import PartitionProduceData, ProduceRequest, TopicProduceData
from ...tests.support.requests import (
    LAST_VERSION_BY_NAME,
    LATEST,
    batch_of,
    creatable,
    fetch_topic,
    records_in,
)
from ...tests.support.servers import Server
from ...tests.support.wire import Wire
from .checks import PATIENCE_SECONDS, eventually, expect, succeed

_PER_TOPIC = 100
_TIMEOUT_MS = 30_000
_POLL_SECONDS = 0.02

# Given some partitions of a topic and their leader, returns those that are done with.
_Action = Callable[[Wire, str, list[int]], Iterable[int]]


class Spread:
    def __init__(self, nodes: Mapping[int, Server], partitions: int) -> None:
        self._nodes = nodes
        self._sizes = {
            f"spread-{first // _PER_TOPIC}": min(_PER_TOPIC, partitions - first)
            for first in range(0, partitions, _PER_TOPIC)
        }
        self._written: list[bytes] = []

    def create(self) -> None:
        """Every node gets a replica of each."""
        with self._connect(self._running()[0]) as wire:
            for name, size in self._sizes.items():
                topics = [creatable(name, size, replication_factor=len(self._nodes))]
                request = CreateTopicsRequest(topics=topics, timeout_ms=PATIENCE_SECONDS * 1000)
                succeed(wire.call(request).topics[0].error_code, f"creating {name}")

    def wait_until_served(self) -> None:
        self._do_to_each(_list_offsets, "every partition to be served")

    def write(self) -> None:
        """Have one more record acknowledged by every partition."""
        self._written.append(b"write %d" % len(self._written))
        self._do_to_each(partial(_produce, self._written[-1]), "every partition to take a write")

    def check(self) -> None:
        self._do_to_each(partial(_fetch, self._written), "every partition to be read")

    def wait_until_in_sync(self) -> None:
        for name in self._sizes:
            eventually(partial(self._is_in_sync, name), f"{name} to be in sync", _POLL_SECONDS)

    def _is_in_sync(self, name: str) -> bool:
        sizes = [len(each.isr_nodes) for each in self._describe(name)]
        return sizes == [len(self._nodes)] * self._sizes[name]

    def _do_to_each(self, action: _Action, what: str) -> None:
        """A topic at a time, so that asking again and again is no great load in itself."""
        for name, size in self._sizes.items():
            attempt = partial(self._attempt, action, name, set(range(size)))
            eventually(attempt, what, _POLL_SECONDS)

    def _attempt(self, action: _Action, name: str, left: set[int]) -> bool:
        by_leader: dict[int, list[int]] = defaultdict(list)
        for each in self._describe(name):
            if each.partition_index in left:
                by_leader[each.leader_id].append(each.partition_index)
        for node_id in by_leader.keys() & self._running():
            with suppress(ConnectionError), self._connect(node_id) as wire:
                left.difference_update(action(wire, name, by_leader[node_id]))
        return not left

    def _describe(self, name: str) -> list[MetadataResponsePartition]:
        topics = [MetadataRequestTopic(name=name)]
        request = MetadataRequest(topics=topics, allow_auto_topic_creation=False)
        with self._connect(self._running()[0]) as wire:
            return wire.call(request).topics[0].partitions

    def _running(self) -> list[int]:
        return [n for n, it in self._nodes.items() if it.process and it.process.poll() is None]

    def _connect(self, node_id: int) -> Wire:
        return self._nodes[node_id].connect(timeout=PATIENCE_SECONDS)


def _list_offsets(wire: Wire, name: str, indexes: list[int]) -> list[int]:
    asked = [ListOffsetsPartition(partition_index=index, timestamp=LATEST) for index in indexes]
    topics = [ListOffsetsTopic(name=name, partitions=asked)]
    reply = wire.call(ListOffsetsRequest(replica_id=-1, topics=topics, timeout_ms=_TIMEOUT_MS))
    return [each.partition_index for each in reply.topics[0].partitions if not each.error_code]


def _produce(value: bytes, wire: Wire, name: str, indexes: list[int]) -> list[int]:
    batch = batch_of(value)
    data = [PartitionProduceData(index=index, records=batch) for index in indexes]
    topics = [TopicProduceData(name=name, partition_data=data)]
    request = ProduceRequest(acks=-1, timeout_ms=_TIMEOUT_MS, topic_data=topics)
    (reply,) = wire.call(request, LAST_VERSION_BY_NAME).responses
    return [each.index for each in reply.partition_responses if not each.error_code]


def _fetch(written: list[bytes], wire: Wire, name: str, indexes: list[int]) -> Iterator[int]:
    request = FetchRequest(
        max_wait_ms=0, min_bytes=0, topics=[fetch_topic(name, dict.fromkeys(indexes, 0))]
    )
    for each in wire.call(request, LAST_VERSION_BY_NAME).responses[0].partitions:
        if not each.error_code:
            # A write that was tried again may be there twice.
            found = list(dict.fromkeys(record.value for record in records_in(each.records)))
            expect(found, written, f"the records of {name}-{each.partition_index}")
            yield each.partition_index
