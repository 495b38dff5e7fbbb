"""A client's view of a cluster: which broker to ask, and when to ask again.

Any broker can say who leads a partition or coordinates a group. The answer is kept until a
request fails; then it is looked up afresh and the request is repeated, until a deadline.
"""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from ..protocol.errors import ApiError, Error
from ..protocol.messages.find_coordinator import FindCoordinatorRequest
from ..protocol.messages.metadata import (
    MetadataRequest,
    MetadataRequestTopic,
    MetadataResponseTopic,
)
from ..protocol.messages.sasl_handshake import SaslHandshakeRequest
from ..protocol.schema import Message, Request
from ..protocol.topics import TopicPartition
from ..runtime.clock import Clock
from ..runtime.network import Address, Network
from ..runtime.tasks import Tasks
from .connection import Connection, Disconnected, LoginFailed
from .errors import UnknownTopic, Unreachable, check, is_retriable
from .pool import Lane, Pool
from .security import PLAINTEXT, Security

T = TypeVar("T")
M = TypeVar("M", bound=Message)

# Sends one request about some partitions to their leader, and sorts its answer by partition.
AskLeader = Callable[
    [Connection, list[TopicPartition]], Awaitable[Mapping[TopicPartition, T | ApiError]]
]

NO_LEADER = -1
REQUEST_TIMEOUT_MS = 15_000
RETRY_MS = 30_000
_BACKOFF_MS_MIN = 20
_BACKOFF_MS_MAX = 500
_DELAY_NOTICED_MS = 3000


