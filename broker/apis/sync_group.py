"""SyncGroup: the leader brings the assignment, and each member waits for its share.

Version 3 adds static members. From 5 both sides name the protocol, as a check.
"""

from ...groups.coordinator import GroupCoordinator
from ...protocol.errors import ApiError, Error
from ...protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from ..handler import Caller, handles
from ..rights import READ_GROUP


@handles(SyncGroupRequest, needs=None, checks=[READ_GROUP])
async def sync_group(
    request: SyncGroupRequest, caller: Caller, groups: GroupCoordinator
) -> SyncGroupResponse:
    if caller.version >= 5 and None in (request.protocol_type, request.protocol_name):
        return SyncGroupResponse(error_code=Error.INCONSISTENT_GROUP_PROTOCOL, assignment=b"")
    try:
        caller.check(READ_GROUP, request.group_id)
        return await groups.sync(request)
    except ApiError as refusal:
        error = refusal.code
    if error == Error.COORDINATOR_LOAD_IN_PROGRESS:
        # The rebalance that it was in went with the last coordinator, so it must join again.
        error = Error.REBALANCE_IN_PROGRESS
    return SyncGroupResponse(error_code=error, assignment=b"")
