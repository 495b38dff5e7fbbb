"""The rules by which ACLs decide, the requests that manage them, and rights that come and go."""

import signal
import socket
import struct
from contextlib import closing

import confluent_kafka
import pytest
from confluent_kafka import KafkaError, KafkaException

from ottla.broker import rights as r
from ottla.broker.rights import Access
from ottla.protocol.acls import (
    MATCH,
    OPERATIONS_OMITTED,
    AclFilter,
    Operation,
    Pattern,
    Permission,
    Resource,
)
from ottla.protocol.errors import Error
from ottla.protocol.ids import ZERO_UUID
from ottla.protocol.messages.create_topics import CreateTopicsRequest
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from ottla.protocol.messages.fetch import FetchRequest
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from ottla.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from ottla.protocol.messages.sasl_handshake import SaslHandshakeRequest
from ottla.protocol.sasl.plain import plain_token
from support.acls import (
    allow,
    client_settings,
    command_options,
    connect,
    create_acls,
    delete_acls,
    deny,
    describe_acls,
    guard,
    try_to_create,
    try_to_delete,
)
from support.consumer_groups import Peer
from support.groups import describe, wait_for_coordinator
from support.requests import (
    append,
    batch_of,
    creatable,
    create_topic,
    fetch,
    fetch_topic,
    new_producer_id,
    offset_range,
    produce,
    produce_request,
    topic_metadata,
)
from support.security import password_of
from support.tools import run_java
from support.transactions import V2, Transactor, wait_for_transactions
from support.waiting import wait_until
from support.wire import Wire

DENIED = Error.TOPIC_AUTHORIZATION_FAILED
ALL_OF_TOPIC = Access(Operation.ALL, Resource.TOPIC)


@pytest.fixture(scope="module")
def server(server_type, tmp_path_factory):
    with guard(server_type(tmp_path_factory.mktemp("acls"))) as server:
        yield server
        assert "Traceback" not in server.log()


@pytest.fixture
def admin(server):
    """Each test starts with no ACLs."""
    with connect(server) as wire:
        yield wire
        delete_acls(wire, *describe_acls(wire))


@pytest.fixture
def ann(server):
    with connect(server, "ann") as wire:
        yield wire


def operations_on(wire, topic):
    """What its user may do with a topic, or None if it may not even describe it."""
    request = MetadataRequest(
        topics=[MetadataRequestTopic(name=topic)],
        allow_auto_topic_creation=False,
        include_topic_authorized_operations=True,
    )
    (found,) = wire.call(request).topics
    if found.error_code == DENIED:
        assert found.topic_authorized_operations == OPERATIONS_OMITTED
        return None
    return {each.name for each in Operation if found.topic_authorized_operations >> each & 1}


# Rules

READS = {"READ", "DESCRIBE"}
RULES = {
    "literal": ([allow("ann", r.READ_TOPIC, "orders")], READS),
    "literal is whole": ([allow("ann", r.READ_TOPIC, "order")], None),
    "prefix": ([allow("ann", r.READ_TOPIC, "ord", prefixed=True)], READS),
    "prefix may be whole": ([allow("ann", r.READ_TOPIC, "orders", prefixed=True)], READS),
    "prefix too long": ([allow("ann", r.READ_TOPIC, "orders-", prefixed=True)], None),
    "wildcard": ([allow("ann", r.READ_TOPIC, "*")], READS),
    "star as a prefix": ([allow("ann", r.READ_TOPIC, "*", prefixed=True)], None),
    "another kind": ([allow("ann", r.READ_GROUP, "orders")], None),
    "another user": ([allow("Ann", r.READ_TOPIC, "orders")], None),
    "everyone": ([allow("*", r.READ_TOPIC, "orders")], READS),
    "our host": ([allow("ann", r.READ_TOPIC, "orders", host="127.0.0.1")], READS),
    "another host": ([allow("ann", r.READ_TOPIC, "orders", host="127.0.0.2")], None),
    "our block": ([allow("ann", r.READ_TOPIC, "orders", host="127.0.0.9/24")], READS),
    "another block": ([allow("ann", r.READ_TOPIC, "orders", host="127.0.1.0/24")], None),
    "create implies nothing": ([allow("ann", r.CREATE_TOPIC, "orders")], None),
    "implied": (
        [
            allow("ann", Access(each, Resource.TOPIC), "*")
            for each in (Operation.ALTER, Operation.ALTER_CONFIGS)
        ],
        {"ALTER", "DESCRIBE", "ALTER_CONFIGS", "DESCRIBE_CONFIGS"},
    ),
    "all but one": (
        [allow("ann", ALL_OF_TOPIC, "orders"), deny("*", r.WRITE_TOPIC, "o", prefixed=True)],
        {*READS, "CREATE", "DELETE", "ALTER", "ALTER_CONFIGS", "DESCRIBE_CONFIGS"},
    ),
    "a denial implies nothing": (
        [allow("ann", r.READ_TOPIC, "orders"), deny("ann", r.READ_TOPIC, "*")],
        {"DESCRIBE"},
    ),
    "deny all": ([allow("ann", r.READ_TOPIC, "orders"), deny("ann", ALL_OF_TOPIC, "*")], None),
}


