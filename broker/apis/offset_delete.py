"""OffsetDelete: forget a group's offsets in topics that it no longer reads."""

from ...groups.coordinator import GroupCoordinator
from ...kraft.metadata.image import MetadataImage
from ...protocol.errors import ApiError, Error
from ...protocol.messages.offset_delete import (
    OffsetDeleteRequest,
    OffsetDeleteResponse,
    OffsetDeleteResponsePartition,
    OffsetDeleteResponseTopic,
)
from ...protocol.topics import TopicPartition
from ..handler import Caller, handles
from ..rights import DELETE_GROUP, READ_TOPIC


@handles(OffsetDeleteRequest, needs=DELETE_GROUP, checks=[READ_TOPIC])
async def offset_delete(
    request: OffsetDeleteRequest, caller: Caller, groups: GroupCoordinator, image: MetadataImage
) -> OffsetDeleteResponse:
    errors = {
        TopicPartition(topic.name, each.partition_index): Error.NONE
        for topic in request.topics
        for each in topic.partitions
    }
    for at in errors:
        if not caller.may(READ_TOPIC, at.topic):
            errors[at] = READ_TOPIC.denial
        elif image.partition(*at) is None:
            errors[at] = Error.UNKNOWN_TOPIC_OR_PARTITION
    try:
        known = [at for at, error in errors.items() if not error]
        errors |= await groups.delete_offsets(request.group_id, known)
    except ApiError as refusal:
        return OffsetDeleteResponse(error_code=refusal.code, topics=[])
    answers: dict[str, list[OffsetDeleteResponsePartition]] = {}
    for at, error in errors.items():
        answer = OffsetDeleteResponsePartition(partition_index=at.partition, error_code=error)
        answers.setdefault(at.topic, []).append(answer)
    return OffsetDeleteResponse(
        topics=[OffsetDeleteResponseTopic(name=name, partitions=answers[name]) for name in answers]
    )
