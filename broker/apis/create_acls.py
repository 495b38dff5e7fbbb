"""CreateAcls: any broker takes it, and the controller decides it."""

from ...kraft.controller import acls
from ...kraft.controller.controller import Controller
from ...protocol.acls import Acl
from ...protocol.errors import ApiError
from ...protocol.messages.create_acls import (
    AclCreationResult,
    CreateAclsRequest,
    CreateAclsResponse,
)
from ..authorizer import NO_AUTHORIZER
from ..forwarding import Forwarder
from ..handler import Caller, handles
from ..rights import ALTER_CLUSTER


def _refusal(request: CreateAclsRequest, error: ApiError) -> CreateAclsResponse:
    return CreateAclsResponse(results=[_result(error)] * len(request.creations))


@handles(CreateAclsRequest, needs=ALTER_CLUSTER, refusal=_refusal)
async def create_acls(
    request: CreateAclsRequest, caller: Caller, forwarder: Forwarder
) -> CreateAclsResponse:
    if caller.authorizer is None:
        return _refusal(request, NO_AUTHORIZER)
    return await forwarder.forward(request, caller)


@handles(CreateAclsRequest, needs=ALTER_CLUSTER, refusal=_refusal)
async def create_acls_on_controller(
    request: CreateAclsRequest, caller: Caller, controller: Controller
) -> CreateAclsResponse:
    if caller.authorizer is None:
        return _refusal(request, NO_AUTHORIZER)
    wanted = [
        Acl(
            each.resource_type,
            each.resource_name,
            each.resource_pattern_type,
            each.principal,
            each.host,
            each.operation,
            each.permission_type,
        )
        for each in request.creations
    ]
    errors = await controller.decide(lambda at: acls.create_acls(at, wanted))
    await controller.applied()
    return CreateAclsResponse(results=[_result(each) for each in errors])


def _result(error: ApiError | None) -> AclCreationResult:
    if error is None:
        return AclCreationResult(error_message="")
    return AclCreationResult(error_code=error.code, error_message=error.message)
