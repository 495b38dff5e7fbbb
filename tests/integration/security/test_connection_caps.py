from contextlib import ExitStack

import pytest

from ottla.protocol.errors import Error
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from ottla.protocol.messages.metadata import MetadataRequest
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