@pytest.mark.parametrize(("acls", "expected"), RULES.values(), ids=RULES)
def test_acls_decide_for_all_but_super_users(admin, ann, acls, expected):
    create_acls(admin, *acls, deny("admin", ALL_OF_TOPIC, "*"))
    assert operations_on(ann, "orders") == expected
    assert len(operations_on(admin, "orders")) == 8


@pytest.mark.parametrize(
    ("denied", "error"),
    [
        (deny("ann", r.WRITE_TOPIC, "ab"), Error.NONE),
        (deny("ann", r.WRITE_TOPIC, "abc", prefixed=True), Error.NONE),
        (deny("*", r.WRITE_TOPIC, "a", prefixed=True), Error.CLUSTER_AUTHORIZATION_FAILED),
        (deny("ann", ALL_OF_TOPIC, "*"), Error.CLUSTER_AUTHORIZATION_FAILED),
    ],
)
def test_a_producer_id_takes_some_topic_that_no_denial_covers(admin, ann, denied, error):
    new_producer_id(admin)
    create_acls(admin, allow("ann", r.WRITE_TOPIC, "ab", prefixed=True), denied)
    assert ann.call(InitProducerIdRequest(transactional_id=None)).error_code == error


def test_a_group_reports_the_rights_on_that_group(admin, ann, name):
    wait_for_coordinator(admin, name)
    create_acls(admin, allow("ann", r.READ_GROUP, name), allow("ann", r.DELETE_GROUP, "other"))
    found = describe(ann, name, 5, include_authorized_operations=True)
    assert found.authorized_operations == 1 << Operation.READ | 1 << Operation.DESCRIBE


# Managing them


def test_filters_find_and_delete(admin):
    literal, wildcard = allow("ann", r.READ_TOPIC, "ab"), deny("*", r.WRITE_TOPIC, "*")
    prefix = allow("bob", r.READ_TOPIC, "a", prefixed=True, host="10.0.0.0/8")
    group = allow("ann", r.READ_GROUP, "ab")
    create_acls(admin, literal, wildcard, prefix, group, literal)
    create_acls(admin, literal)
    for wanted, expected in [
        ({"name": "ab"}, {literal, group}),
        ({"name": "ab", "resource": Resource.TOPIC, "pattern": MATCH}, {literal, wildcard, prefix}),
        ({"name": "*", "resource": Resource.TOPIC, "pattern": Pattern.LITERAL}, {wildcard}),
        ({"pattern": Pattern.PREFIXED}, {prefix}),
        ({"principal": "User:ann"}, {literal, group}),
        ({"host": "10.0.0.1"}, set()),
        ({"operation": Operation.DESCRIBE}, set()),
        ({"permission": Permission.DENY}, {wildcard}),
    ]:
        assert describe_acls(admin, **wanted) == expected, wanted
    overlapping = AclFilter(principal="User:ann"), AclFilter(resource=Resource.GROUP)
    assert try_to_delete(admin, *overlapping) == [(0, {literal, group}), (0, {group})]
    wait_until(lambda: describe_acls(admin) == {wildcard, prefix})


