"""Quotas as a client sees them. How near a client comes to its rate is in the benchmark."""

from contextlib import ExitStack

import pytest

from ottla.protocol.errors import Error
from ottla.protocol.messages.describe_client_quotas import (
    MATCH_ANY,
    MATCH_DEFAULT,
    MATCH_EXACT,
    ComponentData,
    DescribeClientQuotasRequest,
)
from ottla.protocol.messages.fetch import FetchRequest
from ottla.protocol.messages.metadata import MetadataRequest
from support.requests import (
    append,
    batch_of,
    create_topic,
    fetch_topic,
    offset_range,
    produce_request,
)
from support.security import set_quota
from support.waiting import wait_until

METADATA = MetadataRequest(topics=[])
BATCH = batch_of(bytes(500_000))


def describe(wire, *components, strict=False):
    asked = [
        ComponentData(entity_type=t, match_type=how, match=name) for t, how, name in components
    ]
    response = wire.call(DescribeClientQuotasRequest(components=asked, strict=strict))
    return response.error_code or {
        frozenset((part.entity_type, part.entity_name) for part in each.entity): {
            value.key: value.value for value in each.values
        }
        for each in response.entries
    }


@pytest.fixture
def admin(secured):
    with secured.connect("PLAINTEXT", client_id="admin") as wire:
        yield wire


@pytest.fixture
def quota(admin):
    """Sets a quota for this test, and waits until the broker has it."""
    with ExitStack() as undo:

        def change(entity, **values):
            assert set_quota(admin, entity, **values) == Error.NONE
            wanted = {key: value for key, value in values.items() if value} or None
            wait_until(lambda: describe(admin).get(frozenset(entity.items())) == wanted)

        def for_now(entity, **values):
            undo.callback(change, entity, **dict.fromkeys(values))
            change(entity, **values)

        yield for_now


def throttle_of(secured, request, user, client_id):
    with secured.connect("SASL_PLAINTEXT", user, client_id=client_id) as wire:
        return wire.call(request).throttle_time_ms


def test_a_producer_over_its_quota_is_served_told_to_wait_and_not_listened_to(
    secured, admin, quota, name
):
    request = produce_request(create_topic(admin, name), BATCH)
    quota({"client-id": name}, producer_byte_rate=1000.0)
    with secured.connect("SASL_SSL", "alice", client_id=name) as wire:
        response = wire.call(request)
        assert response.responses[0].partition_responses[0].error_code == Error.NONE
        assert response.throttle_time_ms > 400_000
        wire.send(METADATA)
        assert throttle_of(secured, request, "alice", "another") == 0
        wire.socket.settimeout(0.2)
        with pytest.raises(TimeoutError):
            wire.receive()


def test_a_new_quota_binds_a_producer_that_is_under_way(secured, admin, quota, name):
    request = produce_request(create_topic(admin, name), BATCH)
    with secured.connect("PLAINTEXT", client_id=name) as wire:
        assert [wire.call(request).throttle_time_ms for _ in range(2)] == [0, 0]
        quota({"client-id": name}, producer_byte_rate=1000.0)
        assert wire.call(request).throttle_time_ms > 400_000


def test_a_consumer_over_its_quota_is_told_to_wait(secured, admin, quota, name):
    append(admin, topic := create_topic(admin, name), bytes(500_000))
    request = FetchRequest(topics=[fetch_topic(topic, {0: 0})])
    quota({"user": "bob", "client-id": name}, consumer_byte_rate=1000.0)
    assert throttle_of(secured, request, "bob", name) > 400_000
    assert throttle_of(secured, request, "alice", name) == 0
    assert throttle_of(secured, produce_request(topic, BATCH), "bob", name) == 0


def test_a_new_connection_fetches_nothing_while_its_quota_is_in_debt(secured, admin, quota, name):
    append(admin, topic := create_topic(admin, name), bytes(500_000))
    request = FetchRequest(topics=[fetch_topic(topic, {0: 0})])
    quota({"client-id": name}, consumer_byte_rate=1000.0)
    with secured.connect("PLAINTEXT", client_id=name) as one:
        assert one.call(request).throttle_time_ms
    with secured.connect("PLAINTEXT", client_id=name) as other:
        response = other.call(request)
    assert response.throttle_time_ms > 400_000
    assert not any(each.records for t in response.responses for each in t.partitions)


