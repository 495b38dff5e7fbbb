"""Three nodes with every listener secured, ACLs on, and sessions that must be renewed."""

import re
from functools import partial

import confluent_kafka
import pytest

from support.cluster import COMBINED, Cluster
from support.requests import append, read_all
from support.security import (
    AUTHORIZER,
    RULES,
    Authority,
    jaas,
    librdkafka_settings,
    log_in,
    sasl_settings,
    scram_users,
    set_quota,
    start_tls,
    tls_settings,
    write_properties,
)
from support.servers import free_port
from support.tools import run_java
from support.wire import Wire

SCRAM = "SCRAM-SHA-512"
NO_SCRAM_THERE = pytest.mark.ottla_only("Kafka's controllers cannot log in to each other by SCRAM")


def secured_cluster(server_type, folder, to_controllers, roles=(COMBINED,) * 3):
    """Brokers use SASL_SSL. Controllers use that with a mechanism, or else mutual TLS."""
    authority = Authority(folder / "tls")
    cluster = Cluster(server_type, folder, roles)
    protocol = "SASL_SSL" if to_controllers else "SSL"

    def as_admin(port, **options):
        wire = Wire(port, **options)
        start_tls(wire, authority.context())
        if log_in(wire, "admin", SCRAM).error_code:
            raise ConnectionError("it does not know its users yet")
        return wire

    for node_id, node in cluster.nodes.items():
        node.connect = partial(as_admin, node.port)
        node.settings |= {
            "listeners": node.settings["listeners"].replace("PLAINTEXT", "INSIDE"),
            "listener.security.protocol.map": f"INSIDE:SASL_SSL,CONTROLLER:{protocol}",
            "inter.broker.listener.name": "INSIDE",
            "sasl.enabled.mechanisms": SCRAM,
            "sasl.mechanism.inter.broker.protocol": SCRAM,
            "sasl.mechanism.controller.protocol": to_controllers or "PLAIN",
            "connections.max.reauth.ms": 2000,
            "ssl.client.auth": "required",
            "ssl.principal.mapping.rules": RULES,
            "authorizer.class.name": AUTHORIZER,
            "super.users": "User:admin",
            **tls_settings(authority, authority.issue("admin", path=folder / f"{node_id}.pem")),
            **sasl_settings("INSIDE", mechanisms=[SCRAM]),
            **sasl_settings("CONTROLLER", ["admin"], [to_controllers or "PLAIN"]),
            **scram_users(["admin"]),
        }
    cluster.client_settings = lambda user, password=None: {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": SCRAM,
        "sasl.jaas.config": jaas(SCRAM, user, password),
        **{name: str(value) for name, value in tls_settings(authority).items()},
    }
    return cluster


def write(cluster, topic, values, user="admin", password=None):
    """Return the error of each record, or None."""
    errors = []
    settings = librdkafka_settings(cluster.client_settings(user, password))
    producer = confluent_kafka.Producer(
        settings
        | {"bootstrap.servers": cluster.bootstrap_servers, "enable.idempotence": user == "admin"}
    )
    for value in values:
        producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error))
    assert producer.flush(60) == 0, cluster.logs()
    return errors


@pytest.mark.parametrize(
    "to_controllers",
    [
        None,
        pytest.param(SCRAM, marks=NO_SCRAM_THERE),
        pytest.param("PLAIN", marks=pytest.mark.soak),
    ],
)
def test_it_replicates_fails_over_and_restarts(server_type, tmp_path, to_controllers):
    values = [bytes([n]) * 100_000 for n in range(20)]
    with secured_cluster(server_type, tmp_path, to_controllers) as cluster:
        first = cluster.quorum().leader_id
        second, third = set(cluster.nodes) - {first}
        topic = cluster.create_topic("orders", (first, second, third))
        with cluster[first].connect() as wire:  # Replication is under no quota.
            assert not set_quota(wire, {"user": None}, consumer_byte_rate=1.0)
        assert write(cluster, "orders", values[:10]) == [None] * 10
        cluster[first].kill()
        assert write(cluster, "orders", values[10:]) == [None] * 10
        cluster.start(first)
        cluster.wait_for_partition("orders", isr=(1, 2, 3))
        with cluster[first].connect() as wire:
            assert not set_quota(wire, {"user": None}, consumer_byte_rate=None)

        cluster.kill()
        cluster.start()
        cluster.wait_for_partition("orders", isr=(1, 2, 3))
        with cluster[cluster.partition("orders").leader_id].connect() as wire:
            assert [record.value for record in read_all(wire, topic)] == values
    assert not re.search("Traceback|s3cret", cluster.logs()), cluster.logs()


@pytest.mark.ottla_only("Kafka's controller never asks a broker where its log ends")
def test_a_node_that_is_only_a_controller_recovers_a_crashed_partition(server_type, tmp_path):
    with secured_cluster(server_type, tmp_path, SCRAM, ("controller", "broker")) as cluster:
        topic = cluster.create_topic("orders", (2,), configs={"min.insync.replicas": "1"})
        assert write(cluster, "orders", [b"paid"]) == [None]
        cluster[2].kill()
        cluster.start(2)
        cluster.wait_for_leader("orders", 2)
        with cluster[2].connect() as wire:
            assert [record.value for record in read_all(wire, topic)] == [b"paid"]


def test_brokers_replicate_while_they_differ_in_the_listener_that_they_use(server_type, tmp_path):
    """As they do in the middle of the rolling restart that secures a cluster."""
    cluster, authority = Cluster(server_type, tmp_path, (COMBINED, "broker")), Authority(tmp_path)
    for node in cluster.nodes.values():
        node.settings["listeners"] += f",SSL://127.0.0.1:{free_port()}"
        node.settings |= tls_settings(authority, authority.issue("node"))
        node.settings["listener.security.protocol.map"] = (
            "PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT"
        )
    cluster[2].settings["inter.broker.listener.name"] = "SSL"
    with cluster:
        topic = cluster.create_topic("orders", (1, 2), (2, 1))
        for partition in 0, 1:
            with cluster[partition + 1].connect() as wire:
                append(wire, topic, b"paid", partition=partition)


@pytest.mark.jvm
def test_kafkas_tools_manage_it(server_type, tmp_path):
    with secured_cluster(server_type, tmp_path, None) as cluster:
        settings = write_properties(tmp_path / "admin.properties", cluster.client_settings("admin"))

        def run(tool, words):
            server = "--bootstrap-server", cluster.bootstrap_servers, "--command-config", settings
            return run_java(tool, *server, *words.split()).stdout

        configs = partial(run, "org.apache.kafka.tools.ConfigCommand")
        acls = partial(run, "org.apache.kafka.tools.AclCommand")
        cluster.create_topic("orders", (1, 2, 3))
        configs(f"--alter --user carol --add-config {SCRAM}=[iterations=8192,password=hers]")
        configs("--alter --user carol --add-config producer_byte_rate=1048576")
        (refusal,) = write(cluster, "orders", [b"paid"], "carol", "hers")
        assert refusal.code() == confluent_kafka.KafkaError.TOPIC_AUTHORIZATION_FAILED

        acls("--add --allow-principal User:carol --producer --topic orders")
        assert "principal=User:carol" in acls("--list --topic orders")
        assert write(cluster, "orders", [b"paid"], "carol", "hers") == [None]
        described = configs("--describe --user carol")
        assert "producer_byte_rate=1048576" in described
        assert f"{SCRAM}=iterations=8192" in described
