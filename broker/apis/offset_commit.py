"""OffsetCommit: store how far a group has read.

Versions 2 to 4 may set their own retention. Version 6 adds the leader epoch, 7 static
members, 9 consumer groups, and 10 names topics by id.
"""

from ...groups.classic_group import MemberRef
from ...groups.coordinator import GroupCoordinator
from ...groups.offsets import Commit, Position
from ...kraft.metadata.image import MetadataImage
from ...protocol.errors import ApiError, Error
from ...protocol.ids import Uuid
from ...protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitResponse,
    OffsetCommitResponsePartition,
    OffsetCommitResponseTopic,
)
from ...protocol.messages.txn_offset_commit import TxnOffsetCommitRequestPartition
from ...protocol.topics import TopicPartition
from ..handler import Caller, handles
from ..rights import READ_GROUP, READ_TOPIC


def _refusal(request: OffsetCommitRequest, error: ApiError) -> OffsetCommitResponse:
    topics = [
        OffsetCommitResponseTopic(
            name=topic.name,
            topic_id=topic.topic_id,
            partitions=[
                OffsetCommitResponsePartition(
                    partition_index=each.partition_index, error_code=error.code
                )
                for each in topic.partitions
            ],
        )
        for topic in request.topics
    ]
    return OffsetCommitResponse(topics=topics)


@handles(OffsetCommitRequest, needs=READ_GROUP, checks=[READ_TOPIC], refusal=_refusal)
async def offset_commit(
    request: OffsetCommitRequest, caller: Caller, groups: GroupCoordinator, image: MetadataImage
) -> OffsetCommitResponse:
    by_id = caller.version >= 10
    response = OffsetCommitResponse(topics=[])
    positions: dict[TopicPartition, Position] = {}
    undecided: list[tuple[TopicPartition, OffsetCommitResponsePartition]] = []
    for asked in request.topics:
        answers = []
        for each in asked.partitions:
            answer = OffsetCommitResponsePartition(partition_index=each.partition_index)
            answers.append(answer)
            try:
                at, positions[at] = position_of(
                    caller, image, asked.topic_id if by_id else asked.name, each
                )
                undecided.append((at, answer))
            except ApiError as refusal:
                answer.error_code = refusal.code
        response.topics.append(
            OffsetCommitResponseTopic(name=asked.name, topic_id=asked.topic_id, partitions=answers)
        )
    if not positions:
        return response

    generation = request.generation_id_or_member_epoch
    ask = Commit(
        group_id=request.group_id,
        sender=MemberRef(request.member_id, request.group_instance_id, generation),
        positions=positions,
        retention_ms=request.retention_time_ms,
        knows_epochs=caller.version >= 9,
    )
    try:
        refusals = await groups.commit_offsets(ask)
    except ApiError as refusal:
        too_new = refusal.code == Error.GROUP_ID_NOT_FOUND and caller.version < 9
        refusals = dict.fromkeys(positions, Error.ILLEGAL_GENERATION if too_new else refusal.code)
    for at, answer in undecided:
        answer.error_code = refusals.get(at, Error.NONE)
    return response


def position_of(
    caller: Caller,
    image: MetadataImage,
    name_or_id: str | Uuid,
    given: OffsetCommitRequestPartition | TxnOffsetCommitRequestPartition,
) -> tuple[TopicPartition, Position]:
    name = name_or_id if isinstance(name_or_id, str) else image.topic_name(name_or_id)
    if name is None:
        raise ApiError(Error.UNKNOWN_TOPIC_ID)
    caller.check(READ_TOPIC, name)
    topic = image.topics.get(name)
    if topic is None or given.partition_index not in topic.partitions:
        raise ApiError(Error.UNKNOWN_TOPIC_OR_PARTITION)
    epoch, metadata = given.committed_leader_epoch, given.committed_metadata or ""
    position = Position(topic.id, given.committed_offset, epoch, metadata)
    return TopicPartition(topic.name, given.partition_index), position