@pytest.mark.ottla_only("on Kafka, a producer escapes its wait by connecting again")
def test_a_producer_that_hangs_up_on_its_wait_finds_it_on_its_return(secured, admin, quota, name):
    request = produce_request(topic := create_topic(admin, name), BATCH)
    quota({"client-id": name}, producer_byte_rate=1000.0)
    assert throttle_of(secured, request, "alice", name) > 400_000
    with secured.connect("SASL_PLAINTEXT", "alice", client_id=name) as wire:
        wire.send(request)
        assert not wire.has_answer(within=0.2)
        assert offset_range(admin, topic) == (0, 1)
        assert set_quota(admin, {"client-id": name}, producer_byte_rate=None) == Error.NONE
        assert wire.receive().responses[0].partition_responses[0].base_offset == 1


def test_request_time_is_throttled_by_at_most_a_window(secured, quota, name):
    quota({"client-id": name}, request_percentage=0.00001)
    with secured.connect("PLAINTEXT", client_id=name) as wire:
        assert wait_until(lambda: wire.call(METADATA).throttle_time_ms) <= 1000


def test_the_most_exact_quota_applies_and_a_users_clients_share_one(secured, admin, quota, name):
    request = produce_request(create_topic(admin, name), BATCH)
    quota({"client-id": name}, producer_byte_rate=1000.0)
    quota({"user": "bob"}, producer_byte_rate=1e9)
    assert throttle_of(secured, request, "bob", name) == 0
    quota({"user": None}, producer_byte_rate=2000.0)
    with secured.connect("SASL_PLAINTEXT", "alice", client_id=name) as wire:
        first = wire.call(request).throttle_time_ms
        second = throttle_of(secured, request, "alice", "other")
    assert 200_000 < first < 260_000 < second


def test_filters_find_quotas(admin, quota, name):
    both, alone, default = {"user": name, "client-id": None}, {"user": name}, {"user": None}
    for entity in both, alone, default:
        quota(entity, request_percentage=1000.5)

    def found(*components, **options):
        return set(describe(admin, *components, **options))

    both, alone, default = (frozenset(each.items()) for each in (both, alone, default))
    assert found(("user", MATCH_EXACT, name)) == {both, alone}
    assert found(("user", MATCH_EXACT, name), strict=True) == {alone}
    assert found(("user", MATCH_DEFAULT, None)) == {default}
    assert found(("user", MATCH_ANY, None), strict=True) == {alone, default}
    assert found(("client-id", MATCH_ANY, None)) == {both}


@pytest.mark.parametrize(
    ("entity", "values"),
    [
        ({}, {"producer_byte_rate": 1.0}),
        ({"group": "a"}, {"producer_byte_rate": 1.0}),
        ({"user": ""}, {"producer_byte_rate": 1.0}),
        ({"user": "a"}, {"producer_byte_rate": -1.0}),
        ({"user": "a"}, {"producer_byte_rate": 1.5}),
        ({"user": "a"}, {"producer_byte_rate": 1e30}),
        ({"user": "a"}, {"connection_creation_rate": 1.0}),
        ({"ip": "127.0.0.1"}, {"producer_byte_rate": 1.0}),
        ({"ip": "127.0.0.1", "user": "a"}, {"connection_creation_rate": 1.0}),
        *(
            pytest.param({"user": "a"}, values, marks=pytest.mark.ottla_only("Kafka takes it"))
            for values in ({"controller_mutation_rate": 1.0}, {"request_percentage": float("nan")})
        ),
    ],
)
def test_a_bad_quota_is_refused(admin, entity, values):
    assert set_quota(admin, entity, **values) == Error.INVALID_REQUEST


@pytest.mark.ottla_only("Kafka waits out the time that it has named")
def test_lifting_a_quota_ends_the_wait(secured, admin, name):
    request = produce_request(create_topic(admin, name), BATCH)
    assert set_quota(admin, {"client-id": name}, producer_byte_rate=1.0) == Error.NONE
    with secured.connect("PLAINTEXT", client_id=name) as wire:
        assert wire.call(request).throttle_time_ms > 400_000_000
        assert set_quota(admin, {"client-id": name}, producer_byte_rate=None) == Error.NONE
        assert wire.call(request).throttle_time_ms == 0


@pytest.mark.ottla_only("Kafka answers with nothing, and the same wait")
def test_a_fetch_under_a_quota_is_cut_to_a_window(secured, admin, quota, name):
    topic = create_topic(admin, name)
    for _ in range(10):
        append(admin, topic, bytes(1000))
    quota({"client-id": name}, consumer_byte_rate=3500.0)
    with secured.connect("PLAINTEXT", client_id=name) as wire:
        response = wire.call(FetchRequest(topics=[fetch_topic(topic, {0: 0})]))
    assert 3000 < len(response.responses[0].partitions[0].records) <= 3500
