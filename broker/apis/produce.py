"""Produce: check each batch, append it, and answer once it is committed.

Version 12 adds each partition to the producer's transaction, and 13 names topics by id.
"""

from functools import partial
from typing import NamedTuple

from ...kraft.metadata.image import MetadataImage
from ...protocol.errors import ApiError, Error, error_name
from ...protocol.ids import Uuid
from ...protocol.messages.produce import (
    BatchIndexAndErrorMessage,
    PartitionProduceResponse,
    ProduceRequest,
    ProduceResponse,
    TopicProduceData,
    TopicProduceResponse,
)
from ...protocol.topics import INTERNAL_TOPICS
from ...replication.leader import ACKS_ALL, Leader
from ...replication.replicas import Replicas
from ...replication.traffic import is_failure
from ...runtime.clock import Clock
from ...runtime.environment import Runtime
from ...runtime.waiting import let_others_run
from ...storage.validation import InvalidRecords, Policy, TakesLong, read_client_header, validate
from ..complaints import Complaints
from ..handler import Caller, CloseConnection, handles
from ..refused_batches import Named, RefusedBatches
from ..rights import WRITE_TOPIC, WRITE_TRANSACTION
from ..verification import Verifier
from .leader_hints import add_hint
from .produce_shortcut import VERSION_MIN, ProduceShortcut
from .transactional_writes import (
    TransactionalWrite,
    check_none_is_transactional,
    is_in_a_transaction,
    transactional_writes,
)

_BATCHES_PER_SLICE = 16
# Kafka reports where the log starts with these, which a producer uses to judge what it lost.
_ERRORS_WITH_LOG_START = (
    Error.INVALID_RECORD,
    Error.INVALID_TIMESTAMP,
    Error.OUT_OF_ORDER_SEQUENCE_NUMBER,
    Error.INVALID_PRODUCER_EPOCH,
    Error.INVALID_TXN_STATE,
)


class _Uncommitted(NamedTuple):
    leader: Leader
    end_offset: int
    partition: Named
    records: bytes | None
    result: PartitionProduceResponse


@handles(
    ProduceRequest,
    needs=None,
    checks=[WRITE_TOPIC, WRITE_TRANSACTION.noting("if a batch is transactional")],
)
async def produce(
    request: ProduceRequest,
    caller: Caller,
    replicas: Replicas,
    image: MetadataImage,
    policy: Policy,
    runtime: Runtime,
    verifier: Verifier,
    refused_batches: RefusedBatches,
    complaints: Complaints,
) -> ProduceResponse | None:
    permits = None
    try:
        transaction = request.transactional_id
        if transaction is None or not caller.may(WRITE_TRANSACTION, transaction):
            check_none_is_transactional(request)
        else:
            writes = transactional_writes(request, caller, replicas, image)
            adds = caller.version >= 12
            permits = await verifier.ask(transaction, writes, adds=adds)
    except ApiError as error:
        for topic in request.topic_data:
            _, name = _names(topic, caller.version, image)
            _count_refusal(replicas, name or "", error.code, len(topic.partition_data))
        return _refuse_all(request, error)
    topics: list[TopicProduceResponse] = []
    uncommitted: list[_Uncommitted] = []
    refused: list[tuple[str, PartitionProduceResponse]] = []
    acks, batches, leader, valid, asked_as = request.acks, 0, None, None, ""
    for topic in request.topic_data:
        results: list[PartitionProduceResponse] = []
        for data in topic.partition_data:
            batches += 1
            if batches % _BATCHES_PER_SLICE == 0:
                await let_others_run()
            result = PartitionProduceResponse(index=data.index, base_offset=-1)
            results.append(result)
            leader = None
            asked_as, name = _names(topic, caller.version, image)
            named = asked_as, data.index
            try:
                if name is None:
                    raise ApiError(Error.UNKNOWN_TOPIC_ID)
                caller.check(WRITE_TOPIC, name)
                found = replicas.leader(name, data.index)
                header = read_client_header(data.records, allow_zstd=caller.version >= 7)
                write = None
                if permits and is_in_a_transaction(header) and name not in INTERNAL_TOPICS:
                    write = TransactionalWrite(
                        permits, refused_batches, named, found, header, caller.version
                    )
                    write.check_permit()
                if acks not in (-1, 0, 1):
                    raise ApiError(Error.INVALID_REQUIRED_ACKS)
                if name in INTERNAL_TOPICS:
                    raise ApiError(
                        Error.INVALID_TOPIC_EXCEPTION, f"Only the broker writes to {name}."
                    )
                leader, log, now_ms = found, found.log, runtime.clock.wall_ms()
                given = header, data.records or b"", log.config, policy, now_ms
                try:
                    valid = validate(*given, quick=True)
                except TakesLong:
                    valid = None  # A wait in here would keep all that was decompressed.
                header, batch = valid or await runtime.offload(
                    partial(validate, *given, quick=False)
                )
                if header.producer_id >= 0 and write is None:
                    refused_batches.check(named, leader, header)
                appended = (write or leader).append(header, batch, acks, now_ms)
            except ApiError as error:
                if isinstance(error, InvalidRecords):
                    complaints.note(caller, error)
                else:
                    error = refused_batches.answer_for(named, data.records, error)
                _refuse(result, error, leader)
                refused.append((name or "", result))
                continue
            result.base_offset, result.log_start_offset = appended.base_offset, log.start_offset
            if log.config.log_append_time or appended.is_duplicate:
                result.log_append_time_ms = appended.timestamp
            # A retry waits as the original did: its batch may be in the log, yet uncommitted.
            if leader.high_watermark < appended.end_offset:
                uncommitted.append(
                    _Uncommitted(leader, appended.end_offset, named, data.records, result)
                )
        if results:
            topics.append(
                TopicProduceResponse(
                    name=topic.name, topic_id=topic.topic_id, partition_responses=results
                )
            )
    is_usual = batches == 1 and not refused and not transaction and caller.version >= VERSION_MIN
    if is_usual and valid and leader and leader.acknowledges_at_once(acks, 1):
        if not isinstance(caller.shortcut, ProduceShortcut):
            services = replicas, policy, runtime.clock, refused_batches
            caller.shortcut = ProduceShortcut(caller.version, *services)
        caller.shortcut.learn(request, leader, asked_as)
    if uncommitted and acks:
        refused += await _wait_for(uncommitted, request, runtime.clock, refused_batches)
    for name, result in refused:
        _count_refusal(replicas, name, result.error_code)
    if acks == 0:
        return _check_unacknowledged(topics)
    response = ProduceResponse(responses=topics)
    for name, result in refused:
        result.current_leader = add_hint(
            response.node_endpoints, result.error_code, name, result.index, image, caller.listener
        )
    return response


