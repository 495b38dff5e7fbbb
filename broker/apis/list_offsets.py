"""ListOffsets: the offset for a time, or for one of the ends of a log."""

import logging
from collections import Counter

from ...protocol.errors import ApiError, Error, Malformed
from ...protocol.messages.fetch import reads_committed
from ...protocol.messages.list_offsets import (
    ANY_REPLICA,
    CLEANED,
    ListOffsetsPartition,
    ListOffsetsPartitionResponse,
    ListOffsetsRequest,
    ListOffsetsResponse,
    ListOffsetsTopicResponse,
)
from ...replication.leader import Leader
from ...replication.replicas import Replica, Replicas
from ...runtime.environment import Offload, Runtime
from ...storage.checkpoints import StorageError
from ...storage.timestamps import Found, first_at_or_after, latest_timestamp
from ..handler import Caller, handles
from ..rights import CLUSTER_ACTION, DESCRIBE_TOPIC

logger = logging.getLogger(__name__)

_LATEST, _EARLIEST, _MAX_TIMESTAMP, _EARLIEST_LOCAL, _LATEST_TIERED, _PENDING_UPLOAD = range(
    -1, -7, -1
)
_SINCE_VERSION = {
    _LATEST: 1,
    _EARLIEST: 1,
    _MAX_TIMESTAMP: 7,
    _EARLIEST_LOCAL: 8,
    _LATEST_TIERED: 9,
    _PENDING_UPLOAD: 11,
}


@handles(
    ListOffsetsRequest,
    needs=None,
    checks=[DESCRIBE_TOPIC, CLUSTER_ACTION.noting("instead, to ask any replica")],
)
async def list_offsets(
    request: ListOffsetsRequest, caller: Caller, replicas: Replicas, runtime: Runtime
) -> ListOffsetsResponse:
    counts = Counter((t.name, p.partition_index) for t in request.topics for p in t.partitions)
    topics: dict[str, dict[int, ListOffsetsPartitionResponse]] = {}
    # The controller and the cleaner ask so, where Kafka's have requests of their own or none.
    is_from_node = request.replica_id == ANY_REPLICA and caller.holds(CLUSTER_ACTION)
    for topic in request.topics:
        results = topics.setdefault(topic.name, {})
        for asked in topic.partitions:
            index = asked.partition_index
            result = results[index] = ListOffsetsPartitionResponse(partition_index=index)
            try:
                if not is_from_node:
                    caller.check(DESCRIBE_TOPIC, topic.name)
                stable = reads_committed(request.isolation_level)
                if request.replica_id == ANY_REPLICA and asked.timestamp in (_LATEST, CLEANED):
                    found = _of_replica(replicas.replica(topic.name, index), asked.timestamp)
                else:
                    _check(asked, caller.version, repeated=counts[topic.name, index] > 1)
                    leader = replicas.leader(topic.name, index, asked.current_leader_epoch)
                    found = await _find(leader, asked.timestamp, stable, runtime.offload)
                    _check_final(leader, asked.timestamp, found, caller.version)
                if found:
                    result.timestamp, result.offset, result.leader_epoch = found
            except ApiError as error:
                result.error_code = error.code
    return ListOffsetsResponse(
        topics=[
            ListOffsetsTopicResponse(name=name, partitions=list(results.values()))
            for name, results in topics.items()
        ]
    )


def _check(asked: ListOffsetsPartition, version: int, *, repeated: bool) -> None:
    if repeated:
        raise ApiError(Error.INVALID_REQUEST)
    if asked.timestamp < 0 and _SINCE_VERSION.get(asked.timestamp, version + 1) > version:
        raise ApiError(Error.UNSUPPORTED_VERSION)


def _of_replica(replica: Replica, timestamp: int) -> Found:
    if (log := replica.log) is None:
        raise ApiError(Error.NOT_LEADER_OR_FOLLOWER)
    if timestamp == CLEANED:
        return Found(-1, log.cleaned_offset, -1)
    # Where every record is hidden, the log still knows the epoch that it would go on in.
    return Found(-1, log.end_offset, max(log.last_epoch, log.epochs.epoch_at(log.start_offset)))


def _check_final(leader: Leader, timestamp: int, found: Found | None, version: int) -> None:
    """A new leader must not name an end below the one that the last leader did."""
    at_the_end = timestamp == _LATEST or (
        found is None and (timestamp >= 0 or timestamp == _MAX_TIMESTAMP)
    )
    if at_the_end and not leader.knows_high_watermark:
        raise ApiError(Error.OFFSET_NOT_AVAILABLE if version >= 5 else Error.LEADER_NOT_AVAILABLE)


async def _find(leader: Leader, timestamp: int, stable: bool, offload: Offload) -> Found | None:
    def end_offset() -> int:
        return leader.last_stable_offset if stable else leader.high_watermark

    log = leader.log
    if timestamp == _LATEST:
        return Found(-1, end_offset(), leader.epoch)
    if timestamp in (_EARLIEST, _EARLIEST_LOCAL):
        return Found(-1, log.start_offset, log.epochs.epoch_at(log.start_offset))
    if timestamp in (_LATEST_TIERED, _PENDING_UPLOAD):
        return None
    try:
        if timestamp == _MAX_TIMESTAMP:
            found = await latest_timestamp(log, offload)
        else:
            found = await first_at_or_after(log, timestamp, offload)
    except (StorageError, Malformed, OSError) as error:
        logger.error("Cannot search %s by time: %s", log.directory, error)
        unreadable = isinstance(error, OSError)
        raise ApiError(Error.KAFKA_STORAGE_ERROR if unreadable else Error.CORRUPT_MESSAGE) from None
    leader.check_leading()
    return found if found and found.offset < end_offset() else None
