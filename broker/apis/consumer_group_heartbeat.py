"""ConsumerGroupHeartbeat: join a consumer group, stay in it, or leave (KIP-848).

Version 1 adds subscribing by pattern, and has members choose their own ids.
"""

from functools import partial

from ...groups.consumer.heartbeat import Heartbeat
from ...groups.coordinator import GroupCoordinator
from ...protocol.errors import ApiError, Error
from ...protocol.ids import format_uuid, new_uuid
from ...protocol.messages.consumer_group_heartbeat import (
    JOIN,
    LEAVE_TO_RETURN,
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from ...runtime.environment import Runtime
from ..complaints import Complaints
from ..handler import Caller, handles
from ..rights import DESCRIBE_TOPIC, READ_GROUP


@handles(
    ConsumerGroupHeartbeatRequest,
    needs=None,
    checks=[
        READ_GROUP,
        DESCRIBE_TOPIC.noting("for each that it names; a pattern skips the others"),
    ],
)
async def consumer_group_heartbeat(
    request: ConsumerGroupHeartbeatRequest,
    caller: Caller,
    groups: GroupCoordinator,
    runtime: Runtime,
    complaints: Complaints,
) -> ConsumerGroupHeartbeatResponse:
    needs_no_id = caller.version == 0 and request.member_epoch in (JOIN, LEAVE_TO_RETURN)
    if needs_no_id and not request.member_id:
        request.member_id = format_uuid(new_uuid(runtime.random.randbytes))
    ask = Heartbeat(
        request=request,
        client_id=caller.client_id,
        client_host=f"/{caller.host}",
        may_describe=partial(caller.holds, DESCRIBE_TOPIC),
    )
    try:
        groups.check_consumer_protocol()
        caller.check(READ_GROUP, request.group_id)
        for topic in request.subscribed_topic_names or ():
            caller.check(DESCRIBE_TOPIC, topic)
        return await groups.consumer_heartbeat(ask)
    except ApiError as refusal:
        if refusal.code in (Error.UNSUPPORTED_ASSIGNOR, Error.INVALID_REGULAR_EXPRESSION):
            complaints.note(caller, refusal)
        return ConsumerGroupHeartbeatResponse(
            error_code=refusal.code, error_message=refusal.message
        )