@pytest.mark.parametrize(
    "fault",
    [
        {"name": ""},
        {"resource": Resource.CLUSTER},
        {"principal": "ann"},
        {"host": ""},
        {"host": "10.0.0.0/33"},
        {"host": "10.0.0.0/255.0.0.0"},
        {"host": "example.com/8"},
        {"operation": 99},
        pytest.param({"pattern": MATCH}, marks=pytest.mark.ottla_only("Kafka fails all")),
        pytest.param({"name": "x" * 2048}, marks=pytest.mark.ottla_only("Kafka has no limit")),
    ],
    ids=lambda fault: str(fault)[:40],
)
def test_a_bad_acl_fails_alone(admin, fault):
    good = allow("ann", r.READ_TOPIC, "t")
    assert try_to_create(admin, good._replace(**fault), good) == [Error.INVALID_REQUEST, Error.NONE]
    assert wait_until(lambda: describe_acls(admin)) == {good}


def test_a_request_that_creates_too_many_creates_none(admin):
    acls = [allow("ann", r.READ_TOPIC, f"t{number}") for number in range(10_001)]
    assert set(try_to_create(admin, *acls)) == {Error.POLICY_VIOLATION}
    assert describe_acls(admin) == set()


@pytest.mark.jvm
def test_acl_command_adds_lists_and_removes(server, admin, ann):
    def acl_command(arguments):
        main = "org.apache.kafka.tools.AclCommand"
        return run_java(main, *command_options(server), *arguments.split()).stdout

    consumer = "--allow-principal User:ann --consumer --topic ord --group g"
    acl_command(f"--add {consumer} --resource-pattern-type prefixed")
    wait_until(lambda: operations_on(ann, "orders") == READS)
    listed = acl_command("--list --topic orders --resource-pattern-type match")
    assert "(principal=User:ann, host=*, operation=READ, permissionType=ALLOW)" in listed
    acl_command(f"--remove --force {consumer} --resource-pattern-type prefixed")
    wait_until(lambda: not describe_acls(admin))


# Topics


@pytest.mark.needs_linux("connects from a second loopback address")
def test_a_forwarded_request_is_judged_by_its_clients_address(server, admin, name):
    create_acls(admin, allow("ann", r.CREATE_TOPIC, name, host="127.0.0.2"))
    request = CreateTopicsRequest(
        topics=[creatable(name), creatable(f"{name}-2")], timeout_ms=30_000
    )
    for source, expected in ("127.0.0.1", DENIED), ("127.0.0.2", Error.NONE):
        with connect(server, "ann", source=source) as wire:
            errors = {each.name: each.error_code for each in wire.call(request).topics}
        assert errors == {name: expected, f"{name}-2": DENIED}
    assert topic_metadata(admin, f"{name}-2").error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


@pytest.mark.ottla_only("Kafka's socket remembers its peer")
def test_a_denied_address_gains_nothing_by_resetting_before_it_is_accepted(server, admin, name):
    topic = create_topic(admin, name)
    denial = deny("ann", r.WRITE_TOPIC, name, host="127.0.0.1")
    create_acls(admin, allow("ann", r.WRITE_TOPIC, name), denial)
    server.process.send_signal(signal.SIGSTOP)
    try:
        with Wire(server.port) as wire:
            wire.send(SaslHandshakeRequest(mechanism="PLAIN"))
            wire.send(SaslAuthenticateRequest(auth_bytes=plain_token("ann", password_of("ann"))))
            wire.send(produce_request(topic, batch_of(b"denied")))
            wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    finally:
        server.process.send_signal(signal.SIGCONT)
    with connect(server) as later:
        append(later, topic, b"allowed")
        assert offset_range(later, topic) == (0, 1)


