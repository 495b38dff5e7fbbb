"""The ratios to Kafka as bars, in SVG. The scale is logarithmic, and Kafka is the line at 1."""

import math
import statistics
from collections.abc import Iterator, Sequence
from html import escape

from .brokers import KAFKA
from .report import Row

_TICKS = 0.25, 0.5, 1, 2, 4, 8, 16, 32
_LEFT, _TOP, _PER_TICK, _BAR = 350, 50, 60, 12
_COLOURS = "#1f6fb2", "#9cc3e4"


def chart(rows: Sequence[Row]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row.rounds if name != KAFKA))
    pitch = _BAR * len(names) + 10
    width, bottom = _x(_TICKS[-1]) + 50, _TOP + pitch * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 10}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(_LEFT - 10, 18, "Times as good as Kafka, on a log scale", "end"),
        _text(_LEFT - 10, _TOP - 14, "Lines span the lowest and highest round", "end"),
    ]
    for number, name in enumerate(names):
        x = _LEFT + 130 * number
        parts += _bar(x, x + _BAR, 8, _COLOURS[number]), _text(x + _BAR + 5, 18, name)
    for tick in _TICKS:
        x, colour = _x(tick), "#333" if tick == 1 else "#ddd"
        parts += (
            f'<path d="M{x} {_TOP - 5}V{bottom}" stroke="{colour}"/>',
            _text(x, _TOP - 10, f"{tick:g}", "middle"),
        )
    for number, row in enumerate(rows):
        parts += _row(row, names, _TOP + pitch * number)
    return "\n".join([*parts, "</svg>\n"])


def _row(row: Row, names: Sequence[str], top: int) -> Iterator[str]:
    yield _text(_LEFT - 10, top + _BAR * len(names) // 2 + 4, row.title, "end")
    for number, name in enumerate(names):
        ratio, y = statistics.median(ratios := row.ratios(name)), top + _BAR * number
        lowest, highest = _x(min(ratios)), _x(max(ratios))
        start, end = sorted((_x(1), _x(ratio)))
        yield _bar(start, end, y, _COLOURS[number])
        yield f'<path d="M{lowest} {y + (_BAR - 1) / 2}H{highest}" stroke="black"/>'
        yield _text(max(end, highest) + 4, y + _BAR - 2, f"{ratio:.{1 if ratio >= 10 else 2}f}")


def _x(ratio: float) -> int:
    shown = min(max(ratio, _TICKS[0]), _TICKS[-1])
    return _LEFT + round(_PER_TICK * math.log2(shown / _TICKS[0]))


def _bar(start: int, end: int, y: int, colour: str) -> str:
    return f'<rect x="{start}" y="{y}" width="{end - start}" height="{_BAR - 1}" fill="{colour}"/>'


def _text(x: int, y: int, text: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text, quote=False)}</text>'
