"""LeaveGroup: leave without waiting for the session to run out.

From version 3 one request may remove several members, static ones by instance id alone.
"""

from ...groups.coordinator import GroupCoordinator
from ...protocol.errors import ApiError
from ...protocol.messages.leave_group import (
    LeaveGroupRequest,
    LeaveGroupResponse,
    MemberIdentity,
    MemberResponse,
)
from ..handler import Caller, handles
from ..rights import READ_GROUP


@handles(LeaveGroupRequest, needs=READ_GROUP)
async def leave_group(
    request: LeaveGroupRequest, caller: Caller, groups: GroupCoordinator
) -> LeaveGroupResponse:
    batched = caller.version >= 3
    leavers = request.members if batched else [MemberIdentity(member_id=request.member_id)]
    try:
        errors = await groups.leave(request.group_id, leavers)
    except ApiError as refusal:
        return LeaveGroupResponse(error_code=refusal.code)
    if not batched:
        return LeaveGroupResponse(error_code=errors[0])
    return LeaveGroupResponse(
        members=[
            MemberResponse(
                member_id=leaver.member_id,
                group_instance_id=leaver.group_instance_id,
                error_code=error,
            )
            for leaver, error in zip(leavers, errors, strict=True)
        ]
    )
