"""ListGroups: the groups that this broker coordinates. A client asks every broker.

Version 4 adds a filter by state, and 5 one by type. Both ignore case.
"""

from ...groups.coordinator import GroupCoordinator
from ...protocol.errors import ApiError
from ...protocol.messages.list_groups import ListGroupsRequest, ListGroupsResponse
from ..handler import Caller, handles
from ..rights import DESCRIBE_CLUSTER, DESCRIBE_GROUP


@handles(
    ListGroupsRequest,
    needs=None,
    checks=[DESCRIBE_GROUP.noting("to see it"), DESCRIBE_CLUSTER.noting("to see all")],
)
async def list_groups(
    request: ListGroupsRequest, caller: Caller, groups: GroupCoordinator
) -> ListGroupsResponse:
    try:
        listed = await groups.list_groups()
    except ApiError as refusal:
        return ListGroupsResponse(error_code=refusal.code, groups=[])
    if not caller.holds(DESCRIBE_CLUSTER):
        listed = [group for group in listed if caller.holds(DESCRIBE_GROUP, group.group_id)]
    if states := {state.strip().lower() for state in request.states_filter}:
        listed = [group for group in listed if group.group_state.lower() in states]
    if types := {group_type.lower() for group_type in request.types_filter}:
        listed = [group for group in listed if group.group_type in types]
    return ListGroupsResponse(groups=listed)
