"""ListTransactions. Version 1 filters by age, and 2 by a pattern for the id."""

from ...protocol.messages.list_transactions import (
    ListedTransaction,
    ListTransactionsRequest,
    ListTransactionsResponse,
)
from ...protocol.patterns import matching
from ...runtime.environment import Runtime
from ...runtime.waiting import let_others_run
from ...transactions.coordinator import TransactionCoordinator
from ...transactions.transaction import State
from ..handler import Caller, handles
from ..rights import DESCRIBE_TRANSACTION

# Kafka has two more, in which it never lists one either.
_STATES = {*(state.title for state in State), "Dead", "PrepareEpochFence"}


@handles(ListTransactionsRequest, needs=None, checks=[DESCRIBE_TRANSACTION.noting("to see it")])
async def list_transactions(
    request: ListTransactionsRequest,
    caller: Caller,
    transactions: TransactionCoordinator,
    runtime: Runtime,
) -> ListTransactionsResponse:
    states, producer_ids = set(request.state_filters), set(request.producer_id_filters)
    now_ms = runtime.clock.wall_ms()
    found = [
        each
        for each in await transactions.list_transactions()
        if caller.holds(DESCRIBE_TRANSACTION, each.id)
        and (not states or each.state.title in states)
        and (not producer_ids or each.producer.id in producer_ids)
        and (request.duration_filter < 0 or now_ms - each.started_ms > request.duration_filter)
    ]
    if pattern := request.transactional_id_pattern:
        names = await _matching(pattern, [each.id for each in found])
        found = [each for each in found if each.id in names]
    return ListTransactionsResponse(
        unknown_state_filters=sorted(states - _STATES),
        transaction_states=[
            ListedTransaction(
                transactional_id=each.id,
                producer_id=each.producer.id,
                transaction_state=each.state.title,
            )
            for each in found
        ],
    )


async def _matching(pattern: str, names: list[str]) -> frozenset[str]:
    slices = matching(pattern, names)
    while True:
        try:
            next(slices)
        except StopIteration as done:
            return done.value
        await let_others_run()
