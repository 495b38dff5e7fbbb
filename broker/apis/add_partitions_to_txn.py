"""AddPartitionsToTxn: note where a transaction's markers must go.

Producers send versions 0 to 3. From version 4 it is a partition's leader that asks, for them.
"""

from collections.abc import Container, Mapping

from ...kraft.metadata.image import MetadataImage
from ...protocol.errors import ApiError, Error, fenced_as_of
from ...protocol.messages.add_partitions_to_txn import (
    Addition,
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse,
    PartitionResult,
    TopicResult,
    TransactionResult,
)
from ...protocol.topics import INTERNAL_TOPICS, TopicPartition, indexes_by_topic
from ...runtime.state_machine import Producer
from ...transactions.coordinator import TransactionCoordinator
from ..handler import Caller, handles
from ..rights import CLUSTER_ACTION, WRITE_TOPIC, WRITE_TRANSACTION


@handles(
    AddPartitionsToTxnRequest,
    needs=None,
    checks=[WRITE_TRANSACTION, WRITE_TOPIC, CLUSTER_ACTION.noting("instead, from version 4")],
)
async def add_partitions_to_txn(
    request: AddPartitionsToTxnRequest,
    caller: Caller,
    transactions: TransactionCoordinator,
    image: MetadataImage,
) -> AddPartitionsToTxnResponse:
    if caller.version < 4:
        addition = Addition(
            transactional_id=request.v3_and_below_transactional_id,
            producer_id=request.v3_and_below_producer_id,
            producer_epoch=request.v3_and_below_producer_epoch,
            topics=request.v3_and_below_topics,
        )
        if caller.may(WRITE_TRANSACTION, addition.transactional_id):
            _, denied = caller.split(WRITE_TOPIC, (each.name for each in addition.topics))
            errors = await _add(addition, transactions, image, {*denied, *INTERNAL_TOPICS})
        else:
            errors = dict.fromkeys(_partitions(addition), WRITE_TRANSACTION.denial)
        return AddPartitionsToTxnResponse(results_by_topic_v3_and_below=_results(errors, caller))
    caller.check(CLUSTER_ACTION)  # The leader that asks has checked the producer's rights.
    results = [
        TransactionResult(
            transactional_id=each.transactional_id,
            topic_results=_results(await _add(each, transactions, image), caller),
        )
        for each in request.transactions
    ]
    return AddPartitionsToTxnResponse(results_by_transaction=results)


async def _add(
    asked: Addition,
    transactions: TransactionCoordinator,
    image: MetadataImage,
    forbidden: Container[str] = (),
) -> dict[TopicPartition, int]:
    partitions = _partitions(asked)
    bad = {at: Error.UNKNOWN_TOPIC_OR_PARTITION for at in partitions if not image.partition(*at)}
    bad |= {at: Error.TOPIC_AUTHORIZATION_FAILED for at in partitions if at.topic in forbidden}
    if bad:  # All or none.
        return {at: bad.get(at, Error.OPERATION_NOT_ATTEMPTED) for at in partitions}
    name, sender = asked.transactional_id, Producer(asked.producer_id, asked.producer_epoch)
    try:
        if not asked.verify_only:
            await transactions.add_partitions(name, sender, partitions)
            return dict.fromkeys(partitions, Error.NONE)
        added = await transactions.partitions_of(name, sender)
    except ApiError as refusal:
        return dict.fromkeys(partitions, refusal.code)
    return {at: Error.NONE if at in added else Error.TRANSACTION_ABORTABLE for at in partitions}


def _partitions(asked: Addition) -> list[TopicPartition]:
    return [TopicPartition(t.name, index) for t in asked.topics for index in t.partitions]


def _results(errors: Mapping[TopicPartition, int], caller: Caller) -> list[TopicResult]:
    def result(at: TopicPartition) -> PartitionResult:
        error = fenced_as_of(errors[at], knows_fenced=caller.version >= 2)
        return PartitionResult(partition_index=at.partition, partition_error_code=error)

    return [
        TopicResult(
            name=name, results_by_partition=[result(TopicPartition(name, at)) for at in indexes]
        )
        for name, indexes in indexes_by_topic(errors).items()
    ]
