"""TxnOffsetCommit: store offsets that count only if a producer's transaction commits.

Version 3 names the member that they are for. Version 5 also does the work of AddOffsetsToTxn, and
6 names topics by id.
"""

from ...groups.classic_group import MemberRef
from ...groups.coordinator import GroupCoordinator
from ...groups.offsets import Commit, Position, Refusals
from ...kraft.metadata.image import MetadataImage
from ...protocol.errors import COORDINATOR_ERRORS, ApiError, Error
from ...protocol.messages.txn_offset_commit import (
    TxnOffsetCommitRequest,
    TxnOffsetCommitResponse,
    TxnOffsetCommitResponsePartition,
    TxnOffsetCommitResponseTopic,
)
from ...protocol.topics import GROUP_METADATA_TOPIC, TopicPartition
from ...replication.replicas import Replicas
from ...runtime.state_machine import Producer
from ..handler import Caller, handles
from ..rights import READ_GROUP, READ_TOPIC, WRITE_TRANSACTION
from ..verification import Verifier
from .offset_commit import position_of


def _refusal(request: TxnOffsetCommitRequest, error: ApiError) -> TxnOffsetCommitResponse:
    topics = [
        TxnOffsetCommitResponseTopic(
            name=topic.name,
            topic_id=topic.topic_id,
            partitions=[
                TxnOffsetCommitResponsePartition(
                    partition_index=each.partition_index, error_code=error.code
                )
                for each in topic.partitions
            ],
        )
        for topic in request.topics
    ]
    return TxnOffsetCommitResponse(topics=topics)


@handles(
    TxnOffsetCommitRequest,
    needs=[WRITE_TRANSACTION, READ_GROUP],
    checks=[READ_TOPIC],
    refusal=_refusal,
)
async def txn_offset_commit(
    request: TxnOffsetCommitRequest,
    caller: Caller,
    groups: GroupCoordinator,
    image: MetadataImage,
    replicas: Replicas,
    verifier: Verifier,
) -> TxnOffsetCommitResponse:
    by_id = caller.version >= 6
    response = TxnOffsetCommitResponse(topics=[])
    positions: dict[TopicPartition, Position] = {}
    undecided: list[tuple[TopicPartition, TxnOffsetCommitResponsePartition]] = []
    for asked in request.topics:
        answers = TxnOffsetCommitResponseTopic(
            name=asked.name, topic_id=asked.topic_id, partitions=[]
        )
        response.topics.append(answers)
        for each in asked.partitions:
            answer = TxnOffsetCommitResponsePartition(partition_index=each.partition_index)
            answers.partitions.append(answer)
            try:
                at, positions[at] = position_of(
                    caller, image, asked.topic_id if by_id else asked.name, each
                )
                undecided.append((at, answer))
            except ApiError as refusal:
                answer.error_code = refusal.code
    if not positions:
        return response
    try:
        refusals = await _commit(request, positions, caller.version, groups, replicas, verifier)
    except ApiError as refusal:
        refusals = dict.fromkeys(positions, _as_of(caller.version, refusal.code))
    for at, answer in undecided:
        answer.error_code = refusals.get(at, Error.NONE)
    return response


async def _commit(
    request: TxnOffsetCommitRequest,
    positions: dict[TopicPartition, Position],
    version: int,
    groups: GroupCoordinator,
    replicas: Replicas,
    verifier: Verifier,
) -> Refusals:
    if not request.group_id:
        raise ApiError(Error.INVALID_GROUP_ID)
    if (index := groups.partition_for(request.group_id)) is None:
        raise ApiError(Error.NOT_COORDINATOR)
    leader = replicas.leader(GROUP_METADATA_TOPIC, index)
    producer = Producer(request.producer_id, request.producer_epoch)
    if producer.id < 0:
        raise ApiError(Error.INVALID_PRODUCER_ID_MAPPING)
    permits = await verifier.ask(request.transactional_id, [(leader, producer)], adds=version >= 5)
    permits.check(leader, producer)
    generation = request.generation_id_or_member_epoch
    sender = MemberRef(request.member_id, request.group_instance_id, generation)
    return await groups.commit_offsets(
        Commit(group_id=request.group_id, sender=sender, positions=positions, producer=producer)
    )


def _as_of(version: int, error: int) -> int:
    if error in (Error.GROUP_ID_NOT_FOUND, Error.STALE_MEMBER_EPOCH) and version < 6:
        return Error.ILLEGAL_GENERATION
    if error == Error.TRANSACTION_ABORTABLE and version < 4:
        return Error.INVALID_TXN_STATE
    if error == Error.CONCURRENT_TRANSACTIONS and version < 5:
        return Error.COORDINATOR_NOT_AVAILABLE
    if error == Error.COORDINATOR_LOAD_IN_PROGRESS and version < 2:  # Old clients give up on it.
        return Error.COORDINATOR_NOT_AVAILABLE
    return COORDINATOR_ERRORS.get(error, error)