def test_asking_for_a_topic_creates_it_only_for_one_who_may(admin, ann, name):
    ours, theirs = f"{name}-ours", f"{name}-theirs"
    create_acls(admin, allow("ann", r.DESCRIBE_TOPIC, "*"), allow("ann", r.CREATE_TOPIC, ours))
    request = MetadataRequest(topics=[MetadataRequestTopic(name=it) for it in (ours, theirs)])
    expected = {ours: Error.NONE, theirs: DENIED}
    wait_until(lambda: {it.name: it.error_code for it in ann.call(request).topics} == expected)
    assert topic_metadata(admin, theirs).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_an_id_gives_away_its_topics_name_only_to_one_who_may_describe_it(admin, ann, name):
    def delete(**which):
        request = DeleteTopicsRequest(topics=[DeleteTopicState(**which)], timeout_ms=30_000)
        (result,) = ann.call(request).responses
        return result.error_code, result.name, result.topic_id

    topic = create_topic(admin, name)
    assert delete(topic_id=topic.id) == (DENIED, None, topic.id)
    assert topic_metadata(ann, name).topic_id == ZERO_UUID
    create_acls(admin, allow("ann", r.DESCRIBE_TOPIC, name))
    wait_until(lambda: delete(topic_id=topic.id) == (DENIED, name, topic.id))
    assert delete(name=name) == (DENIED, name, ZERO_UUID)
    assert topic_metadata(admin, name).error_code == Error.NONE


# Writing and reading


def test_a_transaction_gains_only_the_topics_that_its_producer_may_write(admin, ann, name):
    ours, theirs = create_topic(admin, f"{name}-ours"), create_topic(admin, f"{name}-theirs")
    wait_for_transactions(admin)
    create_acls(
        admin, allow("ann", r.WRITE_TRANSACTION, name), allow("ann", r.WRITE_TOPIC, ours.name)
    )
    producer = Transactor(ann, name, V2).start()
    request = produce_request(ours, producer.batch(b"v"), transactional_id=name)
    request.topic_data += produce_request(theirs, producer.batch(b"v")).topic_data
    errors = {
        it.topic_id: it.partition_responses[0].error_code for it in ann.call(request).responses
    }
    assert errors == {ours.id: Error.NONE, theirs.id: DENIED}
    assert [each.topic for each in Transactor(admin, name).describe().topics] == [ours.name]
    assert offset_range(admin, theirs) == (0, 0)


def test_a_batchs_own_flag_decides_whether_it_takes_a_transactions_right(admin, ann, name):
    topic = create_topic(admin, name)
    wait_for_transactions(admin)
    create_acls(admin, allow("ann", r.WRITE_TOPIC, name))
    victim = Transactor(admin, name).start().write(topic, b"its own")
    for claimed in None, name:
        answer = produce(ann, topic, victim.batch(b"forged", sequence=1), transactional_id=claimed)
        assert answer.error_code == Error.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
    assert produce(ann, topic, batch_of(b"plain"), transactional_id=name).base_offset == 1


def test_a_denied_write_with_no_acks_closes_the_connection(admin, ann, name):
    topic = create_topic(admin, name)
    with pytest.raises(ConnectionError):
        ann.call(produce_request(topic, batch_of(b"v"), acks=0))
    assert offset_range(admin, topic) == (0, 0)


def test_a_steady_producer_does_not_outlast_its_right(admin, ann, name):
    topic, right = create_topic(admin, name), allow("ann", r.WRITE_TOPIC, name)
    create_acls(admin, right)
    assert [produce(ann, topic, batch_of(b"v")).base_offset for _ in range(2)] == [0, 1]
    delete_acls(admin, right)
    assert produce(ann, topic, batch_of(b"v")).error_code == DENIED


def test_a_fetch_session_does_not_outlast_its_right(admin, ann, name):
    def fetch_again(epoch):
        response = ann.call(FetchRequest(session_id=session_id, session_epoch=epoch, topics=[]))
        (answer,) = response.responses[0].partitions
        return answer.error_code, bool(answer.records)

    topic, right = create_topic(admin, name), allow("ann", r.READ_TOPIC, name)
    create_acls(admin, right)
    opening = FetchRequest(session_epoch=0, topics=[fetch_topic(topic, {0: 0})])
    session_id = ann.call(opening).session_id
    delete_acls(admin, right)
    append(admin, topic, b"secret")
    assert fetch_again(1) == (DENIED, False)
    create_acls(admin, right)
    assert fetch_again(2) == (Error.NONE, True)


