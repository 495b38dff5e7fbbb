"""WriteTxnMarkers: from a transaction's coordinator, or from an operator who aborts a hung one."""

from itertools import count

from ...groups.coordinator import GroupCoordinator
from ...protocol.errors import ApiError
from ...protocol.messages.write_txn_markers import (
    MarkedPartition,
    MarkedTopic,
    MarkerResult,
    WriteTxnMarkersRequest,
    WriteTxnMarkersResponse,
)
from ...protocol.topics import GROUP_METADATA_TOPIC
from ...replication.leader import Leader
from ...replication.replicas import Replicas
from ...runtime.environment import Runtime
from ...runtime.state_machine import Marker, Producer
from ...runtime.waiting import let_others_run
from .. import peers
from ..handler import Caller, handles
from ..rights import ALTER_CLUSTER, CLUSTER_ACTION
from ..verification import Verifier

_WAIT_MS = peers.TIMEOUT_MS - 1000  # So that its sender hears why.
_MARKERS_PER_SLICE = 100


@handles(
    WriteTxnMarkersRequest, needs=None, checks=[CLUSTER_ACTION, ALTER_CLUSTER.noting("instead")]
)
async def write_txn_markers(
    request: WriteTxnMarkersRequest,
    caller: Caller,
    replicas: Replicas,
    groups: GroupCoordinator,
    verifier: Verifier,
    runtime: Runtime,
) -> WriteTxnMarkersResponse:
    response = WriteTxnMarkersResponse(markers=[])
    written: list[tuple[Leader, int, MarkedPartition]] = []
    tried = count(1)
    is_allowed = caller.holds(ALTER_CLUSTER) or caller.may(CLUSTER_ACTION)
    for each in request.markers:
        if not any(topic.partition_indexes for topic in each.topics):
            continue
        marker = Marker(
            Producer(each.producer_id, each.producer_epoch),
            each.transaction_result,
            each.coordinator_epoch,
            raises_epoch=each.transaction_version >= 2,
        )
        response.markers.append(answer := MarkerResult(producer_id=each.producer_id, topics=[]))
        for topic in each.topics:
            results = [MarkedPartition(partition_index=index) for index in topic.partition_indexes]
            answer.topics.append(MarkedTopic(name=topic.name, partitions=results))
            for result in results:
                if next(tried) % _MARKERS_PER_SLICE == 0:
                    await let_others_run()
                try:
                    if not is_allowed:
                        raise ApiError(CLUSTER_ACTION.denial)
                    leader = replicas.leader(topic.name, result.partition_index)
                    if topic.name == GROUP_METADATA_TOPIC:  # Its coordinator is its only writer.
                        groups.write_marker(result.partition_index, marker)
                    else:
                        leader.append_marker(marker)
                except ApiError as refusal:
                    result.error_code = refusal.code
                    continue
                verifier.marked(leader, marker)
                written.append((leader, leader.log.end_offset, result))
    deadline_ms = runtime.clock.monotonic_ms() + _WAIT_MS
    for leader, end_offset, result in written:
        try:
            await leader.committed(end_offset, deadline_ms - runtime.clock.monotonic_ms())
        except ApiError as failure:
            result.error_code = failure.code
    return response
