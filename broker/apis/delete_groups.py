"""DeleteGroups: remove groups that have no members, and their offsets."""

from ...groups.coordinator import GroupCoordinator
from ...protocol.errors import ApiError, Error
from ...protocol.messages.delete_groups import (
    DeletableGroupResult,
    DeleteGroupsRequest,
    DeleteGroupsResponse,
)
from ..handler import Caller, handles
from ..rights import DELETE_GROUP


@handles(DeleteGroupsRequest, needs=None, checks=[DELETE_GROUP])
async def delete_groups(
    request: DeleteGroupsRequest, caller: Caller, groups: GroupCoordinator
) -> DeleteGroupsResponse:
    allowed, denied = caller.split(DELETE_GROUP, request.groups_names)
    refusals = await groups.delete(allowed) | dict.fromkeys(denied, ApiError(DELETE_GROUP.denial))
    return DeleteGroupsResponse(
        results=[
            DeletableGroupResult(
                group_id=group_id, error_code=Error.NONE if refusal is None else refusal.code
            )
            for group_id, refusal in refusals.items()
        ]
    )
