"""AlterConfigs: replace all of a resource's dynamic settings."""

from functools import partial

from ...kraft.controller import configs
from ...kraft.controller.controller import Controller
from ...protocol.acls import Operation
from ...protocol.messages.alter_configs import AlterConfigsRequest, AlterConfigsResponse
from ...protocol.settings.resources import AlterOperation, ConfigResource
from ..forwarding import Forwarder
from ..handler import Caller, handles
from .config_rights import check_config_right, config_rights

_CHECKS = config_rights(Operation.ALTER_CONFIGS)


@handles(AlterConfigsRequest, needs=None, checks=_CHECKS)
async def alter_configs(
    request: AlterConfigsRequest, caller: Caller, forwarder: Forwarder
) -> AlterConfigsResponse:
    return await forwarder.forward(request, caller)


@handles(AlterConfigsRequest, needs=None, checks=_CHECKS)
async def alter_configs_on_controller(
    request: AlterConfigsRequest, caller: Caller, controller: Controller
) -> AlterConfigsResponse:
    changes = [
        (
            ConfigResource(resource.resource_type, resource.resource_name),
            [configs.Edit(each.name, AlterOperation.SET, each.value) for each in resource.configs],
        )
        for resource in request.resources
    ]
    authorize = partial(check_config_right, caller, Operation.ALTER_CONFIGS)
    results = await controller.decide(
        lambda at: configs.alter_configs(
            at.image,
            at.settings,
            changes,
            authorize,
            replace=True,
            validate_only=request.validate_only,
        )
    )
    return AlterConfigsResponse(responses=results)
