"""UpdateFeatures: any broker takes it, and the controller decides it."""

from ...kraft.controller import features
from ...kraft.controller.controller import Controller
from ...protocol.messages.update_features import UpdateFeaturesRequest, UpdateFeaturesResponse
from ..forwarding import Forwarder
from ..handler import Caller, handles
from ..rights import ALTER_CLUSTER


@handles(UpdateFeaturesRequest, needs=ALTER_CLUSTER)
async def update_features(
    request: UpdateFeaturesRequest, caller: Caller, forwarder: Forwarder
) -> UpdateFeaturesResponse:
    return await forwarder.forward(request, caller)


@handles(UpdateFeaturesRequest, needs=ALTER_CLUSTER)
async def update_features_on_controller(
    request: UpdateFeaturesRequest, caller: Caller, controller: Controller
) -> UpdateFeaturesResponse:
    return await controller.decide(
        lambda at: features.update_features(at.image, request, at.voters)
    )
