"""A partition's leader as the log of a coordinator. See `state_machine.TransactionalLog`."""

from collections.abc import Sequence

from ..protocol.errors import ApiError, Error, Malformed
from ..runtime.clock import Clock
from ..runtime.state_machine import Entry, KeyValue, Marker, Producer
from ..storage.checkpoints import StorageError
from ..storage.entries import batch_of, read_entries
from ..storage.validation import check_size
from .leader import ACKS_ALL, Leader


class CoordinatorLog:
    def __init__(
        self, leader: Leader, clock: Clock, commit_timeout_ms: int, *, any_size: bool, patient: bool
    ) -> None:
        self._patient = patient
        self._any_size = any_size
        self._leader = leader
        self._clock = clock
        self._commit_timeout_ms = commit_timeout_ms

    @property
    def committed_offset(self) -> int:
        return self._leader.high_watermark

    @property
    def end_offset(self) -> int:
        return self._leader.log.end_offset

    def append(self, records: Sequence[KeyValue]) -> int:
        return self._append(records, None)

    def append_pending(self, records: Sequence[KeyValue], producer: Producer) -> int:
        return self._append(records, producer)

    def append_marker(self, marker: Marker) -> int:
        return self._leader.append_marker(marker).base_offset

    async def committed(self, end_offset: int) -> None:
        await self._leader.committed(end_offset, self._commit_timeout_ms, self._patient)

    async def read(self, offset: int, end_offset: int) -> tuple[Sequence[Entry], int]:
        try:
            found = await read_entries(self._leader.log, offset, end_offset)
        except (StorageError, Malformed, OSError) as error:
            raise ApiError(Error.KAFKA_STORAGE_ERROR, str(error)) from error
        self._leader.check_leading()
        return found

    def _append(self, records: Sequence[KeyValue], producer: Producer | None) -> int:
        now_ms = self._clock.wall_ms()
        header, batch = batch_of(records, now_ms, producer=producer)
        if not self._any_size:
            check_size(len(batch), self._leader.log.config)
        return self._leader.append(header, batch, ACKS_ALL, now_ms).base_offset
