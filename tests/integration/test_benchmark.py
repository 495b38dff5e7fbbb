import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from support.listing import live_glob
from support.tools import ROOT, weed
from support.waiting import wait_until

pytestmark = pytest.mark.ottla_only("starts its own brokers")

FIGURE = r"\| ([\d,.]+) \([\d,.]+-[\d,.]+\) "


def command(directory, arguments):
    brief = ["--rounds=1", "--seconds=0.1", "--warm-rounds=0", f"--directory={directory}"]
    return [
        sys.executable,
        ROOT / "benchmarks/run.py",
        "--brokers=ottla",
        *brief,
        *arguments.split(),
    ]


def first_table(directory, arguments):
    done = subprocess.run(command(directory, arguments), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    assert not list(directory.iterdir())
    header, _, *rows = done.stdout.split("\n\n")[0].splitlines()
    return header, rows


def test_every_load_gives_a_figure_and_leaves_no_data(tmp_path):
    loads = "large lz4 small single flush flush-shared consume latency confluent"
    header, rows = first_table(tmp_path, f"{loads} launch replicated")

    assert header == "| Load | Unit | Ottla full | Ottla framing |"
    assert len(rows) == 13  # Ten loads, memory twice, and the launch.
    for row in rows:
        assert re.search(rf"({FIGURE}){{2}}\|$", row), row


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("small --directory=missing", "cannot write in missing"),
        ("small --brokers=kafka,ottla --chart=.", "is a folder"),
        ("copy --brokers=kafka,ottla --chart=c.svg", "a load or launch"),
        ("cold --megabytes=0", "must be above 0"),
        ("kit --brokers=kafka", "kit measures only Ottla"),
        ("connections --scale=1e9", "needs `ulimit -n"),
        ("small --python=true", "the broker exited"),
    ],
)
def test_a_mistake_is_named(tmp_path, arguments, said):
    done = subprocess.run(
        command(tmp_path, arguments), capture_output=True, text=True, cwd=tmp_path
    )

    assert done.returncode
    assert said in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_run_that_is_ended_prints_what_it_has_finished(tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command(tmp_path, "copy mixed --seconds=0.02"), **pipes) as process:
        next(line for line in process.stderr if line.startswith("Mixed load"))
        wait_until(lambda: live_glob(tmp_path, "*/*/data/meta.properties"))
        process.terminate()
        printed, _ = process.communicate()

    assert printed.startswith("| The limit |")
    assert not list(tmp_path.iterdir())


def test_a_plain_copy_gives_figures_and_leaves_no_data(tmp_path):
    header, rows = first_table(tmp_path, "copy --seconds=0.02")

    assert header == "| The limit | Unit | Plain copy |"
    assert [bool(re.search(rf"{FIGURE}\|$", row)) for row in rows] == [True] * 3


@pytest.mark.jvm
@pytest.mark.soak
def test_kafkas_own_producer_gives_figures_and_they_make_a_chart(tmp_path):
    (data := tmp_path / "data").mkdir()
    both = f"--brokers=kafka,ottla --validation=full --chart={tmp_path / 'chart.svg'}"
    _, (row, _) = first_table(data, f"java {both}")

    title, *_, ratio = row.strip("| ").split(" | ")
    assert {title, ratio.split()[0]} <= set(
        ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()
    )


def test_compaction_gives_figures_and_leaves_no_data(tmp_path):
    """The benchmark fails unless exactly the latest value of each key is left."""
    header, rows = first_table(tmp_path, "compaction --keys=10000")

    assert header == "| Compaction | Unit | Ottla full |"
    assert rows[0].startswith("| compact 50,000 x 100 B over 10,000 keys |")
    assert len(rows) == 5  # The rate, the memory and three delays.
    for row in rows:
        assert re.search(rf"{FIGURE}\|$", row), row


@pytest.mark.soak
def test_cold_reads_give_figures_and_leave_no_data(tmp_path):
    """The benchmark fails unless every batch comes back as it was written."""
    weed()
    header, rows = first_table(tmp_path, "cold --megabytes=5")

    assert header == "| Cold read | Unit | Ottla disk | Ottla folder | Ottla S3 |"
    assert [bool(re.search(rf"({FIGURE}){{3}}\|$", row)) for row in rows] == [True] * 2


def test_quotas_give_figures_and_leave_no_data(tmp_path):
    header, rows = first_table(tmp_path, "quota --seconds=0.02")

    assert header == "| Quota of 1 MB/s | Unit | Ottla full |"
    assert [bool(re.search(rf"{FIGURE}\|$", row)) for row in rows] == [True] * 2


@pytest.mark.soak
def test_metrics_give_ratios_and_leave_no_data(tmp_path):
    header, rows = first_table(tmp_path, "metrics --seconds=0.04")

    assert header == "| Metrics | Unit | Scraped every 15 s | Scraped every second | Off again |"
    assert [bool(re.search(rf"({FIGURE}){{3}}\|$", row)) for row in rows] == [True] * 6


def test_the_test_kit_gives_figures(tmp_path):
    header, rows = first_table(tmp_path, "kit")

    assert header == "| Test kit | Unit | Ottla |"
    assert [bool(re.search(rf"{FIGURE}\|$", row)) for row in rows] == [True] * 3


@pytest.mark.soak
def test_outages_give_figures_and_leave_no_data(tmp_path):
    """The silences are left out, since they last as long as the default timeouts."""
    header, rows = first_table(tmp_path, "kill kill-controller rolling")

    assert header == "| Outage | Unit | Ottla full |"
    figures = [float(re.search(rf"{FIGURE}\|$", row)[1]) for row in rows]
    assert len(figures) == 7  # Two pauses for each, and the failed writes.
    assert [row.split("|")[1] for row, figure in zip(rows, figures, strict=True) if not figure] == [
        " rolling restart: failed writes, confluent-kafka "
    ]


@pytest.mark.jvm
@pytest.mark.soak
@pytest.mark.timeout(600)
def test_the_spark_pipeline_gives_figures_and_leaves_no_data(tmp_path):
    header, rows = first_table(tmp_path, "spark --every=100")

    assert header == "| Spark | Unit | Ottla full |"
    assert rows[0].startswith("| 3,368 flights: all three jobs |")
    assert [bool(re.search(rf"{FIGURE}\|$", row)) for row in rows] == [True] * 7
