"""Logging in, request by request."""

import pytest

from ottla.protocol.errors import Error
from ottla.protocol.frames import framed
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from ottla.protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResource
from ottla.protocol.messages.metadata import MetadataRequest
from ottla.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from ottla.protocol.messages.sasl_handshake import SaslHandshakeRequest
from ottla.protocol.sasl.plain import plain_token
from ottla.protocol.sasl.scram import MECHANISMS, ScramClient
from support.requests import append, create_topic
from support.security import ALL_MECHANISMS, log_in, password_of, secure
from support.waiting import wait_until

METADATA = MetadataRequest(topics=[])
SCRAM = MECHANISMS["SCRAM-SHA-256"]
SESSION_MS = 1500


@pytest.fixture
def stranger(secured):
    with secured.connect("SASL_PLAINTEXT") as wire:
        yield wire


def is_cut_off(wire):
    try:
        wire.call(METADATA)
    except ConnectionError:
        return True
    return False


@pytest.mark.parametrize("protocol", ["SASL_PLAINTEXT", "SASL_SSL"])
@pytest.mark.parametrize("mechanism", ALL_MECHANISMS)
def test_a_user_logs_in_and_is_told_of_the_same_listener(secured, protocol, mechanism):
    with secured.connect(protocol) as wire:
        assert wire.call(ApiVersionsRequest(), 0).error_code == 0
        response = log_in(wire, "alice", mechanism)
        assert (response.error_code, response.session_lifetime_ms) == (0, 0)
        assert [each.port for each in wire.call(METADATA).brokers] == [secured.ports[protocol]]


@pytest.mark.parametrize("mechanism", ALL_MECHANISMS)
@pytest.mark.parametrize(("user", "password"), [("alice", "bob-s3cret"), ("nobody", "x-s3cret")])
def test_a_wrong_login_fails_and_ends_the_connection(stranger, mechanism, user, password):
    response = log_in(stranger, user, mechanism, password)
    assert response.error_code == Error.SASL_AUTHENTICATION_FAILED
    assert response.error_message.startswith("Authentication failed")
    assert "s3cret" not in response.error_message
    assert is_cut_off(stranger)


@pytest.mark.parametrize(
    "token",
    [
        b"",
        b"alice",
        b"\0alice\0",
        b"\0\0x",
        b"bob\0alice\0alice-s3cret",
        b"\0alice\0alice-s3cret\0",
    ],
)
def test_a_bad_plain_message_fails(stranger, token):
    stranger.call(SaslHandshakeRequest(mechanism="PLAIN"))
    response = stranger.call(SaslAuthenticateRequest(auth_bytes=token))
    assert response.error_code == Error.SASL_AUTHENTICATION_FAILED


def test_an_unknown_mechanism_is_told_those_that_are_enabled(stranger):
    response = stranger.call(SaslHandshakeRequest(mechanism="GSSAPI"))
    assert response.error_code == Error.UNSUPPORTED_SASL_MECHANISM
    assert sorted(response.mechanisms) == sorted(ALL_MECHANISMS)
    assert is_cut_off(stranger)


def test_a_token_before_the_handshake_ends_the_connection(stranger):
    with pytest.raises(ConnectionError):
        stranger.call(SaslAuthenticateRequest(auth_bytes=plain_token("alice", "alice-s3cret")))


def test_a_request_sent_behind_a_failed_login_is_not_served(stranger):
    stranger.call(SaslHandshakeRequest(mechanism="PLAIN"))
    stranger.send(SaslAuthenticateRequest(auth_bytes=plain_token("alice", "wrong")))
    stranger.send(METADATA)
    with pytest.raises(ConnectionError):
        [stranger.receive(), stranger.receive()]


@pytest.mark.ottla_only("Kafka answers ILLEGAL_SASL_STATE in that request's shape, then hangs up")
def test_another_request_in_the_middle_of_a_login_ends_the_connection(stranger):
    stranger.call(SaslHandshakeRequest(mechanism="PLAIN"))
    assert is_cut_off(stranger)


def test_a_large_frame_before_the_login_is_refused_on_its_size(stranger):
    stranger.socket.sendall((600_000).to_bytes(4))
    with pytest.raises(ConnectionError):
        stranger.read_frame()


