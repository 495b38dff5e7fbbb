"""Asks after the metadata quorum, briefly: the cluster may be in any state.

`Cluster` retries for long and tries servers in turn. Here all are asked at once, with a limit.
"""

from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple, TypeVar

from ..protocol.errors import ApiError, Error
from ..protocol.messages.describe_cluster import DescribeClusterRequest
from ..protocol.messages.describe_quorum import (
    AskedPartition,
    AskedTopic,
    DescribeQuorumRequest,
    ReplicaState,
)
from ..protocol.messages.metadata import MetadataRequest
from ..protocol.topics import CLUSTER_METADATA_TOPIC
from ..runtime.network import Address
from ..runtime.waiting import Signal
from .cluster import Cluster, call
from .connection import Connection, Disconnected
from .errors import Unreachable, check

T = TypeVar("T")

PATIENCE_MS = 5000

_POLL_MS = 100
_CONTROLLERS = 2
_REQUEST = DescribeQuorumRequest(
    topics=[AskedTopic(topic_name=CLUSTER_METADATA_TOPIC, partitions=[AskedPartition()])]
)


class NoLeader(ApiError):
    def __init__(self, asked: Address) -> None:
        advice = "a majority of the voters must be running"
        super().__init__(Error.NOT_CONTROLLER, f"{asked} finds no leader of the quorum ({advice})")


class Replica(NamedTuple):
    """A node's copy of the metadata log. None is for what the leader has not heard."""

    id: int
    is_voter: bool
    end_offset: int | None
    fetched_ms: int | None  # By the leader's wall clock, as is `Quorum.now_ms`.


class Quorum(NamedTuple):
    leader: int
    epoch: int
    high_watermark: int
    end_offset: int
    now_ms: int
    replicas: list[Replica]


async def describe_quorum(cluster: Cluster) -> Quorum:
    """Ask the bootstrap servers, which may be brokers or controllers."""
    return await ask_any(cluster, lambda connection: _describe(cluster, connection))


async def ask_any(cluster: Cluster, ask: Callable[[Connection], Awaitable[T]]) -> T:
    """Ask every bootstrap server, and return the first answer."""
    answers: list[T] = []
    failures: dict[Address, ApiError | Disconnected] = {}
    addresses, ended = list(dict.fromkeys(cluster.bootstrap)), Signal()

    async def ask_one(address: Address) -> None:
        try:
            answers.append(await ask(await cluster.connect(address)))
        except (ApiError, Disconnected) as error:
            failures[address] = error
        ended.notify()

    asking = cluster.tasks.scope()
    try:
        for address in addresses:
            asking.spawn(ask_one(address))
        await cluster.clock.until(lambda: answers or len(failures) == len(addresses), ended)
    finally:
        await asking.close()
    if answers:
        return answers[0]
    for failure in failures.values():
        if isinstance(failure, ApiError):  # A node that is up says more than one that is down.
            raise failure
    for failure in failures.values():
        await cluster.raise_if_for_login(failure)
    raise Unreachable("; ".join(str(failures[address]) for address in addresses))


def is_controller(connection: Connection) -> bool:
    try:
        connection.version_for(MetadataRequest)
    except ApiError:
        return True
    return False


async def _describe(cluster: Cluster, connection: Connection) -> Quorum:
    clock, address, direct = cluster.clock, connection.address, is_controller(connection)
    deadline_ms = clock.monotonic_ms() + PATIENCE_MS
    # A broker holds the request until there is a leader. A controller says at once that it is none.
    while (left_ms := deadline_ms - clock.monotonic_ms()) > 0:
        connection = await cluster.connect(address)
        try:
            if direct:
                connection = await _leader(cluster, connection)
            response = await call(connection, _REQUEST, timeout_ms=left_ms)
        except Disconnected as error:
            await cluster.raise_if_for_login(error)
        else:
            if response.error_code not in (Error.NOT_CONTROLLER, Error.REQUEST_TIMED_OUT):
                check(response.error_code, "cannot describe the quorum", response.error_message)
                data = response.topics[0].partitions[0]
                if not data.error_code and data.high_watermark >= 0:
                    own = next(v for v in data.current_voters if v.replica_id == data.leader_id)
                    return Quorum(
                        leader=data.leader_id,
                        epoch=data.leader_epoch,
                        high_watermark=data.high_watermark,
                        end_offset=own.log_end_offset,
                        now_ms=own.last_fetch_timestamp,
                        replicas=[
                            *_replicas(data.current_voters, True),
                            *_replicas(data.observers, False),
                        ],
                    )
        await clock.sleep(_POLL_MS)
    raise NoLeader(address)


async def _leader(cluster: Cluster, controller: Connection) -> Connection:
    request = DescribeClusterRequest(
        include_cluster_authorized_operations=False, endpoint_type=_CONTROLLERS
    )
    found = await call(controller, request, timeout_ms=PATIENCE_MS)
    for each in found.brokers:
        if each.broker_id == found.controller_id and len(found.brokers) > 1:
            return await cluster.connect(Address(each.host, each.port))
    return controller


def _replicas(states: Iterable[ReplicaState], are_voters: bool) -> list[Replica]:
    # Kafka lists an observer once for each disk that it has lately had.
    by_age = sorted(states, key=lambda state: (state.replica_id, state.last_fetch_timestamp))
    return [
        Replica(
            id=state.replica_id,
            is_voter=are_voters,
            end_offset=None if state.log_end_offset < 0 else state.log_end_offset,
            fetched_ms=None if state.last_fetch_timestamp < 0 else state.last_fetch_timestamp,
        )
        for state in {state.replica_id: state for state in by_age}.values()
    ]
