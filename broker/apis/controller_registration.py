"""ControllerRegistration: a starting voter says what it supports."""

from ...kraft.controller import features
from ...kraft.controller.controller import Controller
from ...protocol.messages.controller_registration import (
    ControllerRegistrationRequest,
    ControllerRegistrationResponse,
)
from ..handler import Caller, handles
from ..rights import CLUSTER_ACTION


@handles(ControllerRegistrationRequest, needs=CLUSTER_ACTION)
async def controller_registration(
    request: ControllerRegistrationRequest, caller: Caller, controller: Controller
) -> ControllerRegistrationResponse:
    return await controller.decide(lambda at: features.register_controller(request, at.voters))
