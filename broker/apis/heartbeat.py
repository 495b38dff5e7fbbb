"""Heartbeat: keep a classic member's session alive. Version 3 adds static members."""

from ...groups.classic_group import MemberRef
from ...groups.coordinator import GroupCoordinator
from ...protocol.errors import ApiError, Error
from ...protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse
from ..handler import Caller, handles
from ..rights import READ_GROUP


@handles(HeartbeatRequest, needs=READ_GROUP)
async def heartbeat(
    request: HeartbeatRequest, caller: Caller, groups: GroupCoordinator
) -> HeartbeatResponse:
    ref = MemberRef(request.member_id, request.group_instance_id, request.generation_id)
    try:
        error = groups.heartbeat(request.group_id, ref)
    except ApiError as refusal:
        error = refusal.code
    if error == Error.COORDINATOR_LOAD_IN_PROGRESS:
        # No session runs until the load ends, so the member can carry on as it is.
        error = Error.NONE
    return HeartbeatResponse(error_code=error)
