"""DeleteAcls: any broker takes it, and the controller decides it."""

from ...kraft.controller import acls
from ...kraft.controller.controller import Controller
from ...protocol.acls import Acl
from ...protocol.errors import ApiError
from ...protocol.messages.delete_acls import (
    DeleteAclsFilterResult,
    DeleteAclsMatchingAcl,
    DeleteAclsRequest,
    DeleteAclsResponse,
)
from ..authorizer import NO_AUTHORIZER
from ..forwarding import Forwarder
from ..handler import Caller, handles
from ..rights import ALTER_CLUSTER
from .describe_acls import filter_of


def _refusal(request: DeleteAclsRequest, error: ApiError) -> DeleteAclsResponse:
    return DeleteAclsResponse(filter_results=[_result(error)] * len(request.filters))


@handles(DeleteAclsRequest, needs=ALTER_CLUSTER, refusal=_refusal)
async def delete_acls(
    request: DeleteAclsRequest, caller: Caller, forwarder: Forwarder
) -> DeleteAclsResponse:
    if caller.authorizer is None:
        return _refusal(request, NO_AUTHORIZER)
    return await forwarder.forward(request, caller)


@handles(DeleteAclsRequest, needs=ALTER_CLUSTER, refusal=_refusal)
async def delete_acls_on_controller(
    request: DeleteAclsRequest, caller: Caller, controller: Controller
) -> DeleteAclsResponse:
    if caller.authorizer is None:
        return _refusal(request, NO_AUTHORIZER)
    filters = [filter_of(each) for each in request.filters]
    results = await controller.decide(lambda at: acls.delete_acls(at.image.acls, filters))
    await controller.applied()
    return DeleteAclsResponse(filter_results=[_result(each) for each in results])


def _result(deleted: list[Acl] | ApiError) -> DeleteAclsFilterResult:
    if isinstance(deleted, ApiError):
        return DeleteAclsFilterResult(
            error_code=deleted.code, error_message=deleted.message, matching_acls=[]
        )
    matching = [
        DeleteAclsMatchingAcl(
            error_message=None,
            resource_type=acl.resource,
            resource_name=acl.name,
            pattern_type=acl.pattern,
            principal=acl.principal,
            host=acl.host,
            operation=acl.operation,
            permission_type=acl.permission,
        )
        for acl in deleted
    ]
    return DeleteAclsFilterResult(error_message=None, matching_acls=matching)
