"""DescribeTransactions: the state of some transactional ids."""

from ...protocol.errors import ApiError
from ...protocol.messages.describe_transactions import (
    DescribedTransaction,
    DescribeTransactionsRequest,
    DescribeTransactionsResponse,
    TransactionTopic,
)
from ...protocol.topics import indexes_by_topic
from ...transactions.coordinator import TransactionCoordinator
from ..handler import Caller, handles
from ..rights import DESCRIBE_TOPIC, DESCRIBE_TRANSACTION


@handles(
    DescribeTransactionsRequest,
    needs=None,
    checks=[DESCRIBE_TRANSACTION, DESCRIBE_TOPIC.noting("to see it in the transaction")],
)
async def describe_transactions(
    request: DescribeTransactionsRequest, caller: Caller, transactions: TransactionCoordinator
) -> DescribeTransactionsResponse:
    names = dict.fromkeys(request.transactional_ids)
    return DescribeTransactionsResponse(
        transaction_states=[await _describe(caller, transactions, name) for name in names]
    )


async def _describe(
    caller: Caller, transactions: TransactionCoordinator, name: str
) -> DescribedTransaction:
    try:
        caller.check(DESCRIBE_TRANSACTION, name)
        found = await transactions.describe(name)
    except ApiError as refusal:
        return DescribedTransaction(transactional_id=name, error_code=refusal.code)
    return DescribedTransaction(
        transactional_id=name,
        transaction_state=found.state.title,
        transaction_timeout_ms=found.timeout_ms,
        transaction_start_time_ms=found.started_ms,
        producer_id=found.producer.id,
        producer_epoch=found.producer.epoch,
        topics=[
            TransactionTopic(topic=topic, partitions=indexes)
            for topic, indexes in indexes_by_topic(found.partitions).items()
            if caller.holds(DESCRIBE_TOPIC, topic)
        ],
    )
