"""OffsetForLeaderEpoch: where an epoch ended, so a consumer can tell if it read a lost tail."""

from ...protocol.errors import ApiError
from ...protocol.messages.offset_for_leader_epoch import (
    EpochEndOffset,
    OffsetForLeaderEpochRequest,
    OffsetForLeaderEpochResponse,
    OffsetForLeaderPartition,
    OffsetForLeaderTopicResult,
)
from ...replication.replicas import Replicas
from ..handler import Caller, handles
from ..rights import CLUSTER_ACTION, DESCRIBE_TOPIC


@handles(
    OffsetForLeaderEpochRequest,
    needs=None,
    checks=[DESCRIBE_TOPIC, CLUSTER_ACTION.noting("instead")],
)
async def offset_for_leader_epoch(
    request: OffsetForLeaderEpochRequest, caller: Caller, replicas: Replicas
) -> OffsetForLeaderEpochResponse:
    return OffsetForLeaderEpochResponse(
        topics=[
            OffsetForLeaderTopicResult(
                topic=topic.topic,
                partitions=[
                    _end_of(caller, topic.topic, asked, replicas) for asked in topic.partitions
                ],
            )
            for topic in request.topics
        ]
    )


def _end_of(
    caller: Caller, topic: str, asked: OffsetForLeaderPartition, replicas: Replicas
) -> EpochEndOffset:
    try:
        if not caller.holds(CLUSTER_ACTION):
            caller.check(DESCRIBE_TOPIC, topic)
        log = replicas.leader(topic, asked.partition, asked.current_leader_epoch).log
    except ApiError as error:
        return EpochEndOffset(partition=asked.partition, error_code=error.code)
    epoch, end_offset = log.epochs.end_of(asked.leader_epoch, log.end_offset)
    return EpochEndOffset(partition=asked.partition, leader_epoch=epoch, end_offset=end_offset)
