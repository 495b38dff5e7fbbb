"""What a job measures, and its table: each figure at a tenth of the size and at all of it."""

from collections.abc import Mapping
from typing import NamedTuple

from ..brokers import KAFKA

# By what they are and their unit, in the order of the table.
Figures = dict[tuple[str, str], float]


class Pair(NamedTuple):
    tenth: Figures
    full: Figures


def table(heading: str, sizes: tuple[str, str], results: Mapping[str, Pair]) -> str:
    """A figure that a broker could not give is shown as a dash."""
    growing = [name for name in results if name != KAFKA]
    header = [heading, "Unit", *(f"{name}, {size}" for name in results for size in sizes)]
    header += ["Growth" if len(growing) == 1 else f"Growth, {name}" for name in growing]
    lines = [header]
    measured = sorted((figures for pair in results.values() for figures in pair), key=len)
    for key in measured[-1]:
        cells = [_number(figures.get(key)) for pair in results.values() for figures in pair]
        lines.append([*key, *cells, *(_growth(results[name], key) for name in growing)])
    first, *rows = (f"| {' | '.join(cells)} |" for cells in lines)
    return "\n".join([first, "|---|---|" + "--:|" * (len(header) - 2), *rows])


def _growth(pair: Pair, key: tuple[str, str]) -> str:
    tenth, full = pair.tenth.get(key), pair.full.get(key)
    return _number(full / tenth if tenth and full is not None else None)


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
