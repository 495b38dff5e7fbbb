"""A group's lag over time: the samples, and where a chart of them puts each."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from ..runtime.recent import remember

_GROUPS_MAX = 100
_SAMPLES_MAX = 1200
_SPAN_MS_MAX = 3_600_000
_SPAN_MS_MIN = 60_000
_SPACING_MS = 1000
_GAP_MS = 10_000  # A page samples every 3 s, unless its tab is hidden or the cluster is down.


class Sample(NamedTuple):
    time_ms: int
    lag: int


class LagHistory:
    """Kafka keeps none, and the server has no login to watch with. So it is what a visitor saw."""

    def __init__(self) -> None:
        self._samples: dict[str, deque[Sample]] = {}  # The group that was seen last is last.

    def add(self, group: str, sample: Sample) -> list[Sample]:
        samples = self._samples.get(group) or deque(maxlen=_SAMPLES_MAX)
        remember(self._samples, group, samples, most=_GROUPS_MAX)
        while samples and samples[-1].time_ms // _SPACING_MS >= sample.time_ms // _SPACING_MS:
            samples.pop()
        samples.append(sample)
        return [each for each in samples if each.time_ms >= sample.time_ms - _SPAN_MS_MAX]


class Chart(NamedTuple):
    """Points are in percent, from the top left. Nothing is drawn across a gap in the samples."""

    runs: list[list[tuple[float, float]]]
    top: int
    start_ms: int
    end_ms: int


def chart_of(samples: Sequence[Sample]) -> Chart:
    end_ms = samples[-1].time_ms
    start_ms = min(samples[0].time_ms, end_ms - _SPAN_MS_MIN)
    top = _round_above(max(each.lag for each in samples))
    runs: list[list[tuple[float, float]]] = []
    for before, (time_ms, lag) in zip([None, *samples], samples, strict=False):
        if before is None or time_ms - before.time_ms > _GAP_MS:
            runs.append([])
        x, y = (time_ms - start_ms) / (end_ms - start_ms), 1 - lag / top
        runs[-1].append((round(100 * x, 2), round(100 * y, 2)))
    return Chart(runs, top, start_ms, end_ms)


def _round_above(lag: int) -> int:
    """The least round number whose half is round too."""
    unit = 10 ** (len(str(lag)) - 1)
    return next(step * unit for step in (2, 4, 6, 8, 10) if step * unit > lag)
