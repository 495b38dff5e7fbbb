"""The registry's state, which is a replay of its topic and nothing else.

A record of ours counts only if it landed at the offset that it names, so whoever wrote it had seen
all before it. Only records that no longer count get a tombstone. Hence compaction changes nothing:
neither for a replay from the start, nor for one that goes on from any offset, however much later.

The loop replays while threads read. Each method that reads takes its copy in one step.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from ..protocol.records import Record
from .model import Json, Version
from .records import (
    CLEAR_SUBJECT,
    CONFIG,
    DELETE_SUBJECT,
    MODE,
    SCHEMA,
    Change,
    Slot,
    Stamp,
    Unreadable,
    decode_key,
    decode_value,
    encode,
)

_SWEPT_MAX = 500  # In one write.
_BAD_COPY = "so the topic is a copy that did not keep offsets"

Place = tuple[str, int]  # A subject and a version.


class _Holder(NamedTuple):
    key: bytes
    is_ours: bool


class State:
    def __init__(self, topic_id: str = "") -> None:
        self._topic_id = topic_id
        self._last_wins: dict[str, int] = {}  # By origin: how far it has kept its offsets.
        self.end_offset = 0
        self.highest_id = 0  # Ever used. Each of our records repeats it, so it outlives deletes.
        self.configs: dict[str | None, Json] = {}
        self.modes: dict[str | None, str] = {}
        self.unreadable: dict[bytes, str] = {}  # By key, until a tombstone withdraws it.
        self._subjects: dict[str, dict[int, Version]] = {}
        # By an id, a guid, a content's digest, or a place that is referred to.
        self._index: dict[int | str | bytes | Place, dict[Place, Version]] = {}
        self._holders: dict[str | None, dict[Slot, _Holder]] = {}  # By subject.
        self._dead: dict[bytes, None] = {}  # Keys of records that lost, or were superseded.

    def subjects(self) -> list[str]:
        return sorted(self._subjects.copy())

    def versions(self, subject: str, *, deleted: bool = False) -> list[Version]:
        found = sorted(self._subjects.get(subject, {}).copy().items())
        return [each for _, each in found if deleted or not each.deleted]

    def version(self, subject: str, number: int) -> Version | None:
        return self._subjects.get(subject, {}).get(number)

    def find(self, by: int | str | bytes | Place) -> list[Version]:
        """Those with an id, a guid or a digest, or that refer to a place. Some may be deleted."""
        return [each for _, each in sorted(self._index.get(by, {}).copy().items())]

    def records_for(self, changes: Sequence[Change], write: str) -> list[Record]:
        """As one batch, they all land where they must or none does."""
        ids = [each.value.id for each in changes if isinstance(each.value, Version)]
        highest_id = max([self.highest_id, *ids])
        return [
            Record(*encode(change, Stamp(self._topic_id, offset, write), highest_id))
            for offset, change in enumerate(changes, self.end_offset)
        ]

    def tombstones(self) -> list[Record]:
        """They are right wherever they land, since a dead record stays dead."""
        return [Record(key, None) for key in islice(self._dead, _SWEPT_MAX)]

    def replay(self, records: Iterable[Record], end_offset: int) -> list[str]:
        """Take in those that are new. Return the names of the writes that won."""
        won: list[str] = []
        for record in records:
            if record.offset >= self.end_offset and record.key is not None:
                self.unreadable.pop(record.key, None)
                self._dead.pop(record.key, None)
                try:
                    won += self._replay(record.key, record.value, record.offset)
                except Unreadable as why:
                    if record.value is not None:
                        self.unreadable[record.key] = f"offset {record.offset}: {why}"
        self.end_offset = max(self.end_offset, end_offset)
        return won

    def _replay(self, key: bytes, data: bytes | None, offset: int) -> list[str]:
        if (decoded := decode_key(key)) is None:
            return []
        slot, stamp = decoded
        is_ours = stamp is not None
        holder = self._holders.get(slot.subject, {}).get(slot)
        if data is None:
            if holder and (holder.key == key or not (holder.is_ours or is_ours)):
                del self._holders[slot.subject][slot]
                self._set(slot, None, is_ours)
            return []
        if stamp and holder and holder.key == key:
            raise Unreadable(f"it repeats the record at offset {stamp.offset}, {_BAD_COPY}")
        if stamp and not self._has_won(key, stamp, offset):
            return []
        value, highest_id = decode_value(slot, data, is_ours=is_ours)
        self.highest_id = max(self.highest_id, highest_id)
        if holder and is_ours:
            self._retire(slot)
        self._set(slot, value, is_ours)
        self._holders.setdefault(slot.subject, {})[slot] = _Holder(key, is_ours)
        return [stamp.write] if stamp else []

    def _has_won(self, key: bytes, stamp: Stamp, offset: int) -> bool:
        """To take a record of a shifted copy for a loser would give its id out again.

        So a late one from another topic has lost only if a winner is known to hold its place. Any
        other true loser is withdrawn by its tombstone, which came with that topic's next winner.
        """
        if offset == stamp.offset:
            self._last_wins[stamp.origin] = offset
            return True
        is_taken = stamp.offset <= self._last_wins.get(stamp.origin, -1)
        if offset > stamp.offset and (is_taken or stamp.origin == self._topic_id):
            self._dead[key] = None
            return False
        raise Unreadable(f"it was written at offset {stamp.offset}, {_BAD_COPY}")

    def _retire(self, slot: Slot) -> None:
        holder = self._holders[slot.subject].pop(slot)
        # What Confluent's records about a whole subject did may rest on one another.
        if holder.is_ours or slot.keytype not in (DELETE_SUBJECT, CLEAR_SUBJECT):
            self._dead[holder.key] = None

    def _set(self, slot: Slot, value: Any, is_ours: bool) -> None:
        keytype, subject, number = slot
        if keytype in (CONFIG, MODE):
            settings: dict[str | None, Any] = self.configs if keytype == CONFIG else self.modes
            if value is None:
                settings.pop(subject, None)
            else:
                settings[subject] = value
            return
        assert subject is not None
        if number is not None:
            self._put((subject, number), value)
        elif value is not None and keytype == DELETE_SUBJECT:
            for each in self.versions(subject):
                if each.version <= value:
                    self._put((subject, each.version), replace(each, deleted=True))
        elif value is not None:
            self._clear(subject, is_ours)

    def _clear(self, subject: str, is_ours: bool) -> None:
        """Confluent's takes only what is soft-deleted. Ours must not rest on earlier records."""
        for each in self.versions(subject, deleted=True):
            if is_ours or each.deleted:
                self._put((subject, each.version), None)
        for slot in list(self._holders.get(subject, ())) if is_ours else ():
            if slot.keytype in (SCHEMA, DELETE_SUBJECT):
                self._retire(slot)

    def _put(self, place: Place, new: Version | None) -> None:
        subject, number = place
        old = self.version(subject, number)
        names = _names(new)
        if new is not None:
            self._subjects.setdefault(subject, {})[number] = new
            for name in names:
                self._index.setdefault(name, {})[place] = new
        elif old is not None:
            _discard(self._subjects, subject, number)
        for name in _names(old) - names:
            _discard(self._index, name, place)


def _names(version: Version | None) -> set[int | str | bytes | Place]:
    if version is None:
        return set()
    referred = ((each.subject, each.version) for each in version.content.references)
    return {version.id, version.guid, version.content.digest, *referred}


def _discard(nested: dict[Any, dict[Any, Version]], outer: object, inner: object) -> None:
    del nested[outer][inner]
    if not nested[outer]:
        del nested[outer]
