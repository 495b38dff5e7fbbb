"""A client inside the simulation. It asks exactly whom it is told to, or follows Metadata."""

import re
from contextlib import closing, suppress

from ottla.client.connection import Connection, Disconnected
from ottla.client.link import Link
from ottla.client.security import PLAINTEXT
from ottla.protocol.errors import Error
from ottla.protocol.messages.create_topics import CreatableReplicaAssignment, CreateTopicsRequest
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from ottla.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from ottla.protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchRequestTopic
from ottla.protocol.messages.produce import PartitionProduceData, ProduceRequest, TopicProduceData
from ottla.protocol.records import Record, build_batch

from ..requests import creatable, records_in
from .host import SteppingClock, simulated_runtime

GROUP, TRANSACTION = 0, 1
# A producer that gets one of these tries again, with the same batch.
_PASSING = {
    Error.NOT_LEADER_OR_FOLLOWER,
    Error.NOT_ENOUGH_REPLICAS,
    Error.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    Error.REQUEST_TIMED_OUT,
    Error.KAFKA_STORAGE_ERROR,
    Error.UNKNOWN_TOPIC_ID,
}


class Client:
    def __init__(self, world):
        self.runtime = simulated_runtime(
            world, "10.0.1.1", world.clients, world.fail, SteppingClock()
        )
        self._world = world
        self._connections = {}
        self._coordinators = {}
        self._producer_ids = set()
        self._leader_epochs = {}

    async def pause(self, seconds):
        """For about that long."""
        await self._world.sleep(self.runtime.random.uniform(0, 2 * seconds))

    async def ask(self, node_id, request, timeout_ms=60_000, version=None):
        """Raises `Disconnected`. Calls that overlap get a connection each."""
        idle = self._connections.setdefault(node_id, [])
        idle[:] = [each for each in idle if each.is_open]
        given = self._world[node_id].address, self.runtime.network, self.runtime.clock
        options = {"client_id": "client", "timeout_ms": min(timeout_ms, 2000)}
        connection = idle.pop() if idle else await Connection.open(*given, **options)
        response = await connection.call(request, version=version, timeout_ms=timeout_ms)
        idle.append(connection)
        return response

    def hang_up(self):
        """An idle connection to a host that has lost power looks open until it is used."""
        for idle in self._connections.values():
            while idle:
                idle.pop().close()

    async def coordinator(self, kind, key):
        request = FindCoordinatorRequest(key_type=kind, coordinator_keys=[key])
        while (found := (await self.ask_anyone(request)).coordinators[0]).error_code:
            await self.pause(0.2)
        return found.node_id

    def forget_coordinators(self):
        self._coordinators.clear()

    async def ask_coordinator(self, kind, key, request, version=None, timeout_ms=1500):
        """Stay with one, even if it is deposed, until it fails or says so."""
        node_id = self._coordinators.pop((kind, key), None) or await self.coordinator(kind, key)
        response = await self.ask(node_id, request, timeout_ms, version)
        if not re.search(r"error_code=1[56]\b", repr(response)):
            self._coordinators[kind, key] = node_id
        return response

    async def ask_anyone(self, request, timeout_ms=1000):
        """Ask brokers at random until one answers."""
        while True:
            with suppress(Disconnected):
                node_id = self.runtime.random.choice(self._world.brokers).id
                return await self.ask(node_id, request, timeout_ms)
            await self.runtime.clock.sleep(50)

    async def look_up(self, topic, index=0):
        """Return the topic's id and the partition, from a broker that knows of a leader."""
        asked = [MetadataRequestTopic(name=topic)]
        request = MetadataRequest(topics=asked, allow_auto_topic_creation=False)
        while True:
            (found,) = (await self.ask_anyone(request)).topics
            if not found.error_code and found.partitions[index].leader_id >= 0:
                return found.topic_id, found.partitions[index]
            await self.runtime.clock.sleep(100)

    def is_deposed(self, topic, index, partition):
        """Whether we have heard of a later leader than this."""
        newest = max(self._leader_epochs.get((topic, index), 0), partition.leader_epoch)
        self._leader_epochs[topic, index] = newest
        return partition.leader_epoch < newest

    async def create_topic(self, name, *assignments, configs=None, via=None):
        topic = creatable(name, -1, configs, -1)
        topic.assignments = [
            CreatableReplicaAssignment(partition_index=index, broker_ids=list(replicas))
            for index, replicas in enumerate(assignments)
        ]
        request = CreateTopicsRequest(topics=[topic])
        (result,) = (await (self.ask(via, request) if via else self.ask_anyone(request))).topics
        assert result.error_code in (Error.NONE, Error.TOPIC_ALREADY_EXISTS), result

    def batch(self, *values, **identity):
        now_ms = self.runtime.clock.wall_ms()
        return build_batch([Record(None, value, now_ms) for value in values], **identity)

    async def produce(self, via, topic_id, index, batch, acks=-1, timeout_ms=30_000):
        data = [PartitionProduceData(index=index, records=batch)]
        topics = [TopicProduceData(topic_id=topic_id, partition_data=data)]
        request = ProduceRequest(acks=acks, timeout_ms=timeout_ms, topic_data=topics)
        return (await self.ask(via, request, timeout_ms + 500)).responses[0].partition_responses[0]

    async def produce_surely(self, topic, index, batch):
        """Never give up on an idempotent batch. Return its offset."""
        while True:
            topic_id, partition = await self.look_up(topic, index)
            is_deposed = self.is_deposed(topic, index, partition)
            with suppress(Disconnected):
                answer = await self.produce(partition.leader_id, topic_id, index, batch, -1, 1000)
                if not answer.error_code:
                    return answer.base_offset
                # A deposed leader misses the batches that its successor took.
                assert answer.error_code in _PASSING or is_deposed, answer
            await self.pause(0.1)

    async def new_producer_id(self):
        request = InitProducerIdRequest(transactional_id=None)
        while (answer := await self.ask_anyone(request)).error_code:
            await self.pause(0.1)
        assert answer.producer_id not in self._producer_ids, "a producer id was given out twice"
        self._producer_ids.add(answer.producer_id)
        return answer.producer_id

    async def commit_offset(self, group_id, topic_id, index, offset, timeout_ms=1500, **sender):
        """Try once, and return the error code."""
        partition = OffsetCommitRequestPartition(partition_index=index, committed_offset=offset)
        topics = [OffsetCommitRequestTopic(topic_id=topic_id, partitions=[partition])]
        request = OffsetCommitRequest(group_id=group_id, topics=topics, **sender)
        answer = await self.ask_coordinator(GROUP, group_id, request, None, timeout_ms)
        return answer.topics[0].partitions[0].error_code

    async def fetch_offset(self, group_id, topic, *, stable=False, timeout_ms=1500):
        """Try once for the first partition's offset. Return it, or an `Error`."""
        topics = [OffsetFetchRequestTopic(name=topic, partition_indexes=[0])]
        request = OffsetFetchRequest(group_id=group_id, topics=topics, require_stable=stable)
        response = await self.ask_coordinator(GROUP, group_id, request, 7, timeout_ms)
        answer = response if response.error_code else response.topics[0].partitions[0]
        return Error(answer.error_code) if answer.error_code else answer.committed_offset

    async def stable_offset(self, group_id, topic):
        while True:
            with suppress(Disconnected):
                offset = await self.fetch_offset(group_id, topic, stable=True)
                if not isinstance(offset, Error):
                    return offset
            await self.pause(0.1)

    async def fetch(self, via, topic_id, index, offset, wait_ms=0):
        """Return the partition's answer, and its records from the offset on."""
        wanted = FetchPartition(partition=index, fetch_offset=offset, partition_max_bytes=1 << 20)
        topics = [FetchTopic(topic_id=topic_id, partitions=[wanted])]
        request = FetchRequest(max_wait_ms=wait_ms, min_bytes=1, topics=topics)
        data = (await self.ask(via, request, wait_ms + 1000)).responses[0].partitions[0]
        return data, [each for each in records_in(data.records) if each.offset >= offset]

    async def list_offset(self, via, topic, index, timestamp=-1, epoch=-1):
        asked = ListOffsetsPartition(
            partition_index=index, current_leader_epoch=epoch, timestamp=timestamp
        )
        topics = [ListOffsetsTopic(name=topic, partitions=[asked])]
        request = ListOffsetsRequest(replica_id=-1, topics=topics)
        return (await self.ask(via, request, 1000)).topics[0].partitions[0]

    async def ask_controller(self, address, request):
        with closing(Link(self.runtime, "client", PLAINTEXT)) as link:
            return await link.call(address, request, 60_000)