def test_after_the_oldest_handshake_tokens_are_bare_frames(secured, stranger):
    assert stranger.call(SaslHandshakeRequest(mechanism="PLAIN"), 0).error_code == 0
    stranger.socket.sendall(framed(plain_token("alice", password_of("alice"))))
    assert stranger.read_frame() == b""
    assert stranger.call(METADATA).brokers

    with secured.connect("SASL_PLAINTEXT") as wire:
        wire.call(SaslHandshakeRequest(mechanism=SCRAM.name), 0)
        client = ScramClient(SCRAM, "alice", "abc")
        wire.socket.sendall(framed(client.first()))
        salted = SCRAM.salted_password(
            password_of("alice"), *client.read_challenge(wire.read_frame())
        )
        wire.socket.sendall(framed(client.prove(salted)))
        client.check_server(wire.read_frame())
        assert wire.call(METADATA).brokers


@pytest.mark.parametrize(
    ("prefix", "code"),
    [
        pytest.param("abc", 0, marks=pytest.mark.ottla_only("Kafka 4 locks older librdkafka out")),
        ("other", Error.SASL_AUTHENTICATION_FAILED),
    ],
)
def test_the_final_nonce_may_repeat_the_clients_own_and_nothing_else(stranger, prefix, code):
    stranger.call(SaslHandshakeRequest(mechanism=SCRAM.name))
    client = ScramClient(SCRAM, "alice", "abc")
    challenge = stranger.call(SaslAuthenticateRequest(auth_bytes=client.first())).auth_bytes
    salted = SCRAM.salted_password(password_of("alice"), *client.read_challenge(challenge))
    client._nonce = prefix + client._nonce
    assert (
        stranger.call(SaslAuthenticateRequest(auth_bytes=client.prove(salted))).error_code == code
    )


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SASL_PLAINTEXT"])
def test_where_no_login_is_due_one_is_illegal(secured, protocol):
    with secured.connect(protocol, "alice") as wire:
        for request in SaslHandshakeRequest(mechanism="PLAIN"), SaslAuthenticateRequest():
            assert wire.call(request).error_code == Error.ILLEGAL_SASL_STATE
        assert wire.call(METADATA).brokers


def test_no_secret_is_described(secured):
    resource = DescribeConfigsResource(resource_type=4, resource_name="1", configuration_keys=None)
    request = DescribeConfigsRequest(resources=[resource], include_synonyms=True)
    with secured.connect("PLAINTEXT") as wire:
        (result,) = wire.call(request).results
    assert "listener.name.sasl_ssl.plain.sasl.jaas.config" in [each.name for each in result.configs]
    assert "s3cret" not in repr(result)


@pytest.fixture(scope="module")
def node(server_type, tmp_path_factory):
    server = server_type(tmp_path_factory.mktemp("sessions"))
    node = secure(server, {"connections.max.reauth.ms": SESSION_MS})
    with server:
        yield node


def test_a_session_ends_unless_it_is_renewed(node):
    with node.connect("SASL_SSL") as renewing, node.connect("SASL_SSL") as lapsing:
        assert log_in(renewing, "alice", SCRAM.name).session_lifetime_ms == SESSION_MS
        assert log_in(lapsing, "alice").session_lifetime_ms == SESSION_MS
        wait_until(lambda: is_cut_off(lapsing), "the session to end")
        assert log_in(renewing, "alice", SCRAM.name).error_code == 0
        assert renewing.call(METADATA).brokers


def test_a_steady_producer_does_not_outlast_its_session(node, name):
    def is_refused():
        try:
            append(wire, topic, b"v")
        except ConnectionError:
            return True

    with node.connect("PLAINTEXT") as admin:
        topic = create_topic(admin, name)
    with node.connect("SASL_PLAINTEXT", "alice") as wire:
        wait_until(is_refused, "the session to end")


@pytest.mark.parametrize(("user", "mechanism"), [("bob", "PLAIN"), ("alice", SCRAM.name)])
def test_a_connection_keeps_its_user_and_its_mechanism(node, user, mechanism):
    with node.connect("SASL_PLAINTEXT", "alice") as wire:
        try:
            assert log_in(wire, user, mechanism).error_code == Error.SASL_AUTHENTICATION_FAILED
        except ConnectionError:  # Kafka does not say why.
            assert node.server.is_kafka
        assert is_cut_off(wire)
