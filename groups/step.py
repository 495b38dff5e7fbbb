"""What a decision about membership is handed, and what it leaves for the driver to do."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from ..protocol.errors import ApiError, Error
from ..protocol.messages.join_group import JoinGroupResponse
from ..protocol.messages.sync_group import SyncGroupResponse
from .codec import GroupRecord, Record

T = TypeVar("T")

# A decision in stages. It yields a batch of records, and resumes once they are appended and
# replayed, or gets the log's refusal as an `ApiError`. Nothing else runs in between. Any stage
# may be the last that a failover leaves, so each must leave a whole group.
Writes = Generator[Sequence[Record], None, T]

# Stands for a JoinGroup or SyncGroup, which may be answered by a much later step.
Ticket = int

Reply = JoinGroupResponse | SyncGroupResponse | Error


class PatternToMatch(NamedTuple):
    group_id: str
    pattern: str
    may_describe: Callable[[str], bool]  # Of a topic, for the member whose heartbeat asks.


@dataclass(slots=True)
class Step:
    now_ms: int  # Monotonic, for deadlines.
    wall_ms: int  # For what is stored.
    room_bytes: int = 0  # How much more memory the broker's groups may take.
    # A classic group's finished generations, to write before any reply goes.
    records: list[GroupRecord] = field(default_factory=list)
    replies: dict[Ticket, Reply] = field(default_factory=dict)
    patterns: list[PatternToMatch] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # For the operator's log.

    def has_room_for(self, growth_bytes: int) -> bool:
        return growth_bytes <= max(self.room_bytes, 0)

    def need_room_for(self, growth_bytes: int) -> None:
        if not self.has_room_for(growth_bytes):
            raise ApiError(Error.COORDINATOR_NOT_AVAILABLE)


def run_stages(decision: Writes[T], write: Callable[[Sequence[Record]], None]) -> T:
    try:
        records = next(decision)
        while True:
            try:
                write(records)
            except ApiError as refusal:
                records = decision.throw(refusal)
            else:
                records = next(decision)
    except StopIteration as finished:
        return finished.value
