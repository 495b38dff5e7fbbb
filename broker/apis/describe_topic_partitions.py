"""DescribeTopicPartitions: topics in name order, a page of partitions at a time."""

from ...kraft.metadata.image import MetadataImage
from ...protocol.acls import Resource
from ...protocol.errors import Error
from ...protocol.ids import ZERO_UUID
from ...protocol.messages.describe_topic_partitions import (
    Cursor,
    DescribeTopicPartitionsRequest,
    DescribeTopicPartitionsResponse,
    DescribeTopicPartitionsResponsePartition,
    DescribeTopicPartitionsResponseTopic,
)
from ...protocol.settings.layers import Settings
from ...protocol.topics import INTERNAL_TOPICS, topic_name_problem
from ..handler import Caller, handles
from ..rights import DESCRIBE_TOPIC
from .partition_views import view_partition


@handles(DescribeTopicPartitionsRequest, needs=None, checks=[DESCRIBE_TOPIC])
async def describe_topic_partitions(
    request: DescribeTopicPartitionsRequest,
    caller: Caller,
    image: MetadataImage,
    settings: Settings,
) -> DescribeTopicPartitionsResponse:
    asked = [topic.name for topic in request.topics]
    cursor = request.cursor or Cursor(topic_name="", partition_index=0)
    if request.cursor and (
        cursor.partition_index < 0 or (asked and cursor.topic_name not in asked)
    ):
        refused = [_described(name, Error.INVALID_REQUEST) for name in asked]
        return DescribeTopicPartitionsResponse(topics=refused)
    room = max(
        min(settings["max.request.partition.size.limit"], request.response_partition_limit), 1
    )
    response = DescribeTopicPartitionsResponse(topics=[])
    names = sorted(name for name in set(asked or image.topics) if name >= cursor.topic_name)
    if asked:
        names, denied = caller.split(DESCRIBE_TOPIC, names)
    else:
        names, denied = (name for name in names if caller.holds(DESCRIBE_TOPIC, name)), []
    for name in names:
        if not room:
            response.next_cursor = Cursor(topic_name=name, partition_index=0)
            break
        topic = image.topics.get(name)
        if topic is None:
            invalid = topic_name_problem(name)
            error = Error.INVALID_TOPIC_EXCEPTION if invalid else Error.UNKNOWN_TOPIC_OR_PARTITION
            response.topics.append(_described(name, error))
            continue
        first = cursor.partition_index if name == cursor.topic_name else 0
        page = range(first, len(topic.partitions))[:room]
        room -= len(page)
        described = _described(name, Error.NONE)
        described.topic_id = topic.id
        for index in page:
            view = DescribeTopicPartitionsResponsePartition
            partition = view_partition(view, index, topic.partitions[index], image, caller.listener)
            partition.eligible_leader_replicas = list(topic.partitions[index].elr)
            partition.last_known_elr = list(topic.partitions[index].last_known_elr)
            described.partitions.append(partition)
        response.topics.append(described)
        if page and page.stop < len(topic.partitions):
            response.next_cursor = Cursor(topic_name=name, partition_index=page.stop)
            break
    for each in response.topics:
        each.topic_authorized_operations = caller.authorized_operations(
            Resource.TOPIC, each.name or "", asked=True
        )
    response.topics += (
        DescribeTopicPartitionsResponseTopic(
            error_code=DESCRIBE_TOPIC.denial, name=name, topic_id=ZERO_UUID, partitions=[]
        )
        for name in denied
    )
    return response


def _described(name: str, error: Error) -> DescribeTopicPartitionsResponseTopic:
    return DescribeTopicPartitionsResponseTopic(
        error_code=error,
        name=name,
        topic_id=ZERO_UUID,
        is_internal=name in INTERNAL_TOPICS,
        partitions=[],
    )
