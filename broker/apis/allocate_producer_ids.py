"""AllocateProducerIds: a broker gets a block of ids that no other has."""

from ...kraft.controller import brokers
from ...kraft.controller.controller import Controller
from ...protocol.messages.allocate_producer_ids import (
    AllocateProducerIdsRequest,
    AllocateProducerIdsResponse,
)
from ..handler import Caller, handles
from ..rights import CLUSTER_ACTION


@handles(AllocateProducerIdsRequest, needs=CLUSTER_ACTION)
async def allocate_producer_ids(
    request: AllocateProducerIdsRequest, caller: Caller, controller: Controller
) -> AllocateProducerIdsResponse:
    return await controller.decide(lambda at: brokers.allocate_producer_ids(at.image, request))
