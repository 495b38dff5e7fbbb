"""A producer's batch that was told to come back has others behind it, already on their way.

They must not overtake it, though a log lets a producer that it does not know start at any sequence.
Nor should they be called out of order. At that librdkafka starts a new epoch, and so writes again
every batch whose fate it does not know, in all of its partitions.
"""

from contextlib import suppress
from typing import NamedTuple

from ..protocol.batch import BatchHeader
from ..protocol.errors import ApiError, Error
from ..protocol.ids import Uuid
from ..protocol.topics import NAME_LENGTH_MAX
from ..replication.leader import Leader
from ..runtime.clock import Clock
from ..runtime.recent import remember
from ..runtime.state_machine import Producer
from ..storage.producers import OutOfOrder, is_before
from ..storage.validation import read_client_header

_PASSING_ERRORS = (
    Error.UNKNOWN_TOPIC_OR_PARTITION,
    Error.UNKNOWN_TOPIC_ID,
    Error.NOT_LEADER_OR_FOLLOWER,
    Error.NOT_ENOUGH_REPLICAS,
    Error.KAFKA_STORAGE_ERROR,
    Error.CONCURRENT_TRANSACTIONS,
)
_ENTRIES_MAX = 10_000
# Long enough for the batches that were on their way. Later the producer may have gone on under
# another leader, and the log may have forgotten it since.
_MEMORY_MS = 60_000
# A producer has five batches in flight, and may have as many on a connection that it gave up.
# If more come, it has dropped the refused one, and must hear of the gap.
_BEHIND_MAX = 10

# A partition as a request names it. Its topic may be too new for us to know the other name.
Named = tuple[str | Uuid, int]
_Key = tuple[Named, Producer]


class _Refusal(NamedTuple):
    sequence: int  # The highest that was refused.
    code: int
    behind: int = 0  # The batches that have been answered as it was.

    def explains(self, gap: OutOfOrder) -> bool:
        return self.behind < _BEHIND_MAX and not is_before(self.sequence, gap.expected)


class RefusedBatches:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lowest: dict[_Key, tuple[int, int]] = {}  # And its time.
        self._refusals: dict[_Key, _Refusal] = {}

    def answer_for(self, partition: Named, records: bytes | None, error: ApiError) -> ApiError:
        """Take note of a batch that was not appended, and return what its producer is told."""
        if error.code in _PASSING_ERRORS and len(partition[0]) <= NAME_LENGTH_MAX:
            self.note(partition, records, error.code)
        elif isinstance(error, OutOfOrder):
            refusal = self._refusals.get(key := (partition, error.producer))
            if refusal is not None and refusal.explains(error):
                self._refusals[key] = refusal._replace(behind=refusal.behind + 1)
                return ApiError(refusal.code, "An earlier batch was refused, and must come first.")
        return error

    def note(self, partition: Named, records: bytes | None, code: int) -> None:
        with suppress(ApiError):
            header = read_client_header(records, allow_zstd=True)
            if header.producer_id >= 0 and (sequence := header.base_sequence) >= 0:
                self.first_sequence(partition, producer := _producer(header), sequence)
                last = self._refusals.get(key := (partition, producer))
                if last is not None and is_before(sequence, last.sequence):
                    sequence = last.sequence
                remember(self._refusals, key, _Refusal(sequence, code), most=_ENTRIES_MAX)

    def check(self, partition: Named, leader: Leader, header: BatchHeader) -> None:
        """Call before the append of an idempotent batch that is in no transaction."""
        if self._lowest and header.producer_id not in leader.log.producers:
            producer = _producer(header)
            if (partition, producer) in self._lowest:
                lowest = self.first_sequence(partition, producer, header.base_sequence)
                if lowest != header.base_sequence:
                    raise OutOfOrder(header, lowest)

    def first_sequence(self, partition: Named, producer: Producer, sequence: int) -> int:
        """Return the lowest sequence that this producer has lately tried here, this one too."""
        key, now_ms = (partition, producer), self._clock.monotonic_ms()
        lowest, tried_ms = self._lowest.get(key, (sequence, now_ms))
        if lowest < sequence and now_ms - tried_ms < _MEMORY_MS:
            return lowest
        if sequence >= 0:
            remember(self._lowest, key, (sequence, now_ms), most=_ENTRIES_MAX)
        return sequence

    def forget_first(self, partition: Named, producer: Producer) -> None:
        self._lowest.pop((partition, producer), None)


def _producer(header: BatchHeader) -> Producer:
    return Producer(header.producer_id, header.producer_epoch)
