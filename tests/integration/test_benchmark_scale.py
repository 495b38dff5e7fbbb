"""Each job fails unless every answer that it gets is right."""

import re
import subprocess
import sys

import pytest

from ottla.benchmarks.brokers import Contender
from ottla.benchmarks.scale import big_log, groups, partitions
from support.tools import ROOT

pytestmark = pytest.mark.ottla_only("starts its own brokers")

# At a tenth, at full size, and the growth, which a figure of 0 does not have.
FIGURES = r"(\| [\d,.]+ ){2}\| ([\d,.]+|-) \|$"


def test_the_command_gives_figures_at_both_sizes_and_leaves_no_data(tmp_path):
    brief = ["--brokers=ottla", "--scale=0.001", "--seconds=0.01", f"--directory={tmp_path}"]
    done = subprocess.run(
        [sys.executable, ROOT / "benchmarks/run.py", "connections", "mixed", *brief],
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    assert not list(tmp_path.iterdir())
    tables = [each.splitlines() for each in done.stdout.split("\n\n") if each.startswith("|")]
    assert [table[0] for table in tables] == [
        "| Connections | Unit | Ottla full, 1 | Ottla full, 5 | Growth |",
        "| Mixed load | Unit | Ottla full, 0.18 s | Ottla full, 1.8 s | Growth |",
    ]
    assert [row for table in tables for row in table[2:] if not re.search(FIGURES, row)] == []


@pytest.mark.parametrize(
    "measure",
    [
        partitions.measure_alone,
        partitions.measure_failover,
        groups.measure_groups,
        groups.measure_members,
        big_log.measure,
    ],
)
def test_the_other_jobs_give_figures(measure, tmp_path):
    assert measure(Contender("full"), tmp_path, 6, 0.01)
