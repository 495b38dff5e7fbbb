"""Charges one connection's requests to its client's quotas."""

from typing import Any

from ..protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest
from ..protocol.messages.fetch import FetchRequest, FetchResponse
from ..protocol.messages.produce import ProduceRequest
from ..protocol.messages.write_txn_markers import WriteTxnMarkersRequest
from ..protocol.quotas import CONSUMER_BYTE_RATE, PRODUCER_BYTE_RATE, REQUEST_PERCENTAGE
from ..protocol.schema import Message
from ..runtime.stopwatch import Stopwatch
from .handler import Caller
from .quotas import Bucket, Quotas
from .rights import CLUSTER_ACTION


class Meter:
    def __init__(self, quotas: Quotas) -> None:
        self.stopwatch = Stopwatch()
        self._quotas = quotas

    def limit(self, request: Message, caller: Caller) -> None:
        """A fetch of many windows' worth would be followed by a wait that times its client out."""
        if not isinstance(request, FetchRequest) or _is_between_nodes(request, caller):
            return
        if bucket := self._bucket(CONSUMER_BYTE_RATE, caller):
            request.max_bytes = min(request.max_bytes, int(bucket.rate * self._quotas.window_s))
            request.min_bytes = min(request.min_bytes, request.max_bytes // 2)

    def charge(self, request: Message, size: int, response: Any, caller: Caller) -> int:
        """Return how long the client must wait, and tell it so where the response has room."""
        seconds, wait_ms = self.stopwatch.take_seconds(), 0
        if _is_between_nodes(request, caller):
            return 0
        now_ms = self._quotas.clock.monotonic_ms()
        if bucket := self._bucket(REQUEST_PERCENTAGE, caller):
            # As in Kafka, so that one slow request does not cost a group member its session.
            wait_ms = min(bucket.charge(100 * seconds, now_ms), 1000 * self._quotas.window_s)
        if isinstance(request, ProduceRequest):
            if bucket := self._bucket(PRODUCER_BYTE_RATE, caller):
                wait_ms = max(wait_ms, bucket.charge(size, now_ms))
        elif isinstance(response, FetchResponse) and (
            bucket := self._bucket(CONSUMER_BYTE_RATE, caller)
        ):
            sent = (len(each.records or b"") for t in response.responses for each in t.partitions)
            wait_ms = max(wait_ms, bucket.charge(sum(sent), now_ms))
        if hasattr(response, "throttle_time_ms"):
            response.throttle_time_ms = wait_ms
        return wait_ms

    def _bucket(self, key: str, caller: Caller) -> Bucket | None:
        return self._quotas.of_client(key, caller.principal.partition(":")[2], caller.client_id)


def _is_between_nodes(request: Message, caller: Caller) -> bool:
    """A default quota must not slow replication or transactions."""
    match request:
        case FetchRequest():
            state = request.replica_state
            claims_to_be = max(request.replica_id, state.replica_id if state else -1) >= 0
        case AddPartitionsToTxnRequest():
            claims_to_be = caller.version >= 4
        case _:
            claims_to_be = isinstance(request, WriteTxnMarkersRequest)
    return claims_to_be and caller.holds(CLUSTER_ACTION)
