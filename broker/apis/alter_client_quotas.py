"""AlterClientQuotas: any broker takes it, and the controller decides it."""

from ...kraft.controller.controller import Controller
from ...kraft.controller.quotas import alter_quotas
from ...protocol.errors import ApiError
from ...protocol.messages.alter_client_quotas import (
    AlterClientQuotasRequest,
    AlterClientQuotasResponse,
    AlteredEntry,
)
from ..forwarding import Forwarder
from ..handler import Caller, handles
from ..rights import ALTER_CLUSTER_CONFIGS


def _refused(request: AlterClientQuotasRequest, error: ApiError) -> AlterClientQuotasResponse:
    entries = [
        AlteredEntry(error_code=error.code, error_message=error.message, entity=each.entity)
        for each in request.entries
    ]
    return AlterClientQuotasResponse(entries=entries)


@handles(AlterClientQuotasRequest, needs=ALTER_CLUSTER_CONFIGS, refusal=_refused)
async def alter_client_quotas(
    request: AlterClientQuotasRequest, caller: Caller, forwarder: Forwarder
) -> AlterClientQuotasResponse:
    return await forwarder.forward(request, caller)


@handles(AlterClientQuotasRequest, needs=ALTER_CLUSTER_CONFIGS, refusal=_refused)
async def alter_client_quotas_on_controller(
    request: AlterClientQuotasRequest, caller: Caller, controller: Controller
) -> AlterClientQuotasResponse:
    return await controller.decide(lambda at: alter_quotas(at.image.quotas, request))
