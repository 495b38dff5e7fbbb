"""SCRAM users: their admin requests, and where they are kept."""

from pathlib import Path

import pytest

from ottla.protocol.errors import Error
from ottla.protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    ScramCredentialDeletion,
    ScramCredentialUpsertion,
)
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest
from ottla.protocol.messages.describe_user_scram_credentials import (
    DescribeUserScramCredentialsRequest,
    UserName,
)
from ottla.protocol.sasl.scram import MECHANISMS
from support.requests import (
    append,
    batch_of,
    create_topic,
    produce_request,
    read_all,
    wait_until_led,
)
from support.security import AUTHORIZER, log_in, scram_users, set_quota
from support.waiting import wait_until
from support.wire import Wire

SCRAM = MECHANISMS["SCRAM-SHA-512"]


def upsertion(user, password="pw", iterations=4096, mechanism=SCRAM.code):
    return ScramCredentialUpsertion(
        name=user,
        mechanism=mechanism,
        iterations=iterations,
        salt=b"salt",
        salted_password=SCRAM.salted_password(password, b"salt", iterations),
    )


def deletion(user):
    return ScramCredentialDeletion(name=user, mechanism=SCRAM.code)


def alter(node, *changes):
    request = AlterUserScramCredentialsRequest(
        deletions=[each for each in changes if isinstance(each, ScramCredentialDeletion)],
        upsertions=[each for each in changes if isinstance(each, ScramCredentialUpsertion)],
    )
    with node.connect("PLAINTEXT") as wire:
        return {each.user: each.error_code for each in wire.call(request).results}


def describe(node, *users):
    request = DescribeUserScramCredentialsRequest(users=[UserName(name=n) for n in users] or None)
    with node.connect("PLAINTEXT") as wire:
        return {
            each.user: each.error_code
            or sorted((info.mechanism, info.iterations) for info in each.credential_infos)
            for each in wire.call(request).results
        }


def gets_in(node, user, password):
    with node.connect("SASL_PLAINTEXT") as wire:
        return log_in(wire, user, SCRAM.name, password).error_code == Error.NONE


def test_a_user_is_made_changed_and_deleted(secured, name):
    user = f"{name}=,x"
    assert alter(secured, upsertion(user, "pässword", 5000)) == {user: Error.NONE}
    wait_until(lambda: gets_in(secured, user, "pässword"))
    assert describe(secured, user) == {user: [(SCRAM.code, 5000)]}
    assert describe(secured)["alice"] == [(1, 4096), (2, 4096)]

    assert alter(secured, upsertion(user, "second")) == {user: Error.NONE}
    wait_until(lambda: gets_in(secured, user, "second"))
    assert not gets_in(secured, user, "pässword")

    assert alter(secured, deletion(user)) == {user: Error.NONE}
    wait_until(lambda: not gets_in(secured, user, "second"))
    assert describe(secured, user) == {user: Error.RESOURCE_NOT_FOUND}


def test_each_user_of_a_request_has_an_answer_of_its_own(secured, name):
    changes = [
        *(upsertion(""), upsertion("few", iterations=4095), upsertion("many", iterations=16_385)),
        *(upsertion("odd", mechanism=3), upsertion("twice"), upsertion("twice")),
        *(deletion("missing"), upsertion(name)),
    ]
    assert alter(secured, *changes) == {
        **dict.fromkeys(["", "few", "many"], Error.UNACCEPTABLE_CREDENTIAL),
        "odd": Error.UNSUPPORTED_SASL_MECHANISM,
        "twice": Error.DUPLICATE_RESOURCE,
        "missing": Error.RESOURCE_NOT_FOUND,
        name: Error.NONE,
    }
    assert describe(secured, "twice", "alice", "alice") == {
        "twice": Error.RESOURCE_NOT_FOUND,
        "alice": Error.DUPLICATE_RESOURCE,
    }


@pytest.mark.ottla_only("Kafka takes its first users only when it is formatted")
def test_users_and_quotas_outlive_a_snapshot_and_the_first_users_are_made_once(start_secured):
    node = start_secured({"metadata.log.max.record.bytes.between.snapshots": 1})
    with node.connect("PLAINTEXT") as wire:
        assert set_quota(wire, {"user": "alice"}, producer_byte_rate=1.0) == Error.NONE
        topic = create_topic(wire, "orders")
    assert not any(alter(node, upsertion("alice", "changed"), deletion("bob")).values())
    assert not any(alter(node, upsertion("last-of-all")).values())
    snapshots = (node.server.data_dir / "__cluster_metadata-0").glob
    wait_until(lambda: any(b"last-of-all" in it.read_bytes() for it in snapshots("*.checkpoint")))
    node.server.kill()
    node.server.start()

    assert gets_in(node, "alice", "changed")
    assert not gets_in(node, "bob", "bob-s3cret")
    assert "does not add 'bob'" in node.server.log()
    with node.connect("SASL_PLAINTEXT", "alice") as wire:
        request = produce_request(topic, batch_of(b"a"))
        assert wait_until(lambda: wire.call(request).throttle_time_ms)


@pytest.mark.ottla_only("Kafka takes its first users only when it is formatted")
def test_the_first_user_stays_deleted_though_it_was_the_last(start_secured):
    first = {"ottla.scram.initial.users": "SCRAM-SHA-512=[name=first,password=pw]"}
    node = start_secured(first | {"metadata.log.max.record.bytes.between.snapshots": 1})
    assert alter(node, deletion("first")) == {"first": Error.NONE}
    with node.connect("PLAINTEXT") as wire:
        create_topic(wire, "afterwards")
    metadata = node.server.data_dir / "__cluster_metadata-0"
    wait_until(
        lambda: any(b"afterwards" in it.read_bytes() for it in metadata.glob("*.checkpoint"))
    )
    node.server.stop()
    metadata.chmod(0o755)
    node.server.start()

    assert not gets_in(node, "first", "pw")
    assert metadata.stat().st_mode & 0o777 == 0o750


@pytest.mark.ottla_only("Kafka's controller always has a listener that others can use")
@pytest.mark.needs_linux("it finds a process's ports in /proc")
def test_a_lone_secured_node_needs_no_user_of_its_own_and_keeps_its_controller_shut(
    server_type, tmp_path
):
    server = server_type(tmp_path, scram_users(["admin"]))
    del server.settings["controller.quorum.voters"]
    server.settings |= {
        "listeners": f"SASL_PLAINTEXT://{server.bootstrap_servers}",
        "authorizer.class.name": AUTHORIZER,
        "super.users": "User:admin",
    }

    def as_admin(**options):
        wire = Wire(server.port, **options)
        assert log_in(wire, "admin", SCRAM.name).error_code == Error.NONE
        return wire

    server.connect = as_admin
    with server, server.connect() as wire:
        append(wire, topic := create_topic(wire, "orders"), b"paid")
        (private,) = listening_ports(server.process.pid) - {server.port}
        with Wire(private) as intruder, pytest.raises(ConnectionError):
            intruder.call(DescribeClusterRequest(endpoint_type=2))
    with server, server.connect() as wire:  # After a crash the controller asks the broker.
        wait_until_led(wire, topic)
        assert [record.value for record in read_all(wire, topic)] == [b"paid"]


def listening_ports(pid):
    links = {str(each.readlink()) for each in Path(f"/proc/{pid}/fd").iterdir() if each.exists()}
    rows = map(str.split, Path(f"/proc/{pid}/net/tcp").read_text().splitlines())
    return {int(r[1][-4:], 16) for r in rows if r[3] == "0A" and f"socket:[{r[9]}]" in links}
