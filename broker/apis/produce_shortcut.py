"""A shortcut for the usual Produce: one batch, sent as the last one was, that need not wait.

Such requests differ only in their partition and batch, and their replies in three numbers. So both
are matched against templates, which saves making and reading a dozen objects. The batch gets every
check that `produce` gives it. Whatever is unusual or wrong is left to `produce`, untouched.
"""

import struct
from typing import NamedTuple

from ...protocol.batch import TRANSACTIONAL
from ...protocol.codec import encode
from ...protocol.errors import ApiError, Malformed
from ...protocol.ids import Uuid
from ...protocol.messages.produce import (
    PartitionProduceData,
    PartitionProduceResponse,
    ProduceRequest,
    ProduceResponse,
    TopicProduceData,
    TopicProduceResponse,
)
from ...protocol.varint import read_unsigned
from ...replication.leader import Leader
from ...replication.replicas import Replicas
from ...runtime.clock import Clock
from ...storage.validation import Policy, TakesLong, read_client_header, validate
from ..handler import Caller
from ..refused_batches import RefusedBatches
from ..rights import WRITE_TOPIC

VERSION_MIN = 7  # The first with zstd.
_TOPICS_MAX = 8
_INT32 = struct.Struct(">i")
# Index, error code, base offset, log append time and log start offset.
_RESULT = struct.Struct(">ihqqq")


class _Template(NamedTuple):
    opening: bytes  # Of a request, up to its partition's index.
    topic: str
    topic_id: Uuid
    asked_as: str | Uuid  # Whichever of the two the request has.
    acks: int
    before_result: bytes
    after_result: bytes


class ProduceShortcut:
    """That of one caller, and so of one version."""

    def __init__(
        self,
        version: int,
        replicas: Replicas,
        policy: Policy,
        clock: Clock,
        refused_batches: RefusedBatches,
    ) -> None:
        self._version = version
        self._replicas = replicas
        self._policy = policy
        self._clock = clock
        self._refused_batches = refused_batches
        self._is_flexible = version in ProduceRequest.FLEXIBLE
        # No tagged fields, for the partition, the topic and the request.
        self._closing = bytes(3 * self._is_flexible)
        self._templates: dict[tuple[str, int, int], _Template] = {}

    def learn(self, request: ProduceRequest, leader: Leader, asked_as: str | Uuid) -> None:
        """From a request whose only batch has been written."""
        name, topic_id = leader.id.topic, leader.topic_id
        known = self._templates.get(key := (name, request.acks, request.timeout_ms))
        if known is not None and known.topic_id == topic_id:
            return
        if known is None and len(self._templates) == _TOPICS_MAX:
            return  # To replace one, a producer of many topics would pay for learning every time.

        def asking(index: int) -> bytes:
            data = [PartitionProduceData(index=index, records=b"")]
            topics = [TopicProduceData(name=name, topic_id=topic_id, partition_data=data)]
            blank = ProduceRequest(
                acks=request.acks, timeout_ms=request.timeout_ms, topic_data=topics
            )
            return encode(blank, self._version)

        def answering(index: int) -> bytes:
            found = [PartitionProduceResponse(index=index, base_offset=0)]
            topics = [TopicProduceResponse(name=name, topic_id=topic_id, partition_responses=found)]
            return encode(ProduceResponse(responses=topics), self._version)

        opening, before = (_shared_start(each(0), each(-1)) for each in (asking, answering))
        after = answering(0)[len(before) + _RESULT.size :]
        self._templates[key] = _Template(
            opening, name, topic_id, asked_as, request.acks, before, after
        )

    def answer(self, frame: bytes, start: int, caller: Caller) -> bytes | None:
        """Return the response, which is empty if none is expected, or None with nothing done."""
        for template in self._templates.values():
            if frame.startswith(template.opening, start):
                break
        else:
            return None
        opening, topic, topic_id, asked_as, acks, before_result, after_result = template
        try:
            (index,) = _INT32.unpack_from(frame, at := start + len(opening))
            if self._is_flexible:
                size, at = read_unsigned(frame, at + 4)
                size -= 1
            else:
                (size,), at = _INT32.unpack_from(frame, at + 4), at + 8
        except (Malformed, IndexError, struct.error):
            return None
        if size < 0 or frame[at + size :] != self._closing or at + size > len(frame):
            return None
        if caller.authorizer is not None and not caller.holds(WRITE_TOPIC, topic):
            return None
        try:
            leader, batch = self._replicas.leader(topic, index), frame[at : at + size]
            header, log = read_client_header(batch, allow_zstd=True), leader.log
            if leader.topic_id != topic_id or header.attributes & TRANSACTIONAL:
                return None
            if not leader.acknowledges_at_once(acks, header.record_count):
                return None
            now_ms = self._clock.wall_ms()
            header, batch = validate(header, batch, log.config, self._policy, now_ms, quick=True)
            if header.producer_id >= 0:
                self._refused_batches.check((asked_as, index), leader, header)
            offset, _, timestamp, is_duplicate = leader.append(header, batch, acks, now_ms)
        except ApiError:
            return None
        except TakesLong:
            self._templates.clear()  # Its next batch would be inflated here in vain too.
            return None
        if not acks:
            return b""
        if not (is_duplicate or log.config.log_append_time):
            timestamp = -1
        result = _RESULT.pack(index, 0, offset, timestamp, log.start_offset)
        return before_result + result + after_result


def _shared_start(one: bytes, other: bytes) -> bytes:
    return next(one[:at] for at in range(len(one)) if one[at] != other[at])
