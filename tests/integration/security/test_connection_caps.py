from contextlib import ExitStack

import pytest

from ottla.protocol.errors import Error
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from ottla.protocol.messages.metadata import MetadataRequest
from ottla.protocol.settings.resources import ResourceType
from support.requests import alter_configs, batch_of, create_topic, produce_request
from support.security import set_quota
from support.waiting import wait_until
from support.wire import Wire

METADATA = MetadataRequest(topics=[])

pytestmark = pytest.mark.ottla_only("where Ottla closes a connection, Kafka may leave it waiting")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def is_served(wire):
    try:
        return wire.call(ApiVersionsRequest(), 0).error_code == Error.NONE
    except OSError:
        return False


def test_a_connection_that_does_not_log_in_is_closed(start_secured, stack):
    node = start_secured({"ottla.connections.login.timeout.ms": 1000})
    known = [stack.enter_context(node.connect(each, "alice")) for each in ("SSL", "SASL_SSL")]
    assert all(map(is_served, known))
    unsecured = stack.enter_context(node.connect("PLAINTEXT"))
    silent, half = (stack.enter_context(Wire(node.ports["SSL"])) for _ in range(2))
    half.socket.sendall(b"\x16\x03\x01\x01")
    chatty = stack.enter_context(node.connect("SASL_PLAINTEXT"))

    wait_until(lambda: not is_served(chatty), "the deadline")
    assert [each.socket.recv(1) for each in (silent, half)] == [b"", b""]
    assert all(map(is_served, [*known, unsecured]))


def test_at_the_cap_strangers_give_way_to_clients_and_clients_to_brokers(start_secured, stack):
    node = start_secured({"max.connections": 3})

    def logged_in():
        try:
            return stack.enter_context(node.connect("SASL_PLAINTEXT", "alice"))
        except OSError:
            return None

    for _ in range(3):
        stack.enter_context(Wire(node.ports["SASL_SSL"]))
    clients = [wait_until(logged_in, "a stranger to give way") for _ in range(3)]
    assert logged_in() is None
    assert is_served(stack.enter_context(node.connect("PLAINTEXT")))
    assert sum(map(is_served, clients)) == 2


def test_a_client_that_leaves_while_it_is_throttled_frees_its_place(start_secured):
    node = start_secured({"listener.name.sasl_plaintext.max.connections": 1})

    def has_room():
        with node.connect("SASL_PLAINTEXT") as wire:
            return is_served(wire)

    with node.connect("PLAINTEXT") as admin:
        topic = create_topic(admin, "orders")
        assert set_quota(admin, {"user": "bob"}, producer_byte_rate=1.0) == Error.NONE
    with node.connect("SASL_PLAINTEXT", "bob") as wire:
        assert wire.call(produce_request(topic, batch_of(bytes(1000)))).throttle_time_ms
        wire.send(METADATA)
        assert not has_room()
    wait_until(has_room, "its place")


def test_a_cap_that_would_shut_everyone_out_is_refused(secured):
    with secured.connect("PLAINTEXT") as wire:
        code = alter_configs(wire, "", {"max.connections.per.ip": 0}, kind=ResourceType.BROKER)
    assert code == Error.INVALID_REQUEST


@pytest.mark.needs_linux("elsewhere loopback is one address")
def test_caps_by_address_listener_and_rate(start_secured, stack):
    node = start_secured(
        {
            "max.connections.per.ip.overrides": "127.0.0.2:1,127.0.0.3:0",
            "listener.name.sasl_plaintext.max.connections": 2,
        }
    )

    def served_of(count, host, protocol="PLAINTEXT"):
        wires = [stack.enter_context(Wire(node.ports[protocol], source=host)) for _ in range(count)]
        return sum(map(is_served, wires))

    assert [served_of(3, f"127.0.0.{n}") for n in (1, 2, 3)] == [3, 1, 0]
    assert served_of(3, "127.0.0.1", "SASL_PLAINTEXT") == 2
    with node.connect("PLAINTEXT") as wire:
        assert set_quota(wire, {"ip": "127.0.0.4"}, connection_creation_rate=2.0) == Error.NONE
    assert 2 <= served_of(50, "127.0.0.4") < 50
    assert served_of(50, "127.0.0.5") == 50
