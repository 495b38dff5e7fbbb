"""ConsumerGroupDescribe: the state, members and assignments of consumer groups.

A classic group is not found here, which is what sends a client on to DescribeGroups. Version 1
says which protocol each member speaks.
"""

from ...groups.coordinator import GroupCoordinator
from ...protocol.acls import Resource
from ...protocol.errors import ApiError
from ...protocol.messages.consumer_group_describe import (
    ConsumerGroupDescribeRequest,
    ConsumerGroupDescribeResponse,
    DescribedConsumerGroup,
)
from ..handler import Caller, handles
from ..rights import DESCRIBE_GROUP, DESCRIBE_TOPIC


@handles(
    ConsumerGroupDescribeRequest,
    needs=None,
    checks=[DESCRIBE_GROUP, DESCRIBE_TOPIC.noting("for all that are assigned")],
)
async def consumer_group_describe(
    request: ConsumerGroupDescribeRequest, caller: Caller, groups: GroupCoordinator
) -> ConsumerGroupDescribeResponse:
    try:
        groups.check_consumer_protocol()
    except ApiError as refusal:
        refused = [_refused(each, refusal) for each in dict.fromkeys(request.group_ids)]
        return ConsumerGroupDescribeResponse(groups=refused)
    allowed, denied = caller.split(DESCRIBE_GROUP, request.group_ids)
    described = [_refused(each, ApiError(DESCRIBE_GROUP.denial)) for each in denied]
    for group_id, group in (await groups.describe_consumer_groups(allowed)).items():
        if isinstance(group, ApiError):
            group = _refused(group_id, group)
        elif not all(caller.may(DESCRIBE_TOPIC, each) for each in _assigned_topics(group)):
            problem = "The group is assigned a topic that the caller may not describe."
            group = _refused(group_id, ApiError(DESCRIBE_TOPIC.denial, problem))
        else:
            group.authorized_operations = caller.authorized_operations(
                Resource.GROUP, group_id, asked=request.include_authorized_operations
            )
        described.append(group)
    return ConsumerGroupDescribeResponse(groups=described)


def _assigned_topics(group: DescribedConsumerGroup) -> dict[str, None]:
    return {
        topic.topic_name: None
        for member in group.members
        for assignment in (member.assignment, member.target_assignment)
        for topic in assignment.topic_partitions
    }


def _refused(group_id: str, refusal: ApiError) -> DescribedConsumerGroup:
    return DescribedConsumerGroup(
        error_code=refusal.code, error_message=refusal.message, group_id=group_id, members=[]
    )
