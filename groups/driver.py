"""Runs one shard for one term of leadership: its log, its clock and its waiting requests."""

import logging
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, TypeVar

from ..kraft.metadata.image import MetadataImage
from ..protocol.errors import COORDINATOR_ERRORS, ApiError, Error, Malformed
from ..protocol.patterns import matching
from ..protocol.topics import GROUP_METADATA_TOPIC, TopicPartition
from ..runtime.clock import Clock
from ..runtime.state_machine import (
    Marker,
    Producer,
    StateMachine,
    TransactionalLeader,
    TransactionalLog,
)
from ..runtime.tasks import Task, Tasks
from ..runtime.waiting import Future, Signal, let_others_run, new_future, settle
from . import dispatch
from .codec import Record, RecordCodec
from .consumer.group import ConsumerGroup
from .matcher import Matcher
from .settings import GroupSettings
from .shard import Shard
from .step import Reply, Step, Ticket, Writes, run_stages

logger = logging.getLogger(__name__)

T = TypeVar("T")

_TOO_LARGE = (Error.MESSAGE_TOO_LARGE, Error.RECORD_LIST_TOO_LARGE)

_SLICE = 100  # Deadlines or groups to deal with before others get a turn.
_GRACE_MS_MAX = 1000
_MATCHING_MAX = 100  # Patterns that may wait to be matched. Heartbeats bring the others again.


