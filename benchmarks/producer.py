"""A producer that costs almost nothing: its requests and the replies it expects are prebuilt."""

import itertools
from contextlib import AbstractContextManager

from ..protocol.errors import error_name
from ..protocol.frames import SIZE, framed, read_response, write_request, write_response
from ..protocol.messages.produce import (
    PartitionProduceData,
    PartitionProduceResponse,
    ProduceRequest,
    ProduceResponse,
    TopicProduceData,
    TopicProduceResponse,
)
from .batches import Shape, batches_of
from .topics import Topic, WrongAnswer

_VERSION = 13
_OFFSET_MARK = b"<offset>"


class Producer(AbstractContextManager["Producer"]):
    """One connection. As the only writer of its partition, it knows each offset in advance."""

    def __init__(self, topic: Topic, partition: int, shape: Shape, *, alone: bool = True) -> None:
        self.end_offset = 0  # Of what has been acknowledged, as if it were alone.
        self._alone = alone
        self.unanswered = 0
        self._records = shape.records
        self._requests = itertools.cycle(
            [_request(topic, partition, batch) for batch in batches_of(shape)]
        )
        reply = _reply(topic, partition, int.from_bytes(_OFFSET_MARK))
        self._reply_bytes = len(reply)
        self._before_offset, _, self._after_offset = reply.rpartition(_OFFSET_MARK)
        self._received = b""
        self.socket = topic.server.connect(timeout=None).socket  # A timeout doubles the syscalls.

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def send(self) -> None:
        self.socket.sendall(next(self._requests))
        self.unanswered += 1

    def receive(self) -> int:
        """Wait for bytes, check each whole reply, and return how many there were."""
        if not (chunk := self.socket.recv(4096)):
            raise WrongAnswer("the broker hung up on a producer")
        data = self._received + chunk
        size = self._reply_bytes
        replies = len(data) // size
        for start in range(0, replies * size, size):
            at = start + len(self._before_offset)
            offset = self.end_offset.to_bytes(8) if self._alone else data[at : at + 8]
            if not data.startswith(self._before_offset + offset + self._after_offset, start):
                raise WrongAnswer(self._describe(data[start:]))
            self.end_offset += self._records
        self._received = data[replies * size :]
        self.unanswered -= replies
        return replies

    def flush(self) -> None:
        while self.unanswered:
            self.receive()

    def _describe(self, data: bytes) -> str:
        _, reply = read_response(
            ProduceResponse, _VERSION, data[SIZE.size :][: SIZE.unpack_from(data)[0]]
        )
        found = reply.responses[0].partition_responses[0]
        return f"a produce at offset {self.end_offset} got {error_name(found.error_code)}: {found}"


def _request(topic: Topic, partition: int, batch: bytes) -> bytes:
    data = [PartitionProduceData(index=partition, records=batch)]
    topics = [TopicProduceData(topic_id=topic.id, partition_data=data)]
    request = ProduceRequest(acks=-1, timeout_ms=30_000, topic_data=topics)
    return framed(write_request(request, _VERSION, 0, "benchmark"))


def _reply(topic: Topic, partition: int, offset: int) -> bytes:
    found = [PartitionProduceResponse(index=partition, base_offset=offset, log_start_offset=0)]
    topics = [TopicProduceResponse(topic_id=topic.id, partition_responses=found)]
    return framed(write_response(ProduceResponse(responses=topics), _VERSION, 0))
