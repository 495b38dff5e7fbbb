"""Nodes that authorize each other, and ACLs that outlive them."""

import pytest

from ottla.broker import rights as r
from ottla.protocol.errors import Error
from ottla.protocol.messages.create_topics import CreateTopicsRequest
from support.acls import (
    allow,
    connect,
    create_acls,
    delete_acls,
    describe_acls,
    guard,
    try_to_create,
    try_to_delete,
)
from support.cluster import COMBINED, Cluster
from support.requests import batch_of, creatable, create_topic, produce, topic_metadata
from support.security import AUTHORIZER
from support.transactions import V2, Transactor, coordinator_of, read_committed
from support.waiting import wait_until

DENIED = Error.TOPIC_AUTHORIZATION_FAILED
SNAPSHOTS = {"metadata.log.max.record.bytes.between.snapshots": 1}


def test_a_cluster_forms_commits_a_transaction_and_restarts(server_type, tmp_path):
    """Between them its brokers are no super users, and have only ClusterAction."""
    replicated = {
        "default.replication.factor": 2,
        "transaction.state.log.replication.factor": 2,
        "broker.session.timeout.ms": 4000,
    }
    cluster = Cluster(server_type, tmp_path, ("controller", "broker", "broker"), replicated)
    for node in cluster.nodes.values():
        guard(node, ["ann", "node"])
    for node_id in cluster.brokers:
        jaas = "listener.name.plaintext.plain.sasl.jaas.config"
        own = cluster[node_id].settings[jaas].replace('="admin', '="node', 2)
        cluster[node_id].settings[jaas] = own
    rights = {
        allow("node", r.CLUSTER_ACTION),
        *(allow("ann", each, "orders") for each in (r.WRITE_TOPIC, r.READ_TOPIC, r.CREATE_TOPIC)),
        allow("ann", r.WRITE_TRANSACTION, "shop"),
    }
    with cluster:
        with connect(cluster[2]) as admin:
            create_acls(admin, *rights)
        with connect(cluster[3]) as admin:
            wait_until(lambda: describe_acls(admin) == rights)
        coordinator = coordinator_of(cluster, "shop")
        leader = 5 - coordinator  # So that verification and markers go between brokers.
        topic = cluster.create_topic("orders", [leader, coordinator])
        with connect(cluster[coordinator], "ann") as wire, connect(cluster[leader], "ann") as other:
            producer = Transactor(wire, "shop", V2).start()
            producer.twin(wire=other).write(topic, b"paid")
            producer.commit()
            wait_until(lambda: read_committed(other, topic) == [b"paid"])
        for node_id in 3, 2, 1:
            cluster[node_id].kill()
        cluster.start()
        for node_id in cluster.nodes:
            with connect(cluster[node_id], controller=node_id == 1) as admin:
                assert describe_acls(admin) == rights
        with connect(cluster[2], "ann") as wire:
            topics = [creatable(name) for name in ("orders", "other")]
            results = wire.call(CreateTopicsRequest(topics=topics, timeout_ms=30_000)).topics
            errors = {each.name: each.error_code for each in results}
            assert errors == {"orders": Error.TOPIC_ALREADY_EXISTS, "other": DENIED}
        assert "Traceback" not in cluster.logs()


def test_a_standby_controller_sends_a_change_of_acls_elsewhere(server_type, tmp_path):
    cluster = Cluster(server_type, tmp_path, (COMBINED,) * 2)
    for node in cluster.nodes.values():
        guard(node)
    acl = allow("ann", r.READ_TOPIC, "orders")
    with cluster, connect(cluster[3 - cluster.quorum().leader_id], controller=True) as standby:
        assert try_to_create(standby, acl) == [Error.NOT_CONTROLLER]
        assert try_to_delete(standby, acl) == [(Error.NOT_CONTROLLER, set())]


def test_acls_come_back_from_a_snapshot_and_close_only_what_they_cover(server_type, tmp_path):
    def snapshots():
        return sorted(server.data_dir.glob("__cluster_metadata-0/*.checkpoint"))

    def holds_them(snapshot):
        data = snapshot.read_bytes()
        return b"User:keeper" in data and b"User:leaver" not in data

    settings = {**SNAPSHOTS, "allow.everyone.if.no.acl.found": "true"}
    kept, gone = allow("keeper", r.READ_TOPIC, "closed"), allow("leaver", r.READ_TOPIC, "open")
    with guard(server_type(tmp_path, settings)) as server:
        with connect(server) as admin:
            create_acls(admin, kept, gone)
            delete_acls(admin, gone)
        wait_until(lambda: snapshots() and holds_them(snapshots()[-1]), "a snapshot")
        server.stop()
        server.start()
        with connect(server, "ann") as ann:
            assert describe_acls(ann) == {kept}
            assert produce(ann, create_topic(ann, "open"), batch_of(b"v")).error_code == Error.NONE
            assert topic_metadata(ann, "closed").error_code == DENIED


@pytest.mark.ottla_only("Kafka has no private listener for its controller")
def test_a_single_node_needs_no_super_user_to_be_its_own_controller(server_type, tmp_path):
    server = server_type(tmp_path, {"authorizer.class.name": AUTHORIZER})
    server.settings["listeners"] = f"PLAINTEXT://{server.bootstrap_servers}"
    del server.settings["controller.quorum.voters"]
    with server, server.connect() as anonymous:
        (result,) = anonymous.call(CreateTopicsRequest(topics=[creatable("orders")])).topics
        assert result.error_code == DENIED


@pytest.mark.ottla_only("the limit and the wording are Ottla's")
def test_the_number_of_acls_is_limited_and_denials_are_logged(server_type, tmp_path):
    one, two, three = (allow("bob", r.READ_TOPIC, name) for name in "abc")
    with guard(server_type(tmp_path, {"ottla.acls.max": 2})) as server:
        with connect(server) as admin, connect(server, "ann") as ann:
            create_acls(admin, one)
            assert try_to_create(admin, two, three) == [Error.POLICY_VIOLATION] * 2
            create_acls(admin, one, two)
            assert describe_acls(admin) == {one, two}
            assert produce(ann, "a\nb", batch_of(b"v")).error_code == DENIED
        wait_until(
            lambda: "'User:ann' at 127.0.0.1 is denied Write on Topic 'a\\nb'" in server.log()
        )
