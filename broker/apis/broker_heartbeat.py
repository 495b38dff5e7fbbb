"""BrokerHeartbeat: a broker keeps its session, and is unfenced or let go."""

from ...kraft.controller import brokers
from ...kraft.controller.controller import Controller
from ...protocol.messages.broker_heartbeat import BrokerHeartbeatRequest, BrokerHeartbeatResponse
from ..handler import Caller, handles
from ..rights import CLUSTER_ACTION


@handles(BrokerHeartbeatRequest, needs=CLUSTER_ACTION)
async def broker_heartbeat(
    request: BrokerHeartbeatRequest, caller: Caller, controller: Controller
) -> BrokerHeartbeatResponse:
    response = await controller.decide(lambda at: brokers.heartbeat(at, request))
    controller.watch(request.broker_id, caller)
    return response
