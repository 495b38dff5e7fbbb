"""Nobody logs in without the password, and whatever else they send is refused in good order.

An input is a byte that picks the parser, then its text, or its messages with a separator between.
"""

from contextlib import suppress
from random import Random
from types import SimpleNamespace

from ottla.broker.login import Login, LoginRefused
from ottla.protocol.errors import Malformed
from ottla.protocol.frames import write_request
from ottla.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from ottla.protocol.messages.sasl_handshake import SaslHandshakeRequest
from ottla.protocol.sasl.exchange import SaslFailed
from ottla.protocol.sasl.initial_users import parse_initial_users
from ottla.protocol.sasl.jaas import parse_jaas
from ottla.protocol.sasl.plain import PLAIN, PlainServer, plain_token
from ottla.protocol.sasl.scram import MECHANISMS, ScramClient, ScramServer
from ottla.protocol.settings.definition import InvalidSetting
from ottla.protocol.settings.layers import Settings

SEPARATOR = b"\xfe\xfd"
_USER, _PASSWORD, _SALT, _ITERATIONS = "a,=é", "hunter2", b"salt", 4096
_SCRAM = MECHANISMS["SCRAM-SHA-256"]
_SALTED = _SCRAM.salted_password(_PASSWORD, _SALT, _ITERATIONS)
_CREDENTIALS = {_USER: _SCRAM.credential(_SALTED, _SALT, _ITERATIONS)}
_SERVER_NONCE = Random(0).randbytes(18).hex()  # The one that `_login` draws.
_JAAS = f'x.PlainLoginModule required /* c */ a=b c=\'\\101\\n\' "user_{_USER}"="{_PASSWORD}"; // d'
_OFFERED = SimpleNamespace(module=parse_jaas(_JAAS), session_ms=3)
_LISTENER = SimpleNamespace(
    mechanisms=dict.fromkeys([PLAIN, *MECHANISMS], _OFFERED), settings=Settings()
)


def _conversation():
    client = ScramClient(_SCRAM, _USER, "nonce")
    server = ScramServer(_SCRAM, _CREDENTIALS.get, _SERVER_NONCE)
    client.read_challenge(challenge := server.answer(first := client.first()))
    return first, challenge, (proof := client.prove(_SALTED)), server.answer(proof)


_FIRST, _CHALLENGE, _PROOF, _SIGNATURE = _conversation()
_PLAIN_TOKEN = plain_token(_USER, _PASSWORD)


def _plain(messages):
    server = PlainServer({_USER: _PASSWORD})
    with suppress(SaslFailed):
        server.answer(messages[0])
    is_right = messages[0] in (_PLAIN_TOKEN, _USER.encode() + _PLAIN_TOKEN)
    assert server.user == (_USER if is_right else None)


def _scram_server(messages):
    server = ScramServer(_SCRAM, _CREDENTIALS.get, _SERVER_NONCE)
    with suppress(SaslFailed):
        for message in messages[:2]:
            server.answer(message)
    # The proof covers all but its own last character, of which base64 leaves two bits unused.
    assert server.user is None or (messages[0], messages[1][:-2]) == (_FIRST, _PROOF[:-2])
    assert server.user == _USER or messages[:2] != [_FIRST, _PROOF]


def _scram_client(messages):
    client = ScramClient(_SCRAM, _USER, "nonce")
    with suppress(SaslFailed):
        client.read_challenge(messages[0])
        client.prove(_SALTED)
        client.check_server(messages[-1])
        assert messages[0] == _CHALLENGE
        assert messages[-1].startswith(_SIGNATURE[:-2])


def _login(frames):
    credentials = SimpleNamespace(find=lambda mechanism, name: _CREDENTIALS.get(name))
    login = Login(_LISTENER, credentials, Random(0))
    with suppress(LoginRefused, Malformed):
        for now_ms, frame in enumerate(frames):
            if login.takes(frame, now_ms):
                login.answer(frame, now_ms)
            else:
                assert login.is_over or frame.startswith(b"\0\x12"), "a request got past the login"
    if login.user is not None:
        assert login.user == _USER
        assert any(_PLAIN_TOKEN in frame or _PROOF[:-2] in frame for frame in frames)


def _setting(parse):
    def check_setting(parts):
        try:
            parse(b"".join(parts).decode("utf-8", "replace"))
        except InvalidSetting as error:
            assert _PASSWORD not in str(error)  # noqa: PT017

    return check_setting


_jaas, _users = _setting(parse_jaas), _setting(parse_initial_users)
_PARSERS = _plain, _scram_server, _scram_client, _login, _jaas, _users


def seeds():
    def seed(parser, *messages):
        return bytes([_PARSERS.index(parser)]) + SEPARATOR.join(messages)

    def login(mechanism, version, *tokens):
        handshake = write_request(SaslHandshakeRequest(mechanism=mechanism), min(version, 1), 1, "")
        wrapped = (
            write_request(SaslAuthenticateRequest(auth_bytes=t), version, 2, "") for t in tokens
        )
        return [handshake, *(wrapped if version else tokens)]

    yield seed(_plain, _PLAIN_TOKEN)
    yield seed(_plain, b"other" + _PLAIN_TOKEN)
    yield seed(_scram_server, _FIRST, _PROOF)
    yield seed(_scram_server, b"n,a=a=2C=3D\xc3\xa9" + _FIRST[2:] + b",tokenauth=false", _PROOF)
    yield seed(_scram_client, _CHALLENGE, _SIGNATURE)
    for version in range(3):
        plain = login(PLAIN, version, _PLAIN_TOKEN)
        scram = login(_SCRAM.name, version, _FIRST, _PROOF)
        yield seed(_login, b"\0\x12", *plain, b"\0\3", *plain, *[b"\0\3"] * 5)
        yield seed(_login, *scram, *plain)
    yield seed(_jaas, _JAAS.encode())
    yield seed(_users, f'SCRAM-SHA-256=[name=a,password="{_PASSWORD}",iterations=8192]'.encode())
    yield seed(_users, b"SCRAM-SHA-512=[name=a,salt=AA==,saltedpassword=AA==]; " * 2)


def check(data):
    if data:
        _PARSERS[data[0] % len(_PARSERS)](data[1:].split(SEPARATOR))
