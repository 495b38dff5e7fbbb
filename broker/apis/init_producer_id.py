"""InitProducerId: a new id for an idempotent producer, or a new epoch for a transactional one."""

from ...protocol.errors import ApiError, Error, fenced_as_of
from ...protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse
from ...runtime.state_machine import Producer
from ...transactions.coordinator import TransactionCoordinator
from ..complaints import Complaints
from ..handler import Caller, handles
from ..producer_ids import ProducerIds
from ..rights import IDEMPOTENT_WRITE, WRITE_TOPIC, WRITE_TRANSACTION


@handles(
    InitProducerIdRequest,
    needs=None,
    checks=[
        WRITE_TRANSACTION,
        WRITE_TOPIC.noting("for any one, if it names no transaction"),
        IDEMPOTENT_WRITE.noting("instead of that"),
    ],
)
async def init_producer_id(
    request: InitProducerIdRequest,
    caller: Caller,
    producer_ids: ProducerIds,
    transactions: TransactionCoordinator,
    complaints: Complaints,
) -> InitProducerIdResponse:
    name, sender = request.transactional_id, Producer(request.producer_id, request.producer_epoch)
    try:
        if name is not None:
            caller.check(WRITE_TRANSACTION, name)
        elif not caller.holds(WRITE_TOPIC, None):
            caller.check(IDEMPOTENT_WRITE)
        if (sender.id == -1) != (sender.epoch == -1):
            raise ApiError(Error.INVALID_REQUEST)
        if name is None:
            producer = Producer(await producer_ids.take(), 0)
        else:
            timeout_ms = request.transaction_timeout_ms
            known = None if sender.id == -1 else sender
            producer = await transactions.init_producer(name, timeout_ms, known)
    except ApiError as refusal:
        complaints.note(caller, refusal)
        error = fenced_as_of(refusal.code, knows_fenced=caller.version >= 4)
        return InitProducerIdResponse(error_code=error, producer_epoch=-1)
    return InitProducerIdResponse(producer_id=producer.id, producer_epoch=producer.epoch)
