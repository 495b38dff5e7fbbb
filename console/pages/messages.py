"""The message browser, its live tail, and one record in full."""

import asyncio
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

from starlette.responses import Response

from ...client.inputs import INT64_MAX, pick_partitions
from ...client.mistakes import Mistake
from ...client.offsets import EARLIEST, LATEST, Offsets, list_offsets
from ...client.positions import Anchor, Position, parse_position, resolve
from ...protocol.topics import TopicPartition
from ...registry.errors import RegistryError
from ...registry.formats.schema import InvalidSchema
from ...registry.source import SchemaSource
from ..scan import Found, Scanned, Spans, scan
from ..values import ShownRecord, holds, show_record
from ..visit import Fields, NotFound, Visit
from .topics import topic_in

PARTITIONS_MAX = 2000  # Read together. A page's address holds an offset for each.

_RECORDS_A_PAGE = 50
_RECORDS_A_POLL = 100
_DECODING_S = 5
_HEADERS_IN_A_ROW = 20
_HEADERS_IN_FULL = 500


class _NoSchemas:
    """Records are shown raw, with the reason, to someone who cannot read the registry."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InvalidSchema(self._reason)

    by_id = by_guid = by_subject = _refuse


async def browse(visit: Visit) -> Response:
    topic = topic_in(visit)
    partitions = await visit.cluster.partitions(topic)
    context = {"topic": topic, "partition_count": len(partitions)}
    try:
        return visit.page("messages.html", **context, **await _page_of(visit, partitions))
    except Mistake as error:
        return visit.page("messages.html", error, **context)


async def _page_of(visit: Visit, partitions: Sequence[TopicPartition]) -> dict[str, Any]:
    query, chosen = visit.query, _chosen(visit, partitions)
    logs = await _logs(visit, chosen)
    newest_first = query["order"] != "oldest" if query["order"] else not query["from"].strip()
    if cursor := query["before"] or query["after"]:
        backwards, edges = bool(query["before"]), _read_cursor(cursor, chosen)
    else:
        backwards, edges = newest_first, await _sought(visit, logs, newest_first)
    edges = {p: min(max(edges.get(p, 0), log.start), log.stop) for p, log in logs.items()}
    spans = {
        p: range(log.start, edges[p]) if backwards else range(edges[p], log.stop)
        for p, log in logs.items()
    }
    scanned, records = await _scan(visit, spans, _RECORDS_A_PAGE, backwards)
    reached = {p: rest.stop if backwards else rest.start for p, rest in scanned.rest.items()}
    lows, highs = (reached, edges) if backwards else (edges, reached)
    older = newer = None
    # An offline partition keeps its place in the cursor, for when it is back.
    kept = _read_cursor(cursor, chosen) if cursor else {}
    if any(lows[p] > log.start for p, log in logs.items()):
        older = visit.here(before=_cursor(kept | lows, chosen), after=None)
    if any(highs[p] < log.stop for p, log in logs.items()):
        newer = visit.here(after=_cursor(kept | highs, chosen), before=None)
    return {
        "records": records if backwards == newest_first else records[::-1],
        "scanned": scanned,
        "older": older,
        "newer": newer,
        "newest_first": newest_first,
        "total": sum(map(len, logs.values())),
        "offline": [each.partition for each in chosen if each not in logs],
        "tail_from": _cursor(highs, chosen) if newest_first and not newer else None,
    }


async def tail(visit: Visit) -> Response:
    """The newest records since a cursor. The server holds nothing between two of these."""
    if visit.site.tailing.locked():
        return Response(status_code=429)
    async with visit.site.tailing:
        topic = topic_in(visit)
        chosen = _chosen(visit, await visit.cluster.partitions(topic))
        logs, seen = await _logs(visit, chosen), _read_cursor(visit.query["after"], chosen)
        spans = {p: range(max(seen.get(p, 0), log.start), log.stop) for p, log in logs.items()}
        scanned, records = await _scan(visit, spans, _RECORDS_A_POLL, True)
    return visit.page(
        "tail.html",
        topic=topic,
        records=records,
        cursor=_cursor(seen | {p: log.stop for p, log in logs.items()}, chosen),
        skipped=sum(map(len, scanned.rest.values())),
    )


async def one_record(visit: Visit) -> Response:
    topic, path = topic_in(visit), Fields(visit.request.path_params)
    number = path.number("partition", "the partition") or 0
    offset = path.number("offset", "the offset", most=INT64_MAX) or 0
    (partition,) = pick_partitions(await visit.cluster.partitions(topic), [number])
    log = (await _logs(visit, [partition])).get(partition, range(0))
    span = range(offset, offset + (offset in log))
    async with visit.site.scanning:
        scanned = await scan(visit.cluster, {partition: span}, 1)
    if not scanned.found:
        raise NotFound(
            next(iter(scanned.problems), f"{partition} has no record at offset {offset}")
        )
    if (part := visit.query["download"]) in ("key", "value"):
        attachment = f'attachment; filename="{partition}-{offset}.{part}"'
        data, headers = getattr(scanned.found[0].record, part), {"content-disposition": attachment}
        return Response(data, headers=headers, media_type="application/octet-stream")
    (record,) = await _shown(await _schemas(visit), scanned.found, _HEADERS_IN_FULL)
    return visit.page("record.html", topic=topic, record=record)


def _chosen(visit: Visit, partitions: Sequence[TopicPartition]) -> list[TopicPartition]:
    number = visit.query.number("partition", "the partition")
    if number is None and len(partitions) > PARTITIONS_MAX:
        raise Mistake(f"choose a partition: at most {PARTITIONS_MAX:,} are read together")
    return pick_partitions(partitions, [] if number is None else [number])


async def _logs(visit: Visit, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, range]:
    """The offsets of those that are online."""
    cluster, committed = visit.cluster, bool(visit.query["committed"])
    starts = await list_offsets(cluster, partitions, EARLIEST, skip_offline=True)
    ends = await list_offsets(cluster, starts, LATEST, read_committed=committed, skip_offline=True)
    return {p: range(starts[p], max(ends[p], starts[p])) for p in partitions if p in ends}


def position_in(text: str, label: str, now_ms: int) -> Position:
    """As the command line has them, but a date or a duration needs no `@`."""
    is_time = re.match(r"[0-9]{4}-|-[0-9.]+[a-z]", text)
    a_time = "a time such as -15m or 2025-06-01T12:00"
    return parse_position(f"@{text}" if is_time else text, label, now_ms, a_time)


async def _sought(visit: Visit, logs: Spans, backwards: bool) -> Offsets:
    if not (text := visit.query["from"].strip()) or not logs:
        return {p: log.stop if backwards else log.start for p, log in logs.items()}
    anchor, number = position_in(text, "From", visit.cluster.clock.wall_ms())
    number += backwards and anchor in (Anchor.OFFSET, Anchor.TIME)  # What is named is shown.
    if anchor is Anchor.OFFSET:
        return dict.fromkeys(logs, number)
    return await resolve(visit.cluster, logs, Position(anchor, number))


def _cursor(offsets: Mapping[TopicPartition, int], chosen: Iterable[TopicPartition]) -> str:
    return ".".join(str(offsets.get(each, 0)) for each in chosen)


def _read_cursor(text: str, chosen: Iterable[TopicPartition]) -> Offsets:
    if not re.fullmatch(r"[0-9]{1,19}(\.[0-9]{1,19})*", text):
        raise Mistake("this link's place in the topic is damaged")
    return dict(zip(chosen, map(int, text.split(".")), strict=False))


async def _scan(
    visit: Visit, spans: Spans, count: int, backwards: bool
) -> tuple[Scanned, list[ShownRecord]]:
    if not any(spans.values()):
        return Scanned(dict(spans)), []
    source, needle = await _schemas(visit), visit.query["q"].strip().casefold()
    async with visit.site.scanning:
        scanned = await scan(
            *(visit.cluster, spans, count),
            backwards=backwards,
            read_committed=bool(visit.query["committed"]),
            matches=partial(holds, source, needle) if needle else None,
        )
        return scanned, await _shown(source, scanned.found, _HEADERS_IN_A_ROW)


async def _shown(source: SchemaSource, found: list[Found], headers_max: int) -> list[ShownRecord]:
    deadline = time.monotonic() + _DECODING_S
    late = _NoSchemas("this page has taken too long to decode; open the record by itself")

    def show(each: Found) -> ShownRecord:
        return show_record(source if time.monotonic() < deadline else late, *each, headers_max)

    return await asyncio.to_thread(list, map(show, found))


async def _schemas(visit: Visit) -> SchemaSource:
    try:
        return await visit.site.registry.read(visit.cluster)
    except RegistryError as error:
        return _NoSchemas(error.message)
