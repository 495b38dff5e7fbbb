"""IncrementalAlterConfigs: set, delete, append to or subtract from single settings."""

from functools import partial

from ...kraft.controller import configs
from ...kraft.controller.controller import Controller
from ...protocol.acls import Operation
from ...protocol.messages.incremental_alter_configs import (
    IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
)
from ...protocol.settings.resources import ConfigResource
from ..forwarding import Forwarder
from ..handler import Caller, handles
from .config_rights import check_config_right, config_rights

_CHECKS = config_rights(Operation.ALTER_CONFIGS)


@handles(IncrementalAlterConfigsRequest, needs=None, checks=_CHECKS)
async def incremental_alter_configs(
    request: IncrementalAlterConfigsRequest, caller: Caller, forwarder: Forwarder
) -> IncrementalAlterConfigsResponse:
    return await forwarder.forward(request, caller)


@handles(IncrementalAlterConfigsRequest, needs=None, checks=_CHECKS)
async def incremental_alter_configs_on_controller(
    request: IncrementalAlterConfigsRequest, caller: Caller, controller: Controller
) -> IncrementalAlterConfigsResponse:
    changes = [
        (
            ConfigResource(resource.resource_type, resource.resource_name),
            [
                configs.Edit(each.name, each.config_operation, each.value)
                for each in resource.configs
            ],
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
            replace=False,
            validate_only=request.validate_only,
        )
    )
    return IncrementalAlterConfigsResponse(responses=results)
