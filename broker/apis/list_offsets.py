"""ListOffsets: the offset for a time, or for one of the ends of a log."""

import logging
from collections import Counter
from typing import NamedTuple

from ...protocol.errors import ApiError, Error, Malformed
from ...protocol.messages.fetch import reads_committed
from ...protocol.messages.list_offsets import (
    ANY_REPLICA,
    CLEANED,
    EARLIEST,
    EARLIEST_LOCAL,
    LATEST,
    LATEST_TIERED,
    MAX_TIMESTAMP,
    PENDING_UPLOAD,
    ListOffsetsPartition,
    ListOffsetsPartitionResponse,
    ListOffsetsRequest,
    ListOffsetsResponse,
    ListOffsetsTopicResponse,
)
from ...protocol.settings.layers import Settings
from ...replication.leader import Leader
from ...replication.replicas import Replica, Replicas
from ...replication.tier_reads import ColdReads
from ...runtime.environment import Offload, Runtime
from ...runtime.lanes import for_each
from ...storage.checkpoints import StorageError
from ...storage.log import Log
from ...storage.timestamps import Found, first_at_or_after, latest_timestamp
from ..handler import Caller, handles
from ..rights import CLUSTER_ACTION, DESCRIBE_TOPIC

logger = logging.getLogger(__name__)

_CLIENT = -1  # As a replica id.
_SINCE_VERSION = {
    LATEST: 1,
    EARLIEST: 1,
    MAX_TIMESTAMP: 7,
    EARLIEST_LOCAL: 8,
    LATEST_TIERED: 9,
    PENDING_UPLOAD: 11,
}


class _Question(NamedTuple):
    leader: Leader
    timestamp: int
    stable: bool
    result: ListOffsetsPartitionResponse

    def answer(self, found: Found | None, version: int) -> None:
        leader, timestamp, stable, result = self
        leader.check_leading()
        if found and _is_search(timestamp) and found.offset >= _end_offset(leader, stable):
            found = None
        _check_final(leader, timestamp, found, version)
        if found:
            result.timestamp, result.offset, result.leader_epoch = found


@handles(
    ListOffsetsRequest,
    needs=None,
    checks=[DESCRIBE_TOPIC, CLUSTER_ACTION.noting("instead, for another node")],
)
async def list_offsets(
    request: ListOffsetsRequest,
    caller: Caller,
    replicas: Replicas,
    cold: ColdReads,
    settings: Settings,
    runtime: Runtime,
) -> ListOffsetsResponse:
    counts = Counter((t.name, p.partition_index) for t in request.topics for p in t.partitions)
    topics: dict[str, dict[int, ListOffsetsPartitionResponse]] = {}
    # The controller and the cleaner ask any replica, and a coordinator's metrics ask the leader.
    is_from_node = request.replica_id != _CLIENT and caller.holds(CLUSTER_ACTION)
    remote: list[_Question] = []

    async def ask_store(question: _Question) -> None:
        try:
            log, left_ms = question.leader.log, deadline_ms - runtime.clock.monotonic_ms()
            found = await _find_on_both_tiers(log, question.timestamp, cold, left_ms)
            question.answer(found, caller.version)
        except ApiError as error:
            question.result.error_code = error.code

    for topic in request.topics:
        results = topics.setdefault(topic.name, {})
        for asked in topic.partitions:
            index = asked.partition_index
            result = results[index] = ListOffsetsPartitionResponse(partition_index=index)
            try:
                if not is_from_node:
                    caller.check(DESCRIBE_TOPIC, topic.name)
                stable = reads_committed(request.isolation_level)
                if request.replica_id == ANY_REPLICA and asked.timestamp in (LATEST, CLEANED):
                    found = _of_replica(replicas.replica(topic.name, index), asked.timestamp)
                    result.timestamp, result.offset, result.leader_epoch = found
                    continue
                _check(asked, caller.version, repeated=counts[topic.name, index] > 1)
                leader = replicas.leader(topic.name, index, asked.current_leader_epoch)
                question = _Question(leader, asked.timestamp, stable, result)
                if not _takes_the_store(leader.log, asked.timestamp):
                    found = await _find(question, runtime.offload)
                    # Unless segments have left for the store during the search.
                    if not _takes_the_store(leader.log, asked.timestamp):
                        question.answer(found, caller.version)
                        continue
                remote.append(question)
            except ApiError as error:
                result.error_code = error.code
    if remote:
        timeout_ms = (
            max(request.timeout_ms, 0) or settings["remote.list.offsets.request.timeout.ms"]
        )
        deadline_ms = runtime.clock.monotonic_ms() + timeout_ms
        await for_each(remote, ask_store)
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
    at_the_end = timestamp == LATEST or (found is None and _is_search(timestamp))
    if at_the_end and not leader.knows_high_watermark:
        raise ApiError(Error.OFFSET_NOT_AVAILABLE if version >= 5 else Error.LEADER_NOT_AVAILABLE)


def _is_search(timestamp: int) -> bool:
    return timestamp >= 0 or timestamp == MAX_TIMESTAMP


def _end_offset(leader: Leader, stable: bool) -> int:
    return leader.last_stable_offset if stable else leader.high_watermark


def _at(log: Log, offset: int) -> Found:
    return Found(-1, offset, log.epochs.epoch_at(offset))


def _takes_the_store(log: Log, timestamp: int) -> bool:
    if _is_search(timestamp):
        return log.start_offset < log.local_start_offset
    return log.config.tiered and timestamp in (LATEST_TIERED, PENDING_UPLOAD)


async def _find_on_both_tiers(
    log: Log, timestamp: int, cold: ColdReads, timeout_ms: int
) -> Found | None:
    if _is_search(timestamp):
        return await cold.search(log, None if timestamp == MAX_TIMESTAMP else timestamp, timeout_ms)
    end_offset = await cold.tiered_end(log, timeout_ms)
    if timestamp == LATEST_TIERED:
        return _at(log, end_offset - 1) if end_offset else None
    if not end_offset and log.start_offset < log.local_start_offset:
        return None  # Some is uploaded, and we cannot say how much.
    return _at(log, max(end_offset, log.start_offset))


async def _find(question: _Question, offload: Offload) -> Found | None:
    leader, timestamp, stable, _ = question
    log = leader.log
    if timestamp == LATEST:
        return Found(-1, _end_offset(leader, stable), leader.epoch)
    if timestamp in (EARLIEST, EARLIEST_LOCAL):
        return _at(log, log.start_offset if timestamp == EARLIEST else log.local_start_offset)
    if timestamp in (LATEST_TIERED, PENDING_UPLOAD):
        return None
    try:
        if timestamp == MAX_TIMESTAMP:
            return await latest_timestamp(log, offload)
        return await first_at_or_after(log, timestamp, offload)
    except (StorageError, Malformed, OSError) as error:
        logger.error("Cannot search %s by time: %s", log.directory, error)
        unreadable = isinstance(error, OSError)
        raise ApiError(Error.KAFKA_STORAGE_ERROR if unreadable else Error.CORRUPT_MESSAGE) from None
