"""DescribeAcls: the ACLs that this node knows of and a filter matches, by resource."""

from ...kraft.controller.acls import UNKNOWN_FILTER
from ...protocol.acls import AclFilter
from ...protocol.errors import ApiError, Error
from ...protocol.messages.delete_acls import DeleteAclsFilter
from ...protocol.messages.describe_acls import (
    AclDescription,
    DescribeAclsRequest,
    DescribeAclsResource,
    DescribeAclsResponse,
)
from ..authorizer import NO_AUTHORIZER
from ..handler import Caller, handles, refusal_on_top
from ..rights import DESCRIBE_CLUSTER


@handles(DescribeAclsRequest, needs=DESCRIBE_CLUSTER)
async def describe_acls(request: DescribeAclsRequest, caller: Caller) -> DescribeAclsResponse:
    if caller.authorizer is None:
        return refusal_on_top(request, NO_AUTHORIZER)
    if not (wanted := filter_of(request)).is_valid:
        return refusal_on_top(request, ApiError(Error.INVALID_REQUEST, UNKNOWN_FILTER))
    found: dict[tuple[int, str, int], list[AclDescription]] = {}
    for acl in filter(wanted.matches, caller.authorizer.acls.candidates(wanted)):
        found.setdefault((acl.resource, acl.name, acl.pattern), []).append(
            AclDescription(
                principal=acl.principal,
                host=acl.host,
                operation=acl.operation,
                permission_type=acl.permission,
            )
        )
    resources = [
        DescribeAclsResource(
            resource_type=kind, resource_name=name, pattern_type=pattern, acls=acls
        )
        for (kind, name, pattern), acls in found.items()
    ]
    return DescribeAclsResponse(error_message="", resources=resources)


def filter_of(asked: DescribeAclsRequest | DeleteAclsFilter) -> AclFilter:
    return AclFilter(
        asked.resource_type_filter,
        asked.resource_name_filter,
        asked.pattern_type_filter,
        asked.principal_filter,
        asked.host_filter,
        asked.operation,
        asked.permission_type,
    )
