"""A job and a partition's leader are killed in mid-stream, and the results do not show it."""

import json
import os
import signal

import pytest

from support.archives import archived, in_topic
from support.cluster import Cluster
from support.flights import WEEKLY_DELAYS, weekly_delays
from support.pipeline import latest, ottla, send
from support.spark import in_background

pytestmark = [pytest.mark.jvm, pytest.mark.timeout(900)]


@pytest.fixture
def cluster(server_type, tmp_path, sample):
    with Cluster(server_type, tmp_path) as cluster:
        cluster.create_topic("flights", [1, 2, 3], [2, 3, 1], [3, 1, 2])
        send(cluster.bootstrap_servers, "flights", sample, key=lambda row: row["carrier"])
        yield cluster


@pytest.fixture
def survive(cluster, sample, every, tmp_path):
    """Each kill of the job comes while it is in a micro-batch that it has logged."""

    def survive(*command):
        kills = 3 if every == 1 else 1
        command += "-b", cluster.bootstrap_servers, "--checkpoint", tmp_path / "place", "--once"
        command += "--batch-records", len(sample) // (4 * kills)
        log = tmp_path / "place/spark"
        for turn in range(kills):
            with in_background(tmp_path / "job.log", *command) as job:
                job.wait_for((log / f"offsets/{3 * turn + 1}").exists)
                cluster[leader := cluster.partition("flights", turn).leader_id].kill()
                job.wait_for((log / f"offsets/{3 * turn + 2}").exists)
            assert not (log / f"commits/{4 * kills - 1}").exists()
            cluster.start(leader)
            cluster.wait_for_partition("flights", turn, isr=[1, 2, 3])
        done = ottla(*command)
        assert done.status == 0, done.stderr

    return survive


@pytest.mark.soak
def test_the_archive_holds_each_offset_once(survive, cluster, sample, tmp_path):
    survive("spark", "archive", "flights", tmp_path / "lake")

    rows = archived(tmp_path / "lake")
    assert len(rows) == len(sample)
    assert rows == in_topic(cluster.bootstrap_servers, "flights")


def test_the_aggregates_are_unchanged(survive, cluster, sample):
    survive("spark", "aggregate", "flights", "--to", "weeks", *WEEKLY_DELAYS)

    found = latest(cluster.bootstrap_servers, "weeks")
    assert {tuple(json.loads(key).values()): row for key, row in found.items()} == {
        (row["origin"], row["window_start"]): row for row in weekly_delays(sample)
    }


@pytest.mark.soak
def test_a_job_reports_an_outage_and_goes_on_after_it(start_broker, tmp_path):
    servers = (broker := start_broker()).bootstrap_servers
    send(servers, "t", [b"before"])
    command = "spark", "archive", "t", "lake", "--every", "1s", "-b", servers
    with in_background(tmp_path / "job.log", *command) as job:
        job.wait_for("batch 0, 1 record,")
        broker.kill()
        job.wait_for(f"Warning: cannot connect to {servers}")
        send(broker.start().bootstrap_servers, "t", [b"after"])
        job.wait_for("The broker is back")
        job.wait_for("batch 1, 1 record,")
        os.killpg(job.process.pid, signal.SIGINT)
        assert job.process.wait(60) == 130

    assert archived(tmp_path / "lake") == in_topic(servers, "t")