def _names(
    topic: TopicProduceData, version: int, image: MetadataImage
) -> tuple[str | Uuid, str | None]:
    """What the request calls a topic, and its name if we know it."""
    if version < 13:
        return topic.name, topic.name
    return topic.topic_id, image.topic_name(topic.topic_id)


async def _wait_for(
    uncommitted: list[_Uncommitted],
    request: ProduceRequest,
    clock: Clock,
    refused_batches: RefusedBatches,
) -> list[tuple[str, PartitionProduceResponse]]:
    """Wait for as many copies as `acks` asks. Return the results that became errors."""
    deadline_ms = clock.monotonic_ms() + request.timeout_ms
    refused: list[tuple[str, PartitionProduceResponse]] = []
    for leader, end_offset, partition, records, result in uncommitted:
        try:
            if request.acks == ACKS_ALL:
                await leader.committed(end_offset, deadline_ms - clock.monotonic_ms())
            else:
                await leader.written(end_offset)
        except ApiError as error:
            # Another leader may have it cut, and we may lead again before the next batch is read.
            refused_batches.note(partition, records, Error.NOT_LEADER_OR_FOLLOWER)
            _refuse(result, error, leader)
            refused.append((leader.id.topic, result))
    return refused


def _count_refusal(replicas: Replicas, topic: str, code: int, batches: int = 1) -> None:
    if (traffic := replicas.traffic.get(topic)) is not None and is_failure(code):
        traffic.failed_produces += batches


def _refuse_all(request: ProduceRequest, error: ApiError) -> ProduceResponse | None:
    topics = [
        TopicProduceResponse(
            name=topic.name,
            topic_id=topic.topic_id,
            partition_responses=[
                PartitionProduceResponse(
                    index=data.index,
                    error_code=error.code,
                    error_message=error.message,
                    base_offset=-1,
                )
                for data in topic.partition_data
            ],
        )
        for topic in request.topic_data
        if topic.partition_data
    ]
    return ProduceResponse(responses=topics) if request.acks else _check_unacknowledged(topics)


def _refuse(result: PartitionProduceResponse, error: ApiError, leader: Leader | None) -> None:
    result.error_code, result.error_message = error.code, error.message
    result.base_offset = result.log_append_time_ms = result.log_start_offset = -1
    if leader is not None and error.code in _ERRORS_WITH_LOG_START:
        result.log_start_offset = leader.log.start_offset
    if isinstance(error, InvalidRecords):
        result.record_errors = [
            BatchIndexAndErrorMessage(batch_index=index, batch_index_error_message=problem)
            for index, problem in error.problems
        ]


def _check_unacknowledged(topics: list[TopicProduceResponse]) -> None:
    """With acks=0 there is no reply. Hanging up is what makes the client look up leaders again."""
    for topic in topics:
        for result in topic.partition_responses:
            if result.error_code:
                raise CloseConnection(
                    f"a write with acks=0 failed: {error_name(result.error_code)}"
                )
