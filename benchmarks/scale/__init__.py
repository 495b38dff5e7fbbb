"""Each job at its size and at a tenth of it. Time and memory may grow no faster than the job."""

import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from ..brokers import KAFKA, Contender
from ..method import progress
from ..topics import WrongAnswer
from . import big_log, connections, groups, mixed, partitions
from .figures import Figures, Pair, table

T = TypeVar("T")


class _Job(NamedTuple):
    heading: str
    size: int
    measure: Callable[[Contender, Path, int, float], Figures]


_JOBS = {
    "partitions": [
        _Job("Partitions on one broker", partitions.PARTITIONS, partitions.measure_alone),
        _Job("Partitions on each of three", partitions.PARTITIONS, partitions.measure_failover),
    ],
    "connections": [_Job("Connections", connections.CONNECTIONS, connections.measure)],
    "groups": [
        _Job("Groups of each protocol", groups.GROUPS, groups.measure_groups),
        _Job("Members of one group", groups.MEMBERS, groups.measure_members),
    ],
    "big-log": [_Job("Megabytes of log", big_log.MEGABYTES, big_log.measure)],
}
PARTS: list[str] = [*_JOBS, "mixed"]


def run(
    parts: Iterable[str],
    contenders: Mapping[str, Contender],
    scratch: Path,
    scale: float,
    seconds: float,
) -> Iterator[str]:
    """Yield Markdown tables. `scale` multiplies every size, and `seconds` sets the rests."""
    parts = list(parts)
    jobs = [job for part in parts for job in _JOBS.get(part, ())]
    for job in jobs:
        yield _run_job(job, contenders, scratch, scale, seconds)
    ours = {name: each for name, each in contenders.items() if name != KAFKA}
    if "mixed" in parts and ours:
        yield _run_mixed(ours, scratch, mixed.SECONDS * scale)


def _run_job(
    job: _Job, contenders: Mapping[str, Contender], scratch: Path, scale: float, seconds: float
) -> str:
    tenth, full = (max(round(job.size * scale * share), 1) for share in (0.1, 1))
    notes: list[str] = []

    def measure(name: str, size: int) -> Figures:
        progress(f"{job.heading}, {size:,}: {name}")
        try:
            return _in_folder(scratch, lambda it: job.measure(contenders[name], it, size, seconds))
        except WrongAnswer as failure:
            if name != KAFKA:
                raise
            notes.append(f"{name} failed at {size:,}: {str(failure).splitlines()[0]}.")
            return {}

    results = {name: Pair(measure(name, tenth), measure(name, full)) for name in contenders}
    return "\n\n".join([table(job.heading, (f"{tenth:,}", f"{full:,}"), results), *notes])


def _run_mixed(contenders: Mapping[str, Contender], scratch: Path, seconds: float) -> str:
    results: dict[str, Pair] = {}
    for name, contender in contenders.items():
        progress(f"Mixed load, {seconds:,g} s: {name}")
        results[name] = _in_folder(scratch, partial(mixed.measure, contender, seconds=seconds))
    return table("Mixed load", (f"{seconds / 10:,g} s", f"{seconds:,g} s"), results)


def _in_folder(scratch: Path, measure: Callable[[Path], T]) -> T:
    """The data is deleted as soon as the measuring ends."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        try:
            return measure(Path(folder))
        # The tests' clients, which the jobs use, check their answers by assertions.
        except (AssertionError, ConnectionError, TimeoutError, subprocess.TimeoutExpired) as error:
            raise WrongAnswer(str(error) or repr(error)) from error
