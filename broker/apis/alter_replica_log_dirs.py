"""AlterReplicaLogDirs: start to move replicas. DescribeLogDirs shows how far they are."""

from ...protocol.errors import ApiError
from ...protocol.messages.alter_replica_log_dirs import (
    AlterReplicaLogDirsRequest,
    AlterReplicaLogDirsResponse,
    MovedPartition,
    MovedTopic,
)
from ...protocol.topics import TopicPartition
from ...replication.moves import Moves
from ...runtime.waiting import let_others_run
from ..handler import Caller, handles
from ..rights import ALTER_CLUSTER

_PARTITIONS_PER_SLICE = 500


def _refusal(request: AlterReplicaLogDirsRequest, error: ApiError) -> AlterReplicaLogDirsResponse:
    results = [
        MovedTopic(
            topic_name=topic.name,
            partitions=[
                MovedPartition(partition_index=at, error_code=error.code) for at in topic.partitions
            ],
        )
        for destination in request.dirs
        for topic in destination.topics
    ]
    return AlterReplicaLogDirsResponse(results=results)


@handles(AlterReplicaLogDirsRequest, needs=ALTER_CLUSTER, refusal=_refusal)
async def alter_replica_log_dirs(
    request: AlterReplicaLogDirsRequest, caller: Caller, moves: Moves
) -> AlterReplicaLogDirsResponse:
    wanted = {
        TopicPartition(topic.name, index): destination.path
        for destination in request.dirs
        for topic in destination.topics
        for index in topic.partitions
    }
    topics: dict[str, list[MovedPartition]] = {}
    for count, (partition, path) in enumerate(wanted.items(), 1):
        if count % _PARTITIONS_PER_SLICE == 0:
            await let_others_run()
        result = MovedPartition(partition_index=partition.partition)
        topics.setdefault(partition.topic, []).append(result)
        try:
            moves.ask(partition, path)
        except ApiError as error:
            result.error_code = error.code
    return AlterReplicaLogDirsResponse(
        results=[MovedTopic(topic_name=name, partitions=each) for name, each in topics.items()]
    )
