"""BrokerRegistration: a starting broker gets its epoch."""

from ...kraft.controller import brokers
from ...kraft.controller.controller import Controller
from ...protocol.messages.broker_registration import (
    BrokerRegistrationRequest,
    BrokerRegistrationResponse,
)
from ..handler import Caller, handles
from ..rights import CLUSTER_ACTION


@handles(BrokerRegistrationRequest, needs=CLUSTER_ACTION)
async def broker_registration(
    request: BrokerRegistrationRequest, caller: Caller, controller: Controller
) -> BrokerRegistrationResponse:
    return await controller.decide(lambda at: brokers.register(at, request))
