"""Places in a log as users name them: an end, an offset, a distance from an end, or a time."""

import re
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

from ..protocol.topics import TopicPartition
from .cluster import Cluster
from .inputs import INT64_MAX, parse_duration_ms
from .mistakes import Mistake
from .offsets import EARLIEST, LATEST, NO_OFFSET, Offsets, list_offsets


class Anchor(Enum):
    START = auto()
    END = auto()
    OFFSET = auto()
    TIME = auto()


class Position(NamedTuple):
    anchor: Anchor
    number: int = 0  # A distance from the start or the end, an offset, or a timestamp.


_WORDS = {
    **dict.fromkeys(["start", "beginning", "earliest"], Position(Anchor.START)),
    **dict.fromkeys(["end", "latest"], Position(Anchor.END)),
}
_SIGNS = {"+": Anchor.START, "-": Anchor.END, "": Anchor.OFFSET}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_position(text: str, option: str, now_ms: int, a_time: str = "@TIME") -> Position:
    if word := _WORDS.get(text.lower()):
        return word
    if text.startswith("@"):
        # Negative timestamps have meanings of their own, and no record is older than 0.
        return Position(Anchor.TIME, max(_parse_time_ms(text[1:], option, now_ms), 0))
    if not (match := re.fullmatch(r"([+-]?)([0-9]+)", text)):
        raise Mistake(f"{option}: {text!r} is not start, end, an offset, +N, -N or {a_time}")
    if len(match[2]) > 19 or int(match[2]) > INT64_MAX:
        raise Mistake(f"{option}: {text} is too large for an offset")
    return Position(_SIGNS[match[1]], int(match[2]))


async def resolve(
    cluster: Cluster,
    partitions: Collection[TopicPartition],
    position: Position,
    *,
    read_committed: bool = False,
) -> Offsets:
    """Find a position in each partition. One outside a log becomes the nearer end of it."""
    starts = await list_offsets(cluster, partitions, EARLIEST)
    anchor, number = position
    stable = read_committed and anchor is not Anchor.OFFSET  # One may wait behind a transaction.
    ends = await list_offsets(cluster, partitions, LATEST, read_committed=stable)
    match anchor:
        case Anchor.START:
            wanted = {partition: starts[partition] + number for partition in partitions}
        case Anchor.END:
            wanted = {partition: ends[partition] - number for partition in partitions}
        case Anchor.TIME:
            found = await list_offsets(cluster, partitions, number, read_committed=read_committed)
            wanted = {p: ends[p] if found[p] == NO_OFFSET else found[p] for p in partitions}
        case Anchor.OFFSET:
            last = max(partitions, key=ends.__getitem__)
            if number > ends[last]:
                raise past_the_end(number, last, ends[last])
            wanted = dict.fromkeys(partitions, number)
    return {p: max(min(wanted[p], ends[p]), starts[p]) for p in partitions}


def past_the_end(offset: int, partition: TopicPartition, end_offset: int) -> Mistake:
    return Mistake(f"offset {offset} is past the end of {partition}, which is {end_offset}")


def _parse_time_ms(text: str, option: str, now_ms: int) -> int:
    if text.startswith("-"):
        return now_ms - parse_duration_ms(text[1:], option, INT64_MAX)
    # The length tells seconds from milliseconds, for any time from 2001 to 2286.
    if re.fullmatch(r"[0-9]{13}", text):
        return int(text)
    if re.fullmatch(r"[0-9]{10}", text):
        return int(text) * 1000
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise Mistake(
            f"{option}: {text!r} is not a time such as 2025-06-01, 2025-06-01T12:00:00+02:00, "
            "-1h30m, or 13 digits of milliseconds or 10 of seconds since 1970"
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1)
