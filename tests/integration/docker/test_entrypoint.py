"""The image takes its settings as apache/kafka does."""

import pytest
from cryptography.hazmat.primitives import serialization

from ottla.cli.server_settings import read_properties
from ottla.docker.entrypoint import DEFAULT_CLUSTER_ID, MOUNTED_FILE, SECRETS, _listener_settings
from ottla.protocol.messages.metadata import MetadataRequest
from support.security import Authority, jaas, log_in, start_tls
from support.servers import free_port
from support.waiting import wait_until
from support.wire import Wire

pytestmark = pytest.mark.ottla_only("Ottla's own image")

VOTERS = {"controller.quorum.voters": "1@a:9093,2@b:9094", "node.id": "2"}


@pytest.fixture
def port(container):
    """Its listener, on loopback."""
    port = free_port()
    container.variables["KAFKA_LISTENERS"] = f"PLAINTEXT://127.0.0.1:{port}"
    return port


def metadata(port):
    with Wire(port) as wire:
        return wire.call(MetadataRequest(topics=None))


@pytest.mark.parametrize(
    ("given", "listeners", "advertised"),
    [
        ({}, "PLAINTEXT://0.0.0.0:9092", "PLAINTEXT://localhost:9092"),
        ({"listeners": "A://:1"}, None, None),
        ({"advertised.listeners": "A://a:1,B://[::1]:2"}, "A://0.0.0.0:1,B://0.0.0.0:2", None),
        (VOTERS, "PLAINTEXT://0.0.0.0:9092,CONTROLLER://0.0.0.0:9094", None),
        (VOTERS | {"process.roles": "controller"}, "CONTROLLER://0.0.0.0:9094", None),
        (VOTERS | {"process.roles": "broker", "node.id": "3"}, "PLAINTEXT://0.0.0.0:9092", None),
    ],
)
def test_listeners_are_derived(given, listeners, advertised):
    added = _listener_settings(given)
    assert (added.get("listeners"), added.get("advertised.listeners")) == (listeners, advertised)


def test_the_usual_apache_kafka_snippet_runs_with_its_data_on_the_volume(container):
    port, controller = free_port(), f"127.0.0.1:{free_port()}"
    unmounted = container.root / "tmp/kraft-combined-logs"
    container.variables = {
        "KAFKA_NODE_ID": 1,
        "KAFKA_PROCESS_ROLES": "broker,controller",
        "KAFKA_LISTENERS": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://{controller}",
        "KAFKA_ADVERTISED_LISTENERS": f"PLAINTEXT://localhost:{port}",
        "KAFKA_CONTROLLER_LISTENER_NAMES": "CONTROLLER",
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
        "KAFKA_CONTROLLER_QUORUM_VOTERS": f"1@{controller}",
        "KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR": 1,
        "KAFKA_TRANSACTION_STATE_LOG_MIN_ISR": 1,
        "KAFKA_LOG_DIRS": unmounted,
        "KAFKA_HEAP_OPTS": "-Xmx1g",
        "KAFKA_LOG4J_ROOT_LOGLEVEL": "WARN",
        "CLUSTER_ID": "",
    }
    container.start().wait_until_healthy()
    assert metadata(port).cluster_id == DEFAULT_CLUSTER_ID
    assert (container.volume / "meta.properties").exists()
    assert not unmounted.exists()
    assert f"no volume is mounted at {unmounted}" in container.log()
    assert "WARNING" not in container.log()


def test_flags_beat_variables_which_beat_the_mounted_file(container):
    port = free_port()
    container.write(MOUNTED_FILE, "listeners=PLAINTEXT://127.0.0.1:0\nnode.id=5\nbroker.rack=a\n")
    container.variables = {"KAFKA_BROKER_RACK": "b", "CLUSTER_ID": "mine"}
    container.start("serve", "--topic", "t", "--port", port).wait_until_healthy()
    answer = metadata(port)
    assert [(each.node_id, each.rack) for each in answer.brokers] == [(5, "b")]
    assert (answer.cluster_id, [each.name for each in answer.topics]) == ("mine", ["t"])


@pytest.mark.parametrize(
    ("mounted", "named"), [("my disk", "my disk/logs"), ("tmp/kraft-combined-logs", None)]
)
def test_data_goes_to_another_volume_that_is_meant_for_it(container, port, mounted, named):
    container.mount(mounted)
    if named:
        container.variables["KAFKA_LOG_DIRS"] = container.root / named
    container.start().wait_until_healthy()
    assert (container.root / (named or mounted) / "meta.properties").exists()
    assert not container.volume.exists()


