import asyncio
import datetime
import ssl
import subprocess
import sys
from dataclasses import replace

import pytest
from cryptography import x509

from ottla.client.connection import Connection, LoginFailed
from ottla.client.security import Security
from ottla.protocol.messages.metadata import MetadataRequest
from ottla.runtime.clock import Clock
from ottla.runtime.network import Address, SystemNetwork
from support.requests import append, create_topic, read_all
from support.security import Authority, start_tls
from support.waiting import wait_until
from support.wire import Wire

METADATA = MetadataRequest(topics=[])
EXPIRED = {"not_before": datetime.datetime(2000, 1, 1), "not_after": datetime.datetime(2001, 2, 3)}


def serves(node, context, protocol="SSL", host="127.0.0.1"):
    with Wire(node.ports[protocol]) as wire:
        try:
            start_tls(wire, context, host)
            return bool(wire.call(METADATA).brokers)
        except (ssl.SSLError, ConnectionError):
            return False


def serial_of(node):
    with node.connect("SASL_SSL") as wire:
        return x509.load_der_x509_certificate(wire.socket.getpeercert(True)).serial_number


def test_only_a_current_certificate_of_the_right_authority_gets_in(secured, tmp_path):
    ours, past = secured.authority, datetime.datetime(2001, 1, 1)
    assert serves(secured, ours.context(ours.issue("alice")))
    assert not serves(secured, ours.context())
    assert not serves(secured, ours.context(Authority(tmp_path).issue("alice")))
    assert not serves(secured, ours.context(ours.issue("expired", not_after=past)))


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_large_requests_and_fetches_arrive_whole(secured, name, version):
    context = secured.authority.context(secured.authority.issue("alice"))
    context.maximum_version = version
    values = [bytes([n]) * 900_000 for n in range(8)]
    with Wire(secured.ports["SSL"]) as wire:
        start_tls(wire, context)
        topic = create_topic(wire, name)
        for value in values:
            append(wire, topic, value)
        assert [record.value for record in read_all(wire, topic)] == values


def test_a_client_without_tls_gets_an_alert(secured):
    with Wire(secured.ports["SSL"]) as wire:
        wire.send(METADATA)
        assert wire.socket.recv(2) == b"\x15\x03"


@pytest.mark.parametrize(
    ("protocol", "changes", "host", "complaint"),
    [
        ("SSL", {}, "127.0.0.1", None),
        ("SASL_SSL", {}, "localhost", None),
        ("SSL", {}, "elsewhere", "not valid for 'elsewhere'"),
        ("SSL", {"ssl.endpoint.identification.algorithm": ""}, "elsewhere", None),
        ("SSL", {"ssl.truststore.location": ""}, "127.0.0.1", "its certificate is refused"),
        ("SSL", {"ssl.keystore.location": ""}, "127.0.0.1", "it refused us"),
        ("SSL", {"security.protocol": "PLAINTEXT"}, "127.0.0.1", "uses TLS"),
        ("SASL_SSL", {"sasl.password": "wrong"}, "127.0.0.1", "did not log 'alice' in"),
    ],
)
def test_our_own_client_checks_the_server_and_says_what_failed(
    secured, protocol, changes, host, complaint
):
    security = Security.of(secured.client_settings(protocol, "alice", "SCRAM-SHA-512") | changes)
    address = Address("127.0.0.1", secured.ports[protocol])
    security = replace(security, host_names={address: host})

    async def brokers():
        connection = await Connection.open(
            address, SystemNetwork(), Clock(), client_id="t", timeout_ms=30_000, security=security
        )
        response = await connection.call(METADATA)
        connection.close()
        return response.brokers

    if complaint is None:
        assert asyncio.run(brokers())
    else:
        with pytest.raises(LoginFailed, match=complaint):
            asyncio.run(brokers())


@pytest.mark.ottla_only("Kafka must be told to reload")
def test_changed_files_are_taken_up_and_broken_ones_are_not(start_secured, tmp_path):
    node = start_secured()
    ours, other = node.authority, Authority(tmp_path / "other")
    keystore, first = ours.directory / "node.pem", serial_of(node)
    with node.connect("SSL", "alice") as earlier:
        keystore.write_bytes(keystore.read_bytes()[:-200])
        wait_until(lambda: "Keeping the certificates in use" in node.server.log())
        assert serial_of(node) == first

        ours.issue("node", **EXPIRED)
        wait_until(lambda: "node.pem) expired on 2001-02-03" in node.server.log())
        assert serial_of(node) == first

        ours.issue("node")
        ours.path.write_bytes(ours.path.read_bytes() + other.path.read_bytes())
        wait_until(lambda: serial_of(node) != first, "the new certificate")
        wait_until(lambda: serves(node, ours.context(other.issue("bob"))), "the new authority")
        assert earlier.call(METADATA).brokers


@pytest.mark.ottla_only("Kafka does not warn")
@pytest.mark.needs_linux("a namespace keeps the port off the network")
def test_an_open_listener_beyond_loopback_is_warned_of(tmp_path):
    listeners = "listeners=PLAINTEXT://0.0.0.0:0,SASL_PLAINTEXT://0.0.0.0:0"
    serve = [sys.executable, "-m", "ottla", "serve", "--set", listeners, "--data-dir", tmp_path]
    with subprocess.Popen(["unshare", "-rn", *serve], stderr=subprocess.PIPE, text=True) as node:
        first = node.stderr.readline()
        node.kill()
        assert "Listener PLAINTEXT is open beyond this machine, at 0.0.0.0:" in first
        assert "SASL_PLAINTEXT is open" not in node.stderr.read()
