"""JoinGroup: enter a classic group, or its next generation. The reply waits for the others.

Version 1 adds the rebalance timeout, 4 fetching a member id first, 5 static members, and 9
telling a static leader not to assign.
"""

from ...groups.classic_join import Join
from ...groups.classic_rebalance import refusal
from ...groups.coordinator import GroupCoordinator
from ...protocol.errors import ApiError
from ...protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from ..handler import Caller, handles
from ..rights import READ_GROUP


@handles(JoinGroupRequest, needs=READ_GROUP, refusal=lambda _, error: refusal(error.code, ""))
async def join_group(
    request: JoinGroupRequest, caller: Caller, groups: GroupCoordinator
) -> JoinGroupResponse:
    protocols: dict[str, bytes] = {}
    for protocol in request.protocols:
        protocols.setdefault(protocol.name, protocol.metadata)
    ask = Join(
        group_id=request.group_id,
        member_id=request.member_id,
        instance_id=request.group_instance_id,
        client_id=caller.client_id,
        client_host=f"/{caller.host}",  # As Java prints an address.
        session_timeout_ms=request.session_timeout_ms,
        rebalance_timeout_ms=(
            request.rebalance_timeout_ms if caller.version >= 1 else request.session_timeout_ms
        ),
        protocol_type=request.protocol_type,
        protocols=protocols,
        reason=request.reason,
        can_fetch_id_first=caller.version >= 4,
        can_skip_assignment=caller.version >= 9,
    )
    try:
        return await groups.join(ask)
    except ApiError as error:
        return refusal(error.code, request.member_id)
