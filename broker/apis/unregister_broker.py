"""UnregisterBroker: any broker takes it, and the controller decides it."""

from ...kraft.controller import brokers
from ...kraft.controller.controller import Controller
from ...protocol.messages.unregister_broker import UnregisterBrokerRequest, UnregisterBrokerResponse
from ..forwarding import Forwarder
from ..handler import Caller, handles
from ..rights import ALTER_CLUSTER


@handles(UnregisterBrokerRequest, needs=ALTER_CLUSTER)
async def unregister_broker(
    request: UnregisterBrokerRequest, caller: Caller, forwarder: Forwarder
) -> UnregisterBrokerResponse:
    return await forwarder.forward(request, caller)


@handles(UnregisterBrokerRequest, needs=ALTER_CLUSTER)
async def unregister_broker_on_controller(
    request: UnregisterBrokerRequest, caller: Caller, controller: Controller
) -> UnregisterBrokerResponse:
    return await controller.decide(lambda at: brokers.unregister(at, request.broker_id))
