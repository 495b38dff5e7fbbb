"""DescribeProducers: what a replica remembers of its producers, to find a hung transaction by."""

from ...protocol.errors import ApiError, Error
from ...protocol.messages.describe_producers import (
    ActiveProducer,
    DescribeProducersRequest,
    DescribeProducersResponse,
    PartitionProducers,
    TopicProducers,
)
from ...protocol.topics import topic_name_problem
from ...replication.replicas import Replicas
from ..handler import Caller, handles
from ..rights import READ_TOPIC


@handles(DescribeProducersRequest, needs=None, checks=[READ_TOPIC])
async def describe_producers(
    request: DescribeProducersRequest, caller: Caller, replicas: Replicas
) -> DescribeProducersResponse:
    asked: dict[str, dict[int, None]] = {}  # Each answer can be large, so none is repeated.
    for topic in request.topics:
        asked.setdefault(topic.name, {}).update(dict.fromkeys(topic.partition_indexes))
    topics = [
        TopicProducers(
            name=name, partitions=[_describe(caller, replicas, name, at) for at in indexes]
        )
        for name, indexes in asked.items()
    ]
    return DescribeProducersResponse(topics=topics)


def _describe(caller: Caller, replicas: Replicas, topic: str, index: int) -> PartitionProducers:
    try:
        if problem := topic_name_problem(topic):
            raise ApiError(Error.INVALID_TOPIC_EXCEPTION, problem)
        caller.check(READ_TOPIC, topic)
        if (log := replicas.replica(topic, index).log) is None:
            raise ApiError(Error.NOT_LEADER_OR_FOLLOWER)
    except ApiError as error:
        return PartitionProducers(
            partition_index=index,
            error_code=error.code,
            error_message=error.message,
            active_producers=[],
        )
    active = [
        ActiveProducer(
            producer_id=producer_id,
            producer_epoch=state.epoch,
            last_sequence=state.last_batch.last_sequence,
            last_timestamp=state.timestamp,
            coordinator_epoch=state.coordinator_epoch,
            current_txn_start_offset=log.producers.transaction_start(producer_id),
        )
        for producer_id, state in log.producers
    ]
    return PartitionProducers(partition_index=index, active_producers=active)
