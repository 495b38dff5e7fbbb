"""AddOffsetsToTxn: add the partition of the offsets topic that holds a group."""

from ...groups.coordinator import GroupCoordinator
from ...protocol.errors import ApiError, Error, fenced_as_of
from ...protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest, AddOffsetsToTxnResponse
from ...protocol.topics import GROUP_METADATA_TOPIC, TopicPartition
from ...runtime.state_machine import Producer
from ...transactions.coordinator import TransactionCoordinator
from ..forwarding import Forwarder
from ..handler import Caller, handles
from ..rights import READ_GROUP, WRITE_TRANSACTION


@handles(AddOffsetsToTxnRequest, needs=[WRITE_TRANSACTION, READ_GROUP])
async def add_offsets_to_txn(
    request: AddOffsetsToTxnRequest,
    caller: Caller,
    transactions: TransactionCoordinator,
    groups: GroupCoordinator,
    forwarder: Forwarder,
) -> AddOffsetsToTxnResponse:
    if groups.partition_for(request.group_id) is None:
        await forwarder.auto_create([GROUP_METADATA_TOPIC])
    if (index := groups.partition_for(request.group_id)) is None:
        return AddOffsetsToTxnResponse(error_code=Error.COORDINATOR_NOT_AVAILABLE)
    sender = Producer(request.producer_id, request.producer_epoch)
    partition = TopicPartition(GROUP_METADATA_TOPIC, index)
    try:
        await transactions.add_partitions(request.transactional_id, sender, [partition])
    except ApiError as refusal:
        error = fenced_as_of(refusal.code, knows_fenced=caller.version >= 2)
        return AddOffsetsToTxnResponse(error_code=error)
    return AddOffsetsToTxnResponse()
