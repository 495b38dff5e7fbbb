"""FindCoordinator: the leader of the partition that holds a group, or a transactional id."""

from ...kraft.metadata.image import MetadataImage
from ...protocol.errors import Error
from ...protocol.messages.find_coordinator import (
    Coordinator,
    FindCoordinatorRequest,
    FindCoordinatorResponse,
)
from ...protocol.topics import GROUP_METADATA_TOPIC, TRANSACTION_STATE_TOPIC, coordinating_partition
from ..forwarding import Forwarder
from ..handler import Caller, handles
from ..rights import DESCRIBE_GROUP, DESCRIBE_TRANSACTION

_KEY_TYPES = {
    0: (GROUP_METADATA_TOPIC, DESCRIBE_GROUP),
    1: (TRANSACTION_STATE_TOPIC, DESCRIBE_TRANSACTION),
}


@handles(FindCoordinatorRequest, needs=None, checks=[DESCRIBE_GROUP, DESCRIBE_TRANSACTION])
async def find_coordinator(
    request: FindCoordinatorRequest,
    caller: Caller,
    image: MetadataImage,
    forwarder: Forwarder,
) -> FindCoordinatorResponse:
    keys = request.coordinator_keys if caller.version >= 4 else [request.key]
    if request.key_type in _KEY_TYPES:
        topic, access = _KEY_TYPES[request.key_type]
        allowed = {key for key in keys if caller.may(access, key)}
        if allowed and topic not in image.topics:
            await forwarder.auto_create([topic])
        found = [
            _coordinator(key, topic, image, caller.listener)
            if key in allowed
            else _nobody(key, access.denial, f"This takes {access}.")
            for key in keys
        ]
    else:
        found = [
            _nobody(key, Error.INVALID_REQUEST, "The key type is not supported.") for key in keys
        ]
    if caller.version >= 4:
        return FindCoordinatorResponse(coordinators=found)
    (one,) = found
    return FindCoordinatorResponse(
        error_code=one.error_code,
        error_message=one.error_message,
        node_id=one.node_id,
        host=one.host,
        port=one.port,
    )


def _coordinator(key: str, topic: str, image: MetadataImage, listener: str) -> Coordinator:
    partitions = image.topics[topic].partitions if topic in image.topics else {}
    partition = partitions.get(coordinating_partition(key, len(partitions) or 1))
    if partition is None or not (at := image.live_endpoint(partition.leader, listener)):
        return _nobody(key, Error.COORDINATOR_NOT_AVAILABLE, f"{topic} has no leader.")
    return Coordinator(
        key=key, node_id=partition.leader, host=at.host, port=at.port, error_message=""
    )


def _nobody(key: str, error: Error, reason: str) -> Coordinator:
    return Coordinator(
        key=key, node_id=-1, host="", port=-1, error_code=error, error_message=reason
    )
