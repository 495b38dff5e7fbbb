import socket

import pytest


@pytest.fixture
def port():
    """A port of our own, which refuses connections until the test listens on it."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        bound.settimeout(30)
        yield bound


def address(bound):
    return "{}:{}".format(*bound.getsockname())


def test_no_broker(ottla, port):
    line = ottla.fails("topic", "list", servers=address(port))
    assert line == f"ottla: cannot connect to {address(port)}: Connection refused"


def test_one_live_bootstrap_server_is_enough(ottla, broker, port):
    done = ottla("topic", "list", servers=f"{address(port)},{broker.bootstrap_servers}")
    assert done.stdout.startswith(b"TOPIC")


def test_not_a_kafka_port(ottla, port):
    port.listen()
    command = ottla.start("group", "list", servers=address(port))
    with port.accept()[0] as peer:
        peer.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        assert command.wait(10) == 1
    (line,) = command.stderr.read().decode().splitlines()
    assert line.startswith(f"ottla: {address(port)} does not speak Kafka's protocol")
    assert "it answers in HTTP" in line


def test_a_cluster_without_acls_names_the_setting(ottla):
    assert "authorizer.class.name turns them on" in ottla.fails("acl", "list")
