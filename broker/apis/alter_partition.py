"""AlterPartition: a leader proposes a new ISR."""

from ...kraft.controller import isr_changes
from ...kraft.controller.controller import Controller
from ...protocol.messages.alter_partition import AlterPartitionRequest, AlterPartitionResponse
from ..handler import Caller, handles
from ..rights import CLUSTER_ACTION


@handles(AlterPartitionRequest, needs=CLUSTER_ACTION)
async def alter_partition(
    request: AlterPartitionRequest, caller: Caller, controller: Controller
) -> AlterPartitionResponse:
    return await controller.decide(
        lambda at: isr_changes.alter_partition(at.image, request, at.settings)
    )
