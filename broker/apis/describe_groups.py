"""DescribeGroups: the state and members of classic groups.

A group that does not exist is Dead, and only from version 6 is that also an error.
"""

from ...groups.coordinator import GroupCoordinator
from ...protocol.acls import Resource
from ...protocol.errors import ApiError, Error
from ...protocol.messages.describe_groups import (
    DescribedGroup,
    DescribeGroupsRequest,
    DescribeGroupsResponse,
)
from ..handler import Caller, handles
from ..rights import DESCRIBE_GROUP


@handles(DescribeGroupsRequest, needs=None, checks=[DESCRIBE_GROUP])
async def describe_groups(
    request: DescribeGroupsRequest, caller: Caller, groups: GroupCoordinator
) -> DescribeGroupsResponse:
    allowed, denied = caller.split(DESCRIBE_GROUP, request.groups)
    described = [_refused(each, ApiError(DESCRIBE_GROUP.denial), caller) for each in denied]
    for group_id, result in (await groups.describe(allowed)).items():
        group = _refused(group_id, result, caller) if isinstance(result, ApiError) else result
        if not group.error_code:
            group.authorized_operations = caller.authorized_operations(
                Resource.GROUP, group_id, asked=request.include_authorized_operations
            )
        described.append(group)
    return DescribeGroupsResponse(groups=described)


def _refused(group_id: str, refusal: ApiError, caller: Caller) -> DescribedGroup:
    is_dead = refusal.code == Error.GROUP_ID_NOT_FOUND
    return DescribedGroup(
        error_code=Error.NONE if is_dead and caller.version < 6 else refusal.code,
        error_message=refusal.message,
        group_id=group_id,
        group_state="Dead" if is_dead else "",
        protocol_type="",
        protocol_data="",
        members=[],
    )