class Cluster:
    def __init__(
        self,
        bootstrap: Sequence[Address],
        network: Network,
        clock: Clock,
        tasks: Tasks,
        *,
        client_id: str = "ottla",
        retry_ms: int = RETRY_MS,
        security: Security = PLAINTEXT,
    ) -> None:
        self.clock = clock
        self.tasks = tasks.scope()
        self._retry_ms = retry_ms  # How long a request is repeated after it first fails.
        self.brokers: dict[int, Address] = {}
        self.on_delay: Callable[[Exception], None] = lambda _: None  # Told of long retrying.
        self.bootstrap = bootstrap
        self._pool = Pool(network, clock, client_id, security)
        self._may_lack_login = security.sasl is None
        self._controller_id = -1
        self._leaders: dict[TopicPartition, int] = {}
        self._coordinators: dict[str, int] = {}

    async def close(self) -> None:
        await self.tasks.close()
        self._pool.close()

    async def retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat `attempt` while it fails in ways that pass. Raises its last failure."""
        deadline_ms = None
        backoff_ms = _BACKOFF_MS_MIN
        while True:
            try:
                return await attempt()
            except (ApiError, Disconnected) as error:
                await self.raise_if_for_login(error)
                now_ms = self.clock.monotonic_ms()
                deadline_ms = now_ms + self._retry_ms if deadline_ms is None else deadline_ms
                if not is_retriable(error) or now_ms >= deadline_ms:
                    raise
                if now_ms >= deadline_ms - self._retry_ms + _DELAY_NOTICED_MS:
                    self.on_delay(error)
            await self.clock.sleep(backoff_ms)
            backoff_ms = min(2 * backoff_ms, _BACKOFF_MS_MAX)

    async def raise_if_for_login(self, error: Exception) -> None:
        """A listener with SASL tells its versions to anyone, and then hangs up without a word."""
        if isinstance(error, LoginFailed):
            raise error
        if isinstance(error, Disconnected) and self._may_lack_login and not self.brokers:
            for address in [each for each in self.bootstrap if each in self._pool.reached]:
                if mechanisms := await self._mechanisms_of(address):
                    raise LoginFailed(
                        f"{address} needs a login by {' or '.join(mechanisms)}: set "
                        "security.protocol to SASL_SSL or SASL_PLAINTEXT, with a user and password"
                    )

    async def topics(self, names: Iterable[str] | None = None) -> list[MetadataResponseTopic]:
        """Describe some topics, or all, as they are now. Raises `UnknownTopic`."""
        return await self.retrying(partial(self.refresh, None if names is None else list(names)))

    async def partitions(self, topic: str) -> list[TopicPartition]:
        (found,) = await self.topics([topic])
        return [TopicPartition(topic, index) for index in range(len(found.partitions))]

    async def refresh(self, names: Iterable[str] | None) -> list[MetadataResponseTopic]:
        """Ask once for the brokers, and for the leaders of some topics."""
        wanted = None if names is None else [MetadataRequestTopic(name=name) for name in names]
        request = MetadataRequest(topics=wanted, allow_auto_topic_creation=False)
        response = await call(await self.any_broker(), request)
        if not response.brokers:
            raise ApiError(Error.BROKER_NOT_AVAILABLE, "the cluster has no live broker")
        self.brokers = {b.node_id: Address(b.host, b.port) for b in response.brokers}
        self._controller_id = response.controller_id
        for topic in response.topics:
            name = topic.name or ""
            if topic.error_code == Error.UNKNOWN_TOPIC_OR_PARTITION:
                raise UnknownTopic(name)
            check(topic.error_code, f"topic {name!r}")
            topic.partitions.sort(key=lambda partition: partition.partition_index)
            for partition in topic.partitions:
                self._leaders[TopicPartition(name, partition.partition_index)] = partition.leader_id
        return response.topics

    def leader(self, partition: TopicPartition) -> int:
        """Who led the partition when we last asked."""
        return self._leaders.get(partition, NO_LEADER)

    def by_leader(self, partitions: Iterable[TopicPartition]) -> dict[int, list[TopicPartition]]:
        led: dict[int, list[TopicPartition]] = {}
        for partition in partitions:
            led.setdefault(self.leader(partition), []).append(partition)
        return led

    async def connect(self, address: Address) -> Connection:
        return await self._pool.connection(address)

    async def any_broker(self) -> Connection:
        known = dict.fromkeys([*self.bootstrap, *self.brokers.values()])
        failures: list[str] = []
        for address in sorted(known, key=lambda address: not self._pool.is_open(address)):
            try:
                return await self._pool.connection(address)
            except LoginFailed:
                raise
            except Disconnected as error:
                failures.append(str(error))
        raise (Disconnected if self._pool.reached else Unreachable)("; ".join(failures))

    async def broker(self, node_id: int, lane: Lane = Lane.PROMPT) -> Connection:
        if node_id not in self.brokers:
            await self.refresh([])
        if node_id not in self.brokers:
            raise ApiError(Error.BROKER_NOT_AVAILABLE, f"broker {node_id} is not live")
        try:
            return await self._pool.connection(self.brokers[node_id], lane)
        except Disconnected as error:
            if isinstance(error, LoginFailed) or await self._advertised_addresses_work(node_id):
                raise
            advice = f"broker {node_id} gives this address; check its advertised.listeners"
            raise Unreachable(f"{error} ({advice})") from None

    async def controller(self) -> Connection:
        """Reach the broker that takes admin writes. Under KRaft any does, and forwards them."""
        return await self.broker(await self.controller_id())

    async def controller_id(self) -> int:
        await self.refresh([])
        return self._controller_id if self._controller_id in self.brokers else min(self.brokers)

    async def coordinator_id(self, group: str) -> int:
        if group not in self._coordinators:
            # Later versions look up many groups at once.
            found = await call(await self.any_broker(), FindCoordinatorRequest(key=group), up_to=3)
            check(found.error_code, f"the coordinator of group {group!r}")
            self.brokers[found.node_id] = Address(found.host, found.port)
            self._coordinators[group] = found.node_id
        return self._coordinators[group]

    async def ask_coordinator(
        self, group: str, ask: Callable[[Connection], Awaitable[T]], lane: Lane = Lane.PROMPT
    ) -> T:
        async def attempt() -> T:
            try:
                return await ask(await self.broker(await self.coordinator_id(group), lane))
            except (ApiError, Disconnected) as error:
                if is_retriable(error):
                    self._coordinators.pop(group, None)
                raise

        return await self.retrying(attempt)

    async def ask_leaders(
        self,
        partitions: Collection[TopicPartition],
        ask: AskLeader[T],
        lane: Lane = Lane.PROMPT,
        *,
        skip_offline: bool = False,
    ) -> dict[TopicPartition, T]:
        """Ask all leaders at once, then again for just the partitions that are still unanswered."""
        answers: dict[TopicPartition, T] = {}

        async def ask_one(leader: int, led: list[TopicPartition]) -> list[Exception]:
            if leader == NO_LEADER:
                found = {} if skip_offline else {p: _leaderless(p) for p in led}
            else:
                try:
                    found = await ask(await self.broker(leader, lane), led)
                except (ApiError, Disconnected, Unreachable) as error:
                    self._forget_leaders(led)
                    return [error]
            errors = {p: error for p, error in found.items() if isinstance(error, ApiError)}
            answers.update({p: a for p, a in found.items() if not isinstance(a, ApiError)})
            self._forget_leaders(errors)
            passed_over = Error.KAFKA_STORAGE_ERROR if skip_offline else None
            return [error for error in errors.values() if error.code != passed_over]

        async def attempt() -> dict[TopicPartition, T]:
            left = [partition for partition in partitions if partition not in answers]
            if unplaced := [p for p in left if self.leader(p) == NO_LEADER]:
                await self.refresh(by_topic(unplaced))
            asking = [self.tasks.spawn(ask_one(*led)) for led in self.by_leader(left).items()]
            try:
                errors = [error for task in asking for error in await task]
            finally:
                for task in asking:
                    task.cancel()
            if errors:
                raise min(errors, key=is_retriable)  # One that will not pass ends the retrying.
            return answers

        return await self.retrying(attempt)

    async def _mechanisms_of(self, address: Address) -> list[str]:
        try:
            connection = await self.connect(address)
            offer = await call(connection, SaslHandshakeRequest(mechanism=""))
        except (ApiError, Disconnected):
            return []
        connection.close()
        self._may_lack_login = offer.error_code == Error.UNSUPPORTED_SASL_MECHANISM
        return offer.mechanisms if self._may_lack_login else []

    def _forget_leaders(self, partitions: Iterable[TopicPartition]) -> None:
        for partition in partitions:
            self._leaders.pop(partition, None)

    async def _advertised_addresses_work(self, but_for: int) -> bool:
        """Tell a broker that is down from a cluster whose addresses mean nothing from here."""
        if not self._pool.reached.isdisjoint(self.brokers.values()):
            return True
        for address in [a for node_id, a in self.brokers.items() if node_id != but_for]:
            try:
                await self._pool.connection(address)
            except Disconnected:
                continue
            return True
        return False


async def call(
    connection: Connection,
    request: Request[M],
    *,
    up_to: int | None = None,
    timeout_ms: int = REQUEST_TIMEOUT_MS,
) -> M:
    """Ask at the newest version that both ends know, but none after `up_to`."""
    allowed = None if up_to is None else range(request.VERSIONS.start, up_to + 1)
    version = connection.version_for(type(request), allowed)
    return await connection.call(request, version=version, timeout_ms=timeout_ms)


def by_topic(partitions: Iterable[TopicPartition]) -> dict[str, list[TopicPartition]]:
    """Nest partitions as requests do."""
    nested: dict[str, list[TopicPartition]] = {}
    for partition in partitions:
        nested.setdefault(partition.topic, []).append(partition)
    return nested


def _leaderless(partition: TopicPartition) -> ApiError:
    return ApiError(Error.LEADER_NOT_AVAILABLE, f"partition {partition} has no leader")