class ShardDriver:
    def __init__(
        self,
        partition: int,
        clock: Clock,
        tasks: Tasks,
        settings: GroupSettings,
        image: MetadataImage,
        matcher: Matcher,
        room_bytes: Callable[[], int],
    ) -> None:
        self.shard = Shard(settings, image)
        self.unavailable: Error | None = Error.COORDINATOR_LOAD_IN_PROGRESS
        self._name = TopicPartition(GROUP_METADATA_TOPIC, partition)
        self._clock = clock
        self._tasks = tasks
        self._settings = settings
        self._image = image
        self._matcher = matcher
        self._room_bytes = room_bytes
        self._matching: set[tuple[str, str]] = set()
        self._leader: TransactionalLeader[Record]  # Set once loaded.
        self._jobs: list[Task[None]] = []
        self._tickets = count()
        self._parked: dict[Ticket, Future[Reply]] = {}
        self._wakes_at_ms: int | None = None
        self._wake_sooner = Signal()
        self._timed_out = Signal()
        self._removed_while_loading: set[str] = set()

    # The term

    def start(self, log: TransactionalLog, start_offset: int) -> None:
        self._run_job(self._load(log, start_offset))

    def stop(self) -> None:
        self.unavailable = Error.NOT_COORDINATOR
        for job in self._jobs:
            job.cancel()
        for waiter in self._parked.values():
            settle(waiter, Error.NOT_COORDINATOR)
        self._parked.clear()
        self._timed_out.notify()

    def _run_job(self, job: Coroutine[Any, Any, None]) -> None:
        if (task := self._tasks.start(job)) is not None:
            self._jobs.append(task)

    async def _load(self, log: TransactionalLog, start_offset: int) -> None:
        try:
            await StateMachine(self.shard, RecordCodec(), start_offset).lead(log)
        except (ApiError, Malformed) as error:
            # Serving what did load would tell consumers that they have no offsets.
            self.unavailable = Error.COORDINATOR_NOT_AVAILABLE
            logger.error("Cannot load %s, so its groups are unavailable: %s", self._name, error)
            return
        self._leader = TransactionalLeader(self.shard, RecordCodec(), log)
        self.unavailable = None
        step = self.new_step()
        self.shard.activate(step)
        self.carry_out(step)
        self._clean_up(self.shard.drop_topics(self._removed_while_loading))
        self._clean_up(self.shard.drop_orphans())
        self._run_job(self._watch_deadlines())
        self._run_job(self._sweep_now_and_then())

    def topics_removed(self, names: Iterable[str]) -> None:
        if self.unavailable is None:
            self._clean_up(self.shard.drop_topics(set(names)))
        elif self.unavailable is Error.COORDINATOR_LOAD_IN_PROGRESS:
            self._removed_while_loading.update(names)

    # The log

    def write(self, records: Sequence[Record], producer: Producer | None = None) -> None:
        """Append all or none. A producer's records are pending until its marker."""
        try:
            if producer is None:
                self._leader.write(records)
            else:
                self._leader.write_pending(records, producer)
        except (ApiError, Malformed) as refusal:
            raise ApiError(self._refused(refusal)) from refusal

    def write_marker(self, marker: Marker) -> None:
        self._leader.write_marker(marker)

    def write_tombstones(self, records: Sequence[Record]) -> None:
        """Append in as many batches as it takes. What grew bit by bit can be of any size."""
        try:
            self._leader.write(records)
        except ApiError as refusal:
            if refusal.code not in _TOO_LARGE or len(records) == 1:
                raise ApiError(self._refused(refusal)) from refusal
            half = len(records) // 2
            self.write_tombstones(records[:half])
            self.write_tombstones(records[half:])

    async def committed(self) -> None:
        """Wait until nothing that a reply may have seen can be lost in a failover."""
        try:
            await self._leader.committed()
        except ApiError as failure:
            raise ApiError(_client_error(failure)) from failure

    def _refused(self, refusal: ApiError | Malformed) -> Error:
        error = _client_error(refusal)
        if error is Error.UNKNOWN_SERVER_ERROR:  # Which tells the client nothing.
            logger.warning("Cannot write to %s: %s", self._name, refusal)
        return error

    def _clean_up(self, tombstones: Sequence[Record]) -> None:
        with suppress(ApiError):  # The next sweep tries again.
            self.write_tombstones(tombstones)

    # Steps

    def new_step(self) -> Step:
        return Step(self._clock.monotonic_ms(), self._clock.wall_ms(), self._room_bytes())

    def perform(self, decide: Callable[[Step], Writes[T]]) -> T:
        """Run a command as one step, and carry out as much of it as came to be."""
        step = self.new_step()
        try:
            result = run_stages(decide(step), self.write)
        finally:
            error = self.carry_out(step)
        if error:
            raise ApiError(error)
        return result

    def carry_out(self, step: Step) -> Error:
        """Write, then release replies. Return what the write came to."""
        error = Error.NONE
        try:
            self.write(step.records)
        except ApiError as refusal:
            error = Error(refusal.code)
            self.shard.recover_from_refusal(step, error)
        for ticket, reply in step.replies.items():
            settle(self._parked.pop(ticket), reply)
        for group_id, pattern, may_describe in step.patterns:
            if (group_id, pattern) not in self._matching and len(self._matching) < _MATCHING_MAX:
                self._matching.add((group_id, pattern))
                self._matcher.submit(self._match(group_id, pattern, may_describe))
        for note in step.notes:
            logger.info("%s", note)
        self.notice_deadlines()
        return error

    async def ask(self, decide: Callable[[Ticket, Step], Writes[None] | None]) -> Any:
        """Run a command that answers by ticket, in this step or a later one."""
        ticket, step = next(self._tickets), self.new_step()
        waiter = self._parked[ticket] = new_future()
        try:
            if (decision := decide(ticket, step)) is not None:
                run_stages(decision, self.write)
        except ApiError as refusal:
            step.replies[ticket] = Error(refusal.code)
        self.carry_out(step)
        reply: Reply = await waiter
        if isinstance(reply, Error):
            raise ApiError(reply)
        if not reply.error_code:
            await self.committed()
        return reply

    def _match(
        self, group_id: str, pattern: str, may_describe: Callable[[str], bool]
    ) -> Iterator[None]:
        """If what it finds cannot be stored, the next heartbeat asks again."""
        as_of = self._image.listing_changes
        with suppress(ApiError):
            names = yield from matching(pattern, filter(may_describe, list(self._image.topics)))
            if self.unavailable is None:
                self.perform(
                    partial(dispatch.take_matches, self.shard, group_id, pattern, names, as_of)
                )
        self._matching.remove((group_id, pattern))

    # Time

    def notice_deadlines(self) -> None:
        """Call after anything that may have set a deadline sooner than all the others."""
        next_ms = self.shard.deadlines.next_check_ms
        if next_ms is not None and (self._wakes_at_ms is None or next_ms < self._wakes_at_ms):
            self._wake_sooner.notify()

    async def judged(self, as_of_ms: int) -> None:
        """Wait until every deadline that had come by then has been acted on."""

        def is_judged() -> bool:
            next_ms = self.shard.deadlines.next_check_ms
            return self.unavailable is not None or next_ms is None or next_ms > as_of_ms

        await self._clock.until(is_judged, self._timed_out, 2 * _GRACE_MS_MAX)

    async def _watch_deadlines(self) -> None:
        while True:
            now_ms = self._clock.monotonic_ms()
            self._wakes_at_ms = due_ms = self.shard.deadlines.next_check_ms
            if due_ms is None or due_ms > now_ms:
                left_ms = None if due_ms is None else due_ms - now_ms
                await self._clock.wait((self._wake_sooner,), left_ms)
                continue
            # If the loop has stalled, heartbeats that came in time are still in their sockets.
            # Let those be read, for longer the later we are, and then judge as of this moment:
            # a second stall cannot count against anyone, nor a busy loop put it off for ever.
            await self._clock.sleep(min(1 + now_ms - due_ms, _GRACE_MS_MAX))
            await self._time_out(as_of_ms=now_ms)
            self._timed_out.notify()

    async def _time_out(self, as_of_ms: int) -> None:
        for done in count(1):
            if (due := self.shard.deadlines.pop_due(as_of_ms)) is None:
                return
            step = self.new_step()
            run_stages(dispatch.time_out(self.shard, due, step), self.write)
            self.carry_out(step)
            # A consumer group looks at all its members and topics each time that one is removed.
            if done % _SLICE == 0 or isinstance(self.shard.group(due[0]), ConsumerGroup):
                await let_others_run()

    async def _sweep_now_and_then(self) -> None:
        while True:
            await self._clock.sleep(self._settings.offsets_retention_check_interval_ms)
            for done, group_id in enumerate(list(self.shard.stored), 1):
                self._clean_up(self.shard.sweep(group_id, self._clock.wall_ms()))
                if done % _SLICE == 0:
                    await let_others_run()


def _client_error(failure: ApiError | Malformed) -> Error:
    if isinstance(failure, ApiError) and failure.code in COORDINATOR_ERRORS:
        return COORDINATOR_ERRORS[failure.code]
    return Error.UNKNOWN_SERVER_ERROR  # Too large for a batch, or for a field.
