"""A partition's leader, for one leader epoch.

Each epoch has its own `Leader`, and one that has ended refuses everything. So code that holds
one across an `await` cannot act on a log that has since become someone else's.
"""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from ..kraft.metadata.image import MetadataImage, PartitionRegistration
from ..protocol.batch import BatchHeader
from ..protocol.errors import ApiError, Error
from ..protocol.ids import Uuid
from ..protocol.topics import TopicPartition
from ..runtime.clock import Clock
from ..runtime.disk import is_disk_full
from ..runtime.state_machine import Marker, Producer
from ..runtime.waiting import Signal
from ..storage.entries import marker_batch
from ..storage.epochs import PROMOTED_EPOCH
from ..storage.log import Appended, Log
from ..storage.producers import NO_PRODUCER_EPOCH
from .isr import Isr
from .traffic import Traffic

logger = logging.getLogger(__name__)

ACKS_ALL = -1
# Kafka flushes inside the append, where a request's timeout does not apply.
_FLUSH_TIMEOUT_MS = 30_000


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What the leaders on one broker share."""

    node_id: int
    clock: Clock
    image: MetadataImage
    send_proposal: Callable[["Leader"], None]
    traffic: Mapping[str, Traffic]


class Leader:
    __slots__ = (
        "_around",
        "_counted_bytes",
        "_counted_offset",
        "_is_guarded",
        "_traffic",
        "changed",
        "ended",
        "epoch",
        "high_watermark",
        "id",
        "isr",
        "log",
        "log_changed",
        "topic_id",
    )

    def __init__(
        self,
        around: Surroundings,
        partition: TopicPartition,
        topic_id: Uuid,
        log: Log,
        registration: PartitionRegistration,
        high_watermark: int,
        isr: Isr | None = None,
    ) -> None:
        """After a pause, `isr` is that of the leader before it."""
        self.id = partition
        self.topic_id = topic_id
        self.log = log
        self.epoch = registration.leader_epoch
        if isr is None or isr.registration.leader_epoch != self.epoch:
            isr = Isr(around.node_id, registration, log.end_offset, around.clock.monotonic_ms())
        isr.update(registration)
        self.isr = isr
        self.ended = False
        self.changed = Signal()  # What consumers and producers wait for.
        self.log_changed = Signal()  # What followers wait for: either end of the log.
        # Invariant: every replica that the controller could elect holds all below it.
        self.high_watermark = max(high_watermark, log.local_start_offset)
        self._around = around
        self._traffic = around.traffic.get(partition.topic)
        self._counted_offset, self._counted_bytes = log.end_offset, log.written_bytes
        if log.epochs.ends_mirroring(self.epoch, log.end_offset):
            log.producers.disown()
        log.epochs.assign(self.epoch, log.end_offset)
        # Whether a client's write must wait for something, or never be taken.
        self._is_guarded = log.config.is_mirror or self.epoch >= PROMOTED_EPOCH
        if self._is_guarded:
            with suppress(ApiError):  # On a full disk, the first write will try again.
                self._lift_guard()
        log.on_flushed = self._flushed
        log.flush_if_due()  # The last process may have died before its flush was done.
        self._advance_high_watermark()
        if isr.proposal is not None:
            around.send_proposal(self)

    def update(self, registration: PartitionRegistration) -> None:
        """Take in a change to the ISR or to the topic's settings."""
        before = self.isr.registration.isr
        self.isr.update(registration)
        if registration.isr != before:
            logger.info("The ISR of %s is now %s", self.id, list(registration.isr))
        self._advance_high_watermark()
        self.changed.notify()

    def count_traffic(self) -> None:
        """Count what has been appended since the last call. So an append counts nothing."""
        if self._traffic is not None and not self.ended:
            offset, size = self.log.end_offset, self.log.written_bytes
            self._traffic.records_in += offset - self._counted_offset
            self._traffic.bytes_in += size - self._counted_bytes
            self._counted_offset, self._counted_bytes = offset, size

    def end(self) -> None:
        self.count_traffic()
        self.ended = True
        self.changed.notify()
        self.log_changed.notify()

    def check_leading(self) -> None:
        if self.ended:
            raise ApiError(Error.NOT_LEADER_OR_FOLLOWER)

    @property
    def knows_high_watermark(self) -> bool:
        """Until it reaches the start of this epoch, the last leader's may have been higher."""
        return self.high_watermark >= self.isr.start_offset

    @property
    def last_stable_offset(self) -> int:
        return self.log.stable_offset(self.high_watermark)

    # Writing

    def append(self, header: BatchHeader, batch: bytes, acks: int, now_ms: int) -> Appended:
        """Write a validated batch. Nothing suspends between the checks and the write."""
        if self.ended:
            raise ApiError(Error.NOT_LEADER_OR_FOLLOWER)
        if self._is_guarded:
            self._lift_guard()
        log = self.log
        if acks == ACKS_ALL and self.isr.followers and self._is_under_min_isr():
            raise ApiError(Error.NOT_ENOUGH_REPLICAS, "Too few replicas are in sync.")
        try:
            appended = log.append(header, batch, self.epoch, now_ms)
        except OSError as error:
            raise self._cannot_write(error) from None
        log.flush_if_due()
        if self.log_changed.waiters:
            self.log_changed.notify()
        self._advance_high_watermark()
        return appended

    def append_copy(self, header: BatchHeader, batch: bytes, now_ms: int) -> None:
        """Write a batch of a mirror's source, which has its offsets and our epoch."""
        self.check_leading()
        end_before = self.log.end_offset
        try:
            self.log.append_copy(header, batch, now_ms)
        except OSError as error:
            raise self._cannot_write(error) from None
        # A compacted source has offsets with no record.
        self._counted_offset += self.log.end_offset - end_before - header.record_count
        self.log.flush_if_due()
        self.log_changed.notify()
        self._advance_high_watermark()

    def acknowledges_at_once(self, acks: int, count: int) -> bool:
        """Whether a write of so many records would wait neither for followers nor for an fsync."""
        return not (acks == ACKS_ALL and self.isr.followers) and self.log.holds_at_once(count)

    def append_marker(self, marker: Marker) -> Appended:
        self.check_leading()
        if min(marker.producer) < 0:
            raise ApiError(Error.INVALID_PRODUCER_EPOCH)
        if self.log.config.is_mirror:  # Its writes were refused, so there is nothing to end.
            return Appended(self.high_watermark, self.high_watermark, -1)
        self.log.producers.check_marker(marker)
        self.log.stable_offset(self.high_watermark)  # Which forgets the transactions that are over.
        now_ms = self._around.clock.wall_ms()
        batch = marker_batch(marker, now_ms, log_append_time=self.log.config.log_append_time)
        return self.append(*batch, ACKS_ALL, now_ms)

    async def written(self, end_offset: int) -> None:
        """Wait for our own copy, which takes time only if `flush.messages` calls for an fsync."""
        await self._around.clock.until(
            lambda: self.ended or self.log.held_offset >= end_offset,
            self.changed,
            _FLUSH_TIMEOUT_MS,
        )
        self.check_leading()
        if self.log.held_offset < end_offset:
            raise ApiError(Error.REQUEST_TIMED_OUT)

    async def committed(self, end_offset: int, timeout_ms: int, patient: bool = False) -> None:
        """Wait for the high watermark. After an error the records may yet be committed.

        Only a `patient` caller goes on waiting while too few replicas are in sync.
        """
        if self.high_watermark < end_offset and self.log.held_offset < end_offset:
            await self.written(end_offset)
        await self._around.clock.until(
            lambda: (
                self.high_watermark >= end_offset
                or self.ended
                or (not patient and self._is_under_min_isr())
            ),
            self.changed,
            timeout_ms,
        )
        # Our high watermark stops when we end, so it never speaks for another leader's records.
        if self.high_watermark < end_offset:
            self.check_leading()
            if self._is_under_min_isr():
                raise ApiError(Error.NOT_ENOUGH_REPLICAS_AFTER_APPEND)
            raise ApiError(Error.REQUEST_TIMED_OUT)

    # Followers

    def check_follower(self, follower: int, broker_epoch: int, leader_epoch: int) -> None:
        progress = self.isr.followers.get(follower)
        if progress is None and leader_epoch >= 0:  # It may know of a change that we do not.
            raise ApiError(Error.UNKNOWN_LEADER_EPOCH)
        broker = self._around.image.brokers.get(follower)
        if progress is None or broker is None or broker_epoch < broker.epoch:
            raise ApiError(Error.NOT_LEADER_OR_FOLLOWER)

    def follower_holds(
        self, follower: int, broker_epoch: int, start_offset: int, end_offset: int
    ) -> None:
        """Take a fetch as an acknowledgement. Its log must be known not to diverge from ours."""
        isr, now_ms = self.isr, self._around.clock.monotonic_ms()
        progress = isr.followers[follower]
        if start_offset != progress.start_offset or end_offset < progress.end_offset:
            self.changed.notify()
        progress.broker_epoch, progress.start_offset = broker_epoch, start_offset
        isr.fetched(follower, end_offset, self.log.end_offset, now_ms)
        if follower not in isr.registration.isr:
            broker = self._around.image.brokers.get(follower)
            eligible = broker and broker.is_active and broker.epoch == broker_epoch
            if eligible and isr.consider(follower, self.high_watermark, now_ms):
                self._around.send_proposal(self)
        self._advance_high_watermark()

    def drop_laggards(self, lag_ms_max: int) -> None:
        now_ms = self._around.clock.monotonic_ms()
        if self.isr.drop_laggards(self.log.end_offset, lag_ms_max, now_ms):
            self._around.send_proposal(self)
        self._advance_high_watermark()

    # Deleting

    def advance_log_start(self, offset: int) -> None:
        self.check_leading()
        if not 0 <= offset <= self.high_watermark:
            raise ApiError(Error.OFFSET_OUT_OF_RANGE)
        self.log.advance_start(offset)
        self.changed.notify()
        self.log_changed.notify()

    async def deleted_before(self, offset: int, timeout_ms: int) -> int:
        """Wait until no running replica starts before an offset. Return where the lowest does."""
        await self._around.clock.until(
            lambda: self.ended or self._low_watermark() >= offset, self.changed, timeout_ms
        )
        self.check_leading()
        if self._low_watermark() < offset:
            raise ApiError(Error.REQUEST_TIMED_OUT)
        return self._low_watermark()

    def _low_watermark(self) -> int:
        running = filter(self._around.image.is_active, self.isr.followers)
        return min([self.log.start_offset, *(self.isr.followers[f].start_offset for f in running)])

    def _lift_guard(self) -> None:
        """A promoted mirror first aborts what its source's producers left open."""
        log, now_ms = self.log, self._around.clock.wall_ms()
        if log.config.is_mirror:
            problem = f"{self.id.topic} is a mirror, and read-only until `ottla link promote`."
            raise ApiError(Error.INVALID_REQUEST, problem)
        for producer_id in log.producers.disowned():
            abort = Marker(Producer(producer_id, NO_PRODUCER_EPOCH), False, -1)
            try:
                log.append(*marker_batch(abort, now_ms), self.epoch, now_ms)
            except OSError as error:
                raise self._cannot_write(error) from None
            logger.info(
                "Aborted the transaction of foreign producer %d in %s", producer_id, self.id
            )
        self._is_guarded = False

    def _cannot_write(self, error: OSError) -> ApiError:
        if not is_disk_full(error):
            logger.error("Cannot write to %s: %s", self.log.directory, error.strerror)
        return ApiError(Error.KAFKA_STORAGE_ERROR, f"Cannot write: {error.strerror}.")

    def _is_under_min_isr(self) -> bool:
        return self.isr.is_too_small(self.log.config.min_insync_replicas)

    def _flushed(self) -> None:
        self._advance_high_watermark()
        self.changed.notify()

    def _advance_high_watermark(self) -> None:
        held = self.log.held_offset
        if self.isr.followers:
            held = 0 if self._is_under_min_isr() else self.isr.held_by_all(held)
        if held > self.high_watermark and not self.ended:
            self.high_watermark = held
            if self.changed.waiters:
                self.changed.notify()
