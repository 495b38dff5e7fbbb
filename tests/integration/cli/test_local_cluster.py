"""`ottla serve --brokers N`, and the client commands on the cluster that it runs."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from support.security import AUTHORIZER, Authority
from support.servers import clean_environment, free_port
from support.waiting import wait_until

pytestmark = pytest.mark.ottla_only


class Serve:
    def __init__(self, directory, log, arguments, env):
        self._log = log
        with log.open("wb") as stderr:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "ottla", "serve", "--port", "0", *map(str, arguments)],
                cwd=directory,
                env=clean_environment() | env,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                start_new_session=True,
            )

    def ready(self):
        line = self.process.stdout.readline()
        assert line.startswith("Ottla is listening on "), self.log()
        return line.removeprefix("Ottla is listening on ").strip()

    def failure(self):
        assert self.process.wait(60) == 1, self.log()
        assert self.process.stdout.read() == ""
        assert not self.survivors()
        (line,) = [each for each in self.log().splitlines() if "ottla: " in each]
        return line

    def log(self):
        return self._log.read_text()

    def pids(self):
        return {int(n): int(pid) for n, pid in re.findall(r"Node (\d+) has pid (\d+)", self.log())}

    def survivors(self):
        def runs(pid):  # An orphan stays a zombie where nothing reaps it, as in some containers.
            state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True)
            return state.stdout.strip()[:1] not in (b"", b"Z")

        return [pid for pid in self.pids().values() if runs(pid)]


@pytest.fixture
def serve(tmp_path):
    started = []

    def start(*arguments, env=None):
        started.append(Serve(tmp_path, tmp_path / f"{len(started)}.log", arguments, env or {}))
        return started[-1]

    yield start
    for each in started:
        with each.process:
            each.process.kill()
        for pid in each.survivors():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        assert "Traceback" not in each.log(), each.log()


def test_commands_ride_out_the_death_of_a_leader_which_then_comes_back(serve, ottla_at):
    cluster = serve("--brokers", 3, "--topic", "orders", "--set", "offsets.topic.num.partitions=1")
    ottla = ottla_at(cluster.ready())
    (orders,) = ottla.json("topic", "describe", "orders")
    assert orders["replicas"] == 3
    assert {s["setting"]: s["value"] for s in orders["settings"]}["min.insync.replicas"] == "2"
    leader = orders["partitions"][0]["leader"]
    lines = [b"%d\n" % number for number in range(2000)]
    producer = ottla.start("produce", "orders")
    consumer = ottla.start("consume", "orders", "-g", "billing", "-n", len(lines))
    producer.stdin.write(b"".join(lines[:1000]))
    first = consumer.stdout.readline()

    os.kill(cluster.pids()[leader], signal.SIGKILL)
    _, said = producer.communicate(b"".join(lines[1000:]), timeout=60)
    assert producer.returncode == 0, said
    assert first + consumer.communicate(timeout=60)[0] == b"".join(lines)
    assert consumer.returncode == 0
    assert ottla.json("group", "describe", "billing")[0]["lag"] == 0
    ottla("produce", "made-with-one-down", stdin=b"x")
    assert f"bring it back: kill -USR1 {cluster.process.pid}" in cluster.log()

    cluster.process.send_signal(signal.SIGUSR1)
    assert ottla.health("--wait")["brokers"] == [1, 2, 3]

    os.killpg(cluster.process.pid, signal.SIGINT)  # As a terminal does for Ctrl-C.
    assert cluster.process.wait(60) == 0
    assert cluster.process.stdout.read() == ""
    assert not cluster.survivors()
    assert len(re.findall(r"(?m)^\[node \d\] .* every log flushed", cluster.log())) == 3


def test_data_outlives_a_killed_supervisor_and_wrong_starts(serve, ottla_at, tmp_path):
    (tmp_path / "my.properties").write_text("num.partitions=2\nnum.io.threads=8\n")
    variables = {"KAFKA_DEFAULT_REPLICATION_FACTOR": "4", "KAFKA_LOG_DIRS": "data"}
    first = serve("my.properties", "--brokers", 4, env=variables)
    ottla = ottla_at(first.ready())
    ottla("produce", "orders", stdin=b"kept")
    (orders,) = ottla.json("topic", "list")
    assert (orders["partitions"], orders["replicas"]) == (2, 4)
    assert first.log().count("num.io.threads") == 1
    assert "in use by another" in serve("--brokers", 4, env=variables).failure()

    os.kill(first.pids()[4], signal.SIGSTOP)
    first.process.kill()
    wait_until(lambda: not first.survivors(), "the nodes to stop")

    for wrong in ["--brokers", 3], [], ["--data-dir", "data/node-1"]:
        line = serve(*wrong, env={"KAFKA_LOG_DIRS": "data"}).failure()
        assert "Start it with --brokers 4" in line
    assert "not other" in serve("--brokers", 4, "--cluster-id", "other", env=variables).failure()
    again = serve("--brokers", 4, env=variables)
    assert ottla_at(again.ready()).lines("consume", "orders", "-e") == ["kept"]
    again.process.terminate()
    assert again.process.wait(60) == 0
    assert not again.survivors()
    verify = [sys.executable, "-m", "ottla", "log", "verify", tmp_path / "data"]
    assert b"node-4/orders-1" in subprocess.check_output(verify)


def test_a_second_signal_kills_the_nodes(serve):
    cluster = serve("--brokers", 2)
    cluster.ready()
    # Suspended meanwhile, so that the nodes cannot finish stopping between the two.
    for number in signal.SIGSTOP, signal.SIGINT, signal.SIGTERM, signal.SIGCONT:
        cluster.process.send_signal(number)
    assert cluster.process.wait(60) - 128 in (signal.SIGINT, signal.SIGTERM)
    assert not cluster.survivors()


def test_it_ends_with_its_last_node(serve):
    cluster = serve("--brokers", 2)
    cluster.ready()
    for pid in cluster.pids().values():
        os.kill(pid, signal.SIGKILL)
    assert "the last node" in cluster.failure()


def test_a_single_nodes_data_is_not_taken_for_a_cluster(serve):
    single = serve("--brokers", 1)
    single.ready()
    assert not single.pids()
    single.process.terminate()
    single.process.wait(60)
    assert "Start it without --brokers" in serve("--brokers", 3).failure()


def test_a_node_that_cannot_start_stops_the_rest(serve, tmp_path):
    (tmp_path / "ottla-data").mkdir()
    (tmp_path / "ottla-data" / "node-2").touch()
    assert "node 2 did not start: " in serve("--brokers", 3).failure()


def test_a_topic_that_cannot_be_made_stops_the_cluster(serve):
    cluster = serve("--brokers", 2, "--topic", "t:20000")
    assert "cannot create topic 't'" in cluster.failure()


def test_a_taken_port_leaves_nothing_written(serve, tmp_path):
    with socket.create_server(("127.0.0.1", port := free_port())):
        line = serve("--brokers", 2, "--port", port - 1).failure()
    assert "Address already in use" in line
    assert not (tmp_path / "ottla-data").exists()


def test_a_secured_cluster_needs_settings_only_for_its_clients(serve, ottla_at, tmp_path):
    authority = Authority(tmp_path / "tls")
    settings = {
        "listeners": "SASL_SSL://127.0.0.1:0",
        "sasl.enabled.mechanisms": "SCRAM-SHA-256",
        "ssl.keystore.location": authority.issue("node"),
        "authorizer.class.name": AUTHORIZER,
        "super.users": "User:admin",
    }
    cluster = serve(
        *("--brokers", 3, "--topic", "orders"),
        *(f"--set={name}={value}" for name, value in settings.items()),
        *("--add-scram", "SCRAM-SHA-256=[name=admin,password=s3cret]"),
    )
    servers = cluster.ready()
    assert re.fullmatch(", ".join([r"SASL_SSL://127\.0\.0\.1:\d+"] * 3), servers)
    login = [f"-Xssl.ca.location={authority.path}", "-Xsasl.mechanism=SCRAM-SHA-256"]
    login += "-Xsasl.username=admin", "-Xsasl.password=s3cret"
    ottla_at(servers)("produce", "orders", *login, stdin=b"to two replicas or more")
    assert "Listener CONTROLLER is SASL_PLAINTEXT" in cluster.log()
    assert "s3cret" not in cluster.log()
