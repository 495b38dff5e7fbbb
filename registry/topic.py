"""The registry's topic, read and written on the connections of whoever asks, with their rights."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple, TypeVar, cast
from weakref import WeakKeyDictionary

from ..client.cluster import NO_LEADER, Cluster, call
from ..client.connection import Connection, Disconnected, LoginFailed
from ..client.errors import UnknownTopic, Unreachable, check, is_retriable
from ..client.reader import visible_records
from ..client.topics import create_topic, describe_configs
from ..protocol.errors import ApiError, Error, Malformed
from ..protocol.ids import Uuid, format_uuid
from ..protocol.messages import list_offsets
from ..protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic, PartitionData
from ..protocol.messages.metadata import MetadataRequest, MetadataRequestTopic, MetadataResponse
from ..protocol.messages.produce import PartitionProduceData, ProduceRequest, TopicProduceData
from ..protocol.records import Record, build_batch
from ..protocol.settings.resources import ResourceType
from ..runtime.network import Address
from .errors import Code, RegistryError, Unavailable
from .state import State

T = TypeVar("T")

PATIENCE_S = 15  # Longer than Kafka takes to replace a leader that has died.
_ANSWER_MS = 5_000
_BACKOFF_MS_MIN, _BACKOFF_MS_MAX = 10, 250
_FETCH_BYTES = 256 * 1024  # So much is replayed without a pause for other requests.
_REPLICAS_MAX = 3
_RIGHT_KEPT_MS = 3_600_000
_DENIED = Error.TOPIC_AUTHORIZATION_FAILED, Error.CLUSTER_AUTHORIZATION_FAILED
_TOO_LARGE = Error.MESSAGE_TOO_LARGE, Error.RECORD_LIST_TOO_LARGE
_REMADE = Error.UNKNOWN_TOPIC_ID, Error.INCONSISTENT_TOPIC_ID, Error.OFFSET_OUT_OF_RANGE


class Log(NamedTuple):
    """While this stays the same, the log only grows. When it changes, we replay from the start."""

    topic_id: Uuid
    leader: int
    leader_epoch: int


class Replay(NamedTuple):
    log: Log | None  # None while there is no topic.
    state: State


class Topic:
    def __init__(self, name: str) -> None:
        self.name = name
        self.watched: dict[str, bool] = {}  # Whether each of these writes has been seen to win.
        self._replay = self._caught_up = Replay(None, State())
        self._read_at_ms: WeakKeyDictionary[Cluster, int] = WeakKeyDictionary()
        self._trouble = ""

    def remembered(self, cluster: Cluster) -> State | None:
        """What was last read, if Kafka has lately let this caller read."""
        read_at_ms = self._read_at_ms.get(cluster)
        if read_at_ms is None or cluster.clock.monotonic_ms() - read_at_ms > _RIGHT_KEPT_MS:
            return None
        return self._caught_up.state

    @asynccontextmanager
    async def patiently(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(PATIENCE_S):
                yield
        except TimeoutError:
            message = f"Topic {self.name!r} did not serve within {PATIENCE_S} s{self._trouble}"
            raise Unavailable(Code.TIMEOUT, message) from None

    async def catch_up(self, cluster: Cluster) -> Replay:
        """Replay all that was acknowledged before now."""
        try:
            replay = await self._retrying(cluster, "read", self._catch_up)
        except RegistryError as error:
            if not isinstance(error, Unavailable):
                self._read_at_ms.pop(cluster, None)
            raise
        self._caught_up = replay
        if why := next(iter(replay.state.unreadable.values()), None):
            raise RegistryError(Code.STORE, f"Cannot read topic {self.name!r} at {why}")
        return replay

    async def prepare(self, cluster: Cluster, replay: Replay) -> None:
        """Before a write: make the topic, or see that it still keeps what is written."""
        if replay.log is None:
            await self._retrying(cluster, "create", self._create)
        else:
            await self._retrying(cluster, "describe", self._check_policy)

    async def append(self, cluster: Cluster, log: Log, records: Sequence[Record]) -> int | None:
        """Return where they landed. None means that they may have, or may yet.

        They are never sent again, since a copy with the same keys would displace them.
        """
        now_ms = cluster.clock.wall_ms()
        batch = build_batch([record._replace(timestamp=now_ms) for record in records])
        data = [PartitionProduceData(index=0, records=batch)]
        request = ProduceRequest(
            acks=-1,
            timeout_ms=_ANSWER_MS - 1000,
            topic_data=[
                TopicProduceData(name=self.name, topic_id=log.topic_id, partition_data=data)
            ],
        )
        try:
            leader = await cluster.broker(log.leader)
            (topic,) = (await call(leader, request, timeout_ms=_ANSWER_MS)).responses
            (result,) = topic.partition_responses
            check(result.error_code, f"topic {self.name!r}", result.error_message)
        except (ApiError, Disconnected, Unreachable) as error:
            self._raise_unless_passing(error, "write to")
            return None
        return result.base_offset

    async def cluster_id(self, cluster: Cluster) -> str | None:
        return (await self._retrying(cluster, "describe", self._metadata)).cluster_id

    async def _retrying(
        self, cluster: Cluster, verb: str, attempt: Callable[[Cluster], Awaitable[T]]
    ) -> T:
        backoff_ms = _BACKOFF_MS_MIN
        while True:
            try:
                result = await attempt(cluster)
            except (ApiError, Disconnected, Unreachable, Malformed) as error:
                self._raise_unless_passing(error, verb)
            else:
                self._trouble = ""
                return result
            await cluster.clock.sleep(backoff_ms)
            backoff_ms = min(2 * backoff_ms, _BACKOFF_MS_MAX)

    def _raise_unless_passing(self, error: Exception, verb: str) -> None:
        code = error.code if isinstance(error, ApiError) else None
        if is_retriable(error) or code in _REMADE or isinstance(error, UnknownTopic):
            self._trouble = f": {error}"
        elif isinstance(error, LoginFailed):
            raise RegistryError(Code.NOT_LOGGED_IN, str(error)) from error
        elif isinstance(error, Unreachable):
            raise Unavailable(Code.STORE, f"Cannot reach Kafka: {error}")
        elif code in _DENIED:
            raise RegistryError(Code.FORBIDDEN, f"This user may not {verb} topic {self.name!r}")
        elif code in _TOO_LARGE:
            message = f"It is too large for max.message.bytes of topic {self.name!r}"
            raise RegistryError(Code.TOO_LARGE, message)
        else:
            raise RegistryError(Code.STORE, f"Cannot {verb} the registry's topic: {error}")

    async def _catch_up(self, cluster: Cluster) -> Replay:
        if (log := await self._locate(cluster)) is None:
            self._replay = Replay(None, State())
            return self._replay
        leader = await cluster.broker(log.leader)
        if self._replay.log != log:
            await self._check_policy(cluster)
            # A new leader refuses this until its high watermark is as far on as the last one's.
            await self._offset(leader, log, list_offsets.LATEST)
            start_offset = await self._offset(leader, log, list_offsets.EARLIEST)
            if self._replay.log != log:
                self._replay = Replay(log, State(format_uuid(log.topic_id)))
                self._replay.state.replay([], start_offset)
        _, state = replay = self._replay
        while True:
            data = await self._fetch(leader, log, offset := state.end_offset)
            if data.error_code == Error.OFFSET_OUT_OF_RANGE and self._replay is replay:
                self._replay = Replay(None, State())
            check(data.error_code, f"topic {self.name!r}")
            self._read_at_ms[cluster] = cluster.clock.monotonic_ms()
            for write in state.replay(*visible_records(cast(bytes, data.records or b""), offset)):
                if write in self.watched:
                    self.watched[write] = True
            # The newest one: compaction may since have dropped a record for one past an older.
            if state.end_offset >= data.high_watermark:
                return replay

    async def _metadata(self, cluster: Cluster) -> MetadataResponse:
        try:
            broker = await cluster.any_broker()
        except LoginFailed:
            raise
        except Disconnected as error:
            raise Unreachable(str(error)) from None  # With no broker at all, waiting is of no use.
        wanted = [MetadataRequestTopic(name=self.name)]
        request = MetadataRequest(topics=wanted, allow_auto_topic_creation=False)
        try:
            response = await call(broker, request, timeout_ms=_ANSWER_MS)
        except Disconnected as error:
            await cluster.raise_if_for_login(error)
            raise
        if not response.brokers:
            raise ApiError(Error.BROKER_NOT_AVAILABLE, "the cluster has no live broker")
        cluster.brokers = {each.node_id: Address(each.host, each.port) for each in response.brokers}
        return response

    async def _locate(self, cluster: Cluster) -> Log | None:
        (topic,) = (await self._metadata(cluster)).topics
        if topic.error_code == Error.UNKNOWN_TOPIC_OR_PARTITION:
            return None
        check(topic.error_code, f"topic {self.name!r}")
        if len(topic.partitions) > 1:
            raise self._misshapen(f"one partition, and has {len(topic.partitions)}")
        if not topic.partitions or (partition := topic.partitions[0]).leader_id == NO_LEADER:
            raise ApiError(Error.LEADER_NOT_AVAILABLE, "it has no leader")
        return Log(topic.topic_id, partition.leader_id, partition.leader_epoch)

    async def _check_policy(self, cluster: Cluster) -> None:
        try:
            configs = await describe_configs(cluster, ResourceType.TOPIC, self.name)
        except ApiError as error:
            if error.code in _DENIED or isinstance(error, UnknownTopic):
                return
            raise
        if (policy := configs.get("cleanup.policy")) and "delete" in (policy.value or ""):
            raise self._misshapen(f"cleanup.policy=compact, and has {policy.value}")

    def _misshapen(self, need: str) -> RegistryError:
        return RegistryError(Code.STORE, f"Topic {self.name!r} must have {need}")

    async def _create(self, cluster: Cluster) -> None:
        replicas = min(len((await self._metadata(cluster)).brokers), _REPLICAS_MAX)
        configs = {
            "cleanup.policy": "compact",
            "unclean.leader.election.enable": "false",
            "flush.messages": "1",  # An id that a power cut took would be given out again.
        }
        if replicas != 2:  # With two, the brokers' own setting chooses between safe and available.
            configs["min.insync.replicas"] = str(replicas // 2 + 1)
        try:
            await create_topic(cluster, self.name, 1, replicas, configs)
        except ApiError as error:
            if error.code != Error.TOPIC_ALREADY_EXISTS:
                raise

    async def _offset(self, leader: Connection, log: Log, timestamp: int) -> int:
        wanted = list_offsets.ListOffsetsPartition(
            partition_index=0, current_leader_epoch=log.leader_epoch, timestamp=timestamp
        )
        request = list_offsets.ListOffsetsRequest(
            replica_id=-1,
            isolation_level=0,
            topics=[list_offsets.ListOffsetsTopic(name=self.name, partitions=[wanted])],
            timeout_ms=_ANSWER_MS - 1000,
        )
        (found,) = (await call(leader, request, timeout_ms=_ANSWER_MS)).topics[0].partitions
        check(found.error_code, f"topic {self.name!r}")
        return found.offset

    async def _fetch(self, leader: Connection, log: Log, offset: int) -> PartitionData:
        wanted = FetchPartition(
            partition=0,
            current_leader_epoch=log.leader_epoch,
            fetch_offset=offset,
            partition_max_bytes=_FETCH_BYTES,
        )
        topic = FetchTopic(topic=self.name, topic_id=log.topic_id, partitions=[wanted])
        request = FetchRequest(max_wait_ms=0, min_bytes=0, topics=[topic])
        response = await call(leader, request, timeout_ms=_ANSWER_MS)
        check(response.error_code, f"topic {self.name!r}")
        if not response.responses:  # As Kafka answers a client that is over its quota.
            raise ApiError(Error.THROTTLING_QUOTA_EXCEEDED, "this user is over a quota")
        return response.responses[0].partitions[0]