@pytest.mark.ottla_only("Kafka authorizes a fetch only as it arrives")
def test_a_waiting_fetch_does_not_outlast_its_right(admin, ann, name):
    topic, right = create_topic(admin, name), allow("ann", r.READ_TOPIC, name)
    create_acls(admin, right)
    assert fetch(ann, topic).error_code == Error.NONE
    ann.send(FetchRequest(max_wait_ms=60_000, min_bytes=1, topics=[fetch_topic(topic, {0: 0})]))
    delete_acls(admin, right)
    assert not ann.has_answer()
    append(admin, topic, b"secret")
    (answer,) = ann.receive().responses[0].partitions
    assert (answer.error_code, answer.records) == (DENIED, b"")


def subscribed_by_pattern(admin, ann, name):
    seen, hidden = create_topic(admin, f"{name}-seen"), create_topic(admin, f"{name}-hidden")
    wait_for_coordinator(admin, name)
    create_acls(admin, allow("ann", r.READ_GROUP, name), allow("ann", r.DESCRIBE_TOPIC, seen.name))
    member = Peer(ann, name, "member", subscribed_topic_regex=f"{name}-.*")
    member.join()
    wait_until(lambda: member.acknowledge() and member.assigned)
    return member, seen, hidden


def test_a_pattern_matches_only_what_its_member_may_describe(admin, ann, name):
    member, seen, _ = subscribed_by_pattern(admin, ann, name)
    assert member.assigned == {(seen.id, 0)}


@pytest.mark.ottla_only("Kafka matches again only after ten minutes, or when topics change")
def test_a_pattern_follows_the_acls(admin, ann, name):
    member, seen, hidden = subscribed_by_pattern(admin, ann, name)
    create_acls(
        admin, allow("ann", r.DESCRIBE_TOPIC, hidden.name), deny("ann", ALL_OF_TOPIC, seen.name)
    )
    wait_until(lambda: member.acknowledge() and member.assigned == {(hidden.id, 0)})


# Real clients


def test_librdkafka_reports_each_missing_right_and_works_with_them_all(server, admin, name):
    def delivered():
        errors, producer = [], confluent_kafka.Producer(settings)
        producer.produce(name, b"v", partition=0, on_delivery=lambda error, _: errors.append(error))
        producer.flush(30)
        return errors[0] and errors[0].code()

    def polled():
        with closing(confluent_kafka.Consumer({**settings, **reading})) as consumer:
            consumer.subscribe([name])
            message = consumer.poll(30)
            return message.error().code() if message.error() else message.value()

    settings = {**client_settings(server, "ann"), "log_level": 0}
    reading = {"group.id": name, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 10}
    create_topic(admin, name)
    wait_for_coordinator(admin, name)
    create_acls(admin, allow("ann", r.DESCRIBE_TOPIC, name))
    assert delivered() == KafkaError.TOPIC_AUTHORIZATION_FAILED
    assert polled() == KafkaError.GROUP_AUTHORIZATION_FAILED
    with pytest.raises(KafkaException, match="TRANSACTIONAL_ID_AUTHORIZATION_FAILED"):
        confluent_kafka.Producer({**settings, "transactional.id": name}).init_transactions(30)
    create_acls(admin, allow("ann", r.WRITE_TOPIC, name), allow("ann", r.READ_GROUP, name))
    assert delivered() is None
    assert polled() == KafkaError.TOPIC_AUTHORIZATION_FAILED
    create_acls(admin, allow("ann", r.READ_TOPIC, name))
    assert polled() == b"v"


@pytest.mark.jvm
def test_the_java_client_throws_what_names_the_missing_right(server, admin, name):
    options = command_options(server, "ann")
    main = "org.apache.kafka.tools.TopicCommand"
    done = run_java(main, *options, "--create", "--topic", name, check=False)
    assert "TopicAuthorizationException" in done.stdout + done.stderr
