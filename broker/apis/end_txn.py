"""EndTxn: decide a transaction. Version 5 raises the producer's epoch, and tells it the new one."""

from ...protocol.errors import ApiError, fenced_as_of
from ...protocol.messages.end_txn import EndTxnRequest, EndTxnResponse
from ...runtime.state_machine import Producer
from ...transactions.coordinator import TransactionCoordinator
from ..handler import Caller, handles
from ..rights import WRITE_TRANSACTION


@handles(EndTxnRequest, needs=WRITE_TRANSACTION)
async def end_txn(
    request: EndTxnRequest, caller: Caller, transactions: TransactionCoordinator
) -> EndTxnResponse:
    try:
        producer = await transactions.end(
            request.transactional_id,
            Producer(request.producer_id, request.producer_epoch),
            commits=request.committed,
            raises_epoch=caller.version >= 5,
        )
    except ApiError as refusal:
        return EndTxnResponse(
            error_code=fenced_as_of(refusal.code, knows_fenced=caller.version >= 2)
        )
    return EndTxnResponse(producer_id=producer.id, producer_epoch=producer.epoch)