def test_data_from_elsewhere_keeps_its_cluster_id(container, port):
    container.start("serve", "--cluster-id", "older", "--data-dir", "off").wait_until_healthy()
    assert container.stop() == 0
    assert read_properties(container.volume / "meta.properties")["cluster.id"] == "older"
    container.start().wait_until_healthy()
    assert metadata(port).cluster_id == "older"


def test_a_voter_that_waits_for_the_others_is_not_healthy(container, port):
    assert "no node has started" in container.check_health().stderr
    voters = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    container.variables["KAFKA_LISTENERS"] += f",CONTROLLER://{voters[0]}"
    container.variables["KAFKA_CONTROLLER_QUORUM_VOTERS"] = "1@{},2@{}".format(*voters)
    container.start()
    wait_until(lambda: "timed out" in container.check_health().stderr)
    assert container.stop() == 0


def test_a_controller_is_healthy_without_a_broker(container):
    container.variables = {
        "KAFKA_PROCESS_ROLES": "controller",
        "KAFKA_LISTENERS": f"CONTROLLER://127.0.0.1:{free_port()}",
    }
    container.start().wait_until_healthy()


def test_keystores_that_no_listener_uses_are_named(container, port):
    container.variables["KAFKA_SSL_KEYSTORE_FILENAME"] = "broker.jks"
    container.start().wait_until_healthy()
    assert "KAFKA_SSL_KEYSTORE_FILENAME: every listener is unencrypted" in container.log()


def test_apache_kafkas_secrets_and_jaas_file_secure_a_node(container):
    port, secrets = free_port(), container.root / SECRETS
    authority = Authority(secrets)
    plain = authority.issue("node").read_bytes()
    key = serialization.load_pem_private_key(plain, None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"key-s3cret"),
    )
    (secrets / "node.pem").write_bytes(key + plain[plain.index(b"-----BEGIN CERT") :])
    (secrets / "key_creds").write_bytes(b"key-s3cret\r\n")
    (secrets / "jaas.conf").write_text(f"KafkaServer {{ {jaas('PLAIN', lets_in=['ann'])} }};")
    container.variables = {
        "KAFKA_LISTENERS": f"SASL_SSL://127.0.0.1:{port}",
        "KAFKA_SASL_ENABLED_MECHANISMS": "PLAIN",
        "KAFKA_SSL_KEYSTORE_FILENAME": "node.pem",
        "KAFKA_SSL_KEY_CREDENTIALS": "key_creds",
        "KAFKA_OPTS": f"-Djava.security.auth.login.config={secrets / 'jaas.conf'}",
    }
    container.start().wait_until_healthy()
    with Wire(port) as wire:
        start_tls(wire, authority.context())
        assert log_in(wire, "ann").error_code == 0
    assert "s3cret" not in container.log()
    container.kill()
    assert "does not serve" in container.check_health().stderr


@pytest.mark.parametrize(
    ("variables", "flags", "said"),
    [
        ({"KAFKA_ADVERTISED_LISTENERS": "SSL://a:9093"}, [], "needs ssl.keystore.location"),
        ({"KAFKA_SSL_KEY_CREDENTIALS": "missing"}, [], "KAFKA_SSL_KEY_CREDENTIALS must name"),
        (
            {"KAFKA_OPTS": "-Djava.security.auth.login.config=missing"},
            ["--set", "advertised.listeners=SASL_PLAINTEXT://a:9092"],
            "JAAS file in KAFKA_OPTS",
        ),
        ({"KAFKA_ADVERTISED_LISTENERS": "a:9092"}, [], "KAFKA_ADVERTISED_LISTENERS"),
        ({"KAFKA_CONTROLLER_QUORUM_VOTERS": "1@a:b"}, [], "KAFKA_CONTROLLER_QUORUM_VOTERS"),
        ({"KAFKA_PROCESS_ROLES": "both"}, [], "KAFKA_PROCESS_ROLES"),
        ({"KAFKA_LOG_DIRS": "var/lib/kafka/data,off"}, [], "only part of the data"),
        ({}, ["--port", "many"], "--port"),
        ({}, ["--port", "65536"], "--port"),
        ({}, ["--brokers", "3"], "a container is one node"),
        ({}, ["missing.properties"], "cannot read missing.properties"),
    ],
)
def test_a_mistake_stops_the_start_in_one_line(container, variables, flags, said):
    container.variables = variables
    done = container.run("serve", *flags)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, said in line) == (1, True), line


@pytest.mark.parametrize("prefix", [[], ["ottla"]])
def test_other_arguments_go_to_the_command_line(container, broker, name, prefix):
    done = container.run(*prefix, "topic", "create", name, "-b", broker.bootstrap_servers)
    assert done.returncode == 0, done.stderr
