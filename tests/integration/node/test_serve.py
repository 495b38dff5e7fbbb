import shutil
import signal
import socket
import subprocess
import sys

import pytest

from ottla import __version__
from ottla.protocol.messages.metadata import MetadataRequest
from ottla.protocol.settings.resources import ResourceType
from support.requests import append, describe_configs, read_all
from support.servers import clean_environment, free_port
from support.wire import Wire

pytestmark = pytest.mark.ottla_only("Ottla's own command")


@pytest.fixture
def serve(tmp_path):
    """Start `ottla serve`, and return the process and the ports that it says it listens on."""
    started = []

    def start(*arguments, env=None):
        process = subprocess.Popen(
            [sys.executable, "-m", "ottla", "serve", *map(str, arguments)],
            cwd=tmp_path,
            env=clean_environment() | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        line = process.stdout.readline()
        assert line.startswith("Ottla is listening on "), process.stderr.read()
        return process, *(int(each.rpartition(":")[2]) for each in line.split(","))

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_version(ottla):
    assert ottla("--version").stdout == f"ottla {__version__}\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_stops_cleanly_and_starts_again_with_its_data(serve, tmp_path, number):
    process, port = serve("--port", 0, "--topic", "orders:3", "--topic", "audit")
    with Wire(port) as wire:
        topics = wire.call(MetadataRequest(topics=None)).topics
        assert {each.name: len(each.partitions) for each in topics} == {"orders": 3, "audit": 1}
        append(wire, "orders", b"paid")
        process.send_signal(number)
        _, log = process.communicate(timeout=30)
    assert process.returncode == 0
    assert all(" INFO " in line for line in log.splitlines()), log
    assert "orders 0 1" in (tmp_path / "ottla-data/recovery-point-offset-checkpoint").read_text()
    _, port = serve("--port", 0, "--topic", "orders:3")
    with Wire(port) as wire:
        assert [record.value for record in read_all(wire, "orders")] == [b"paid"]


def test_it_serves_on_a_python_without_ctypes(serve, tmp_path):
    (tmp_path / "ctypes.py").write_text("import _ctypes_is_missing\n")
    _, port = serve("--port", 0, "--topic", "orders")  # `-m` puts that folder first on the path.
    with Wire(port) as wire:
        append(wire, "orders", b"paid")
        assert [record.value for record in read_all(wire, "orders")] == [b"paid"]


def test_flags_beat_variables_which_beat_the_file(serve, tmp_path):
    names = ["num.partitions", "group.max.size", "fetch.max.bytes"]
    (tmp_path / "s.properties").write_text("".join(f"{name}=2000\n" for name in names))
    variables = {"KAFKA_GROUP_MAX_SIZE": "3000", "KAFKA_FETCH_MAX_BYTES": "3000"}
    _, port = serve("s.properties", "--port=0", "--set", "fetch.max.bytes=4000", env=variables)
    with Wire(port) as wire:
        found = describe_configs(wire, "1", names, ResourceType.BROKER).configs
    assert {each.name: each.value for each in found} == dict(
        zip(names, ["2000", "3000", "4000"], strict=True)
    )


def test_a_file_in_the_shape_of_kafkas_sample_works_as_it_is(serve, tmp_path):
    port, controller = free_port(), free_port()
    (tmp_path / "server.properties").write_text(f"""
        process.roles=broker,controller
        node.id=1
        controller.quorum.bootstrap.servers=localhost:{controller}
        listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}
        inter.broker.listener.name=PLAINTEXT
        advertised.listeners=PLAINTEXT://localhost:{port},CONTROLLER://localhost:{controller}
        controller.listener.names=CONTROLLER
        listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL
        num.io.threads=8
        socket.send.buffer.bytes=102400
        log.dirs=combined-logs
        share.coordinator.state.topic.min.isr=1
        log.retension.hours=168
    """)
    process, announced = serve("server.properties")
    with Wire(port) as wire:
        (broker,) = wire.call(MetadataRequest(topics=[])).brokers
    assert (broker.host, broker.port, announced) == ("localhost", port, port)
    process.terminate()
    _, log = process.communicate(timeout=30)
    assert "Did you mean log.retention.hours?" in log
    assert log.count("num.io.threads") == 1


def test_each_listener_advertises_its_own_address(serve):
    _, inside, outside = serve(
        "--set=listeners=INSIDE://127.0.0.1:0,OUTSIDE://127.0.0.1:0",
        "--set=advertised.listeners=OUTSIDE://localhost:0",
        "--set=listener.security.protocol.map=INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT",
    )
    for host, port in ("127.0.0.1", inside), ("localhost", outside):
        with Wire(port) as wire:
            (broker,) = wire.call(MetadataRequest(topics=[])).brokers
        assert (broker.host, broker.port) == (host, port)


def assert_one_line(done, expected):
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1, done.stderr
    assert expected in done.stderr


def test_a_taken_port_gets_one_line(ottla, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert_one_line(ottla("serve", "--port", port), f"127.0.0.1:{port}: Address already in use")
    assert not (tmp_path / "ottla-data").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--data-dir", "a-file"], "it is not a directory"),
        (["--data-dir", "a-file/below"], "a-file/below for data"),
        (["--set", "num.partitions=none"], "'none' for num.partitions"),
        (["--set", "num.partitions"], "is not KEY=VALUE"),
        (["--set", "authorizer.class.name=x"], "authorizer.class.name"),
        (["--topic", "a b"], "'a b'"),
        (["--topic", "a:0"], "1 or more"),
        (["--topic", "a", "--set", "default.replication.factor=3"], "replication factor of 3"),
        (["--cluster-id", "a\nb"], "cluster id"),
        (["missing.properties"], "cannot read missing.properties"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_mistake_gets_one_line(ottla, tmp_path, arguments, expected):
    (tmp_path / "a-file").touch()
    assert_one_line(ottla("serve", "--port", 0, *arguments), expected)


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        (["--add-scram", "SCRAM-SHA-256=[name=a,password=b]"], "No listener has TLS or a login"),
        (["--set", "listeners=SASL_PLAINTEXT://127.0.0.1:0"], "No user has a password"),
    ],
)
def test_half_a_login_is_warned_of(serve, arguments, warning):
    process, _ = serve("--port", 0, *arguments)
    process.terminate()
    assert f"WARNING {warning}" in process.stderr.read()


def test_a_directory_belongs_to_one_broker_node_and_cluster(serve, ottla):
    process, _ = serve("--port", 0, "--set", "log.dirs=a,b", "--cluster-id", "one")
    assert_one_line(ottla("serve", "--port", 0, "--data-dir", "b"), "b is in use by another broker")
    process.kill()
    process.wait()
    both = "serve", "--port", 0, "--set", "log.dirs=a,b"
    assert_one_line(ottla(*both, "--cluster-id", "two"), "belongs to cluster one, not two")
    assert_one_line(ottla(*both, "--set", "node.id=2"), "belongs to node 1")
    assert_one_line(
        ottla("serve", "--port", 0, "--set", "log.dirs=c,a,b"), "should hold the metadata"
    )
    assert_one_line(
        ottla("serve", "--port", 0, "--set", "log.dirs=b,a"), "should hold the metadata"
    )


def test_an_error_names_the_variable_behind_it(ottla):
    refused = ottla("serve", env={"KAFKA_NUM_PARTITIONS": "", "KAFKA_NODE_ID": "1"})
    assert refused.stderr.endswith("(The environment sets KAFKA_NUM_PARTITIONS.)\n")


def test_the_ready_line_has_the_bound_port_and_not_the_advertised_one(serve):
    _, port = serve("--port", 0, "--set", "advertised.listeners=PLAINTEXT://127.0.0.1:1")
    assert port != 1


def test_a_broker_stops_when_its_directory_is_deleted(serve, tmp_path):
    process, _ = serve("--port", 0)
    shutil.rmtree(tmp_path / "ottla-data")
    assert process.wait(30) == 1
    assert process.stderr.read().endswith("was deleted or unmounted while in use\n")


@pytest.mark.parametrize("command", [["delete"], ["trim", "--before", "end"]])
def test_topic_commands_leave_internal_topics_alone(ottla, command):
    refused = ottla("topic", *command, "__consumer_offsets", "-b", "127.0.0.1:1")
    assert (refused.returncode, "the cluster's own state" in refused.stderr) == (1, True)
