"""ListPartitionReassignments: Kafka's topic tool asks this before it describes a topic."""

from ...protocol.messages.list_partition_reassignments import (
    ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse,
)
from ..handler import Caller, handles
from ..rights import DESCRIBE_CLUSTER


@handles(ListPartitionReassignmentsRequest, needs=DESCRIBE_CLUSTER)
async def list_partition_reassignments(
    request: ListPartitionReassignmentsRequest, caller: Caller
) -> ListPartitionReassignmentsResponse:
    """No request can start a reassignment, so none is ever in progress."""
    return ListPartitionReassignmentsResponse(error_message=None, topics=[])
