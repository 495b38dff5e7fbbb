from base64 import b64decode

import pytest

from ottla.protocol.sasl.exchange import SaslFailed
from ottla.protocol.sasl.initial_users import parse_initial_users
from ottla.protocol.sasl.jaas import parse_jaas
from ottla.protocol.sasl.scram import MECHANISMS, ScramClient, ScramServer
from ottla.protocol.settings.definition import InvalidSetting

SHA_256 = MECHANISMS["SCRAM-SHA-256"]
PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"


def exchange(client_password="pencil", tamper=lambda message: message, deleted=False):
    """With the values of the example in RFC 7677."""
    salt = b64decode("W22ZaJ0SNY7soEsUEjb6gQ==")
    users = {"user": SHA_256.credential(SHA_256.salted_password("pencil", salt, 4096), salt, 4096)}
    server = ScramServer(SHA_256, users.get, "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0")
    client = ScramClient(SHA_256, "user", "rOprNGfwEbeRWgbNEkqO")
    recipe = client.read_challenge(tamper(server.answer(tamper(client.first()))))
    proof = client.prove(SHA_256.salted_password(client_password, *recipe))
    if deleted:
        users.clear()
    signature = server.answer(tamper(proof))
    client.check_server(tamper(signature))
    return server.user, proof, signature


def test_scram_gives_the_proof_and_signature_of_the_standard():
    user, proof, signature = exchange()
    assert user == "user"
    assert proof.endswith(b",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=")
    assert signature == b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (b"n,,", b"n,a=admin,", "act as another"),
        (b"n,,", b"p=tls-unique,,", "does not follow"),
        (b"c=biws", b"c=eSws", "channel binding"),
        (b"c=biws,r=", b"c=biws,r=x", "nonce"),
        (b"i=4096", b"i=1", "out of bounds"),
        (b"i=4096", b"i=999999999", "out of bounds"),
        (b"p=dHzb", b"p=", "wrong length"),
        (b"v=6", b"v=7", "server does not know"),
    ],
)
def test_scram_notices_a_changed_message(old, new, complaint):
    with pytest.raises(SaslFailed, match=complaint):
        exchange(tamper=lambda message: message.replace(old, new))


@pytest.mark.parametrize("options", [{"client_password": "pen"}, {"deleted": True}])
def test_scram_needs_the_password_that_holds_at_its_end(options):
    with pytest.raises(SaslFailed, match="password is wrong"):
        exchange(**options)


@pytest.mark.parametrize(
    ("text", "password"),
    [
        (f'{PLAIN} required username="a" password="p w";', "p w"),
        (f"{PLAIN} REQUIRED\n\tusername = 'a'\r\n password='p;\"=' ; ", 'p;"='),
        (f"{PLAIN} required username=a password=pä$$-w0rd;", "pä$$-w0rd"),
        (
            rf'kafkashaded.{PLAIN} optional /* x */ username="a" password="\"\\\t\101//";',
            '"\\\tA//',
        ),
    ],
)
def test_jaas_lines_are_read_as_people_write_them(text, password):
    assert parse_jaas(text).options == {"username": "a", "password": password}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (f'{PLAIN} required password="s3cret"', "semicolon"),
        (f'{PLAIN} required password="s3cret;', "not closed"),
        (f'{PLAIN} required password "s3cret";', "option 1"),
        (f"{PLAIN} required a=b password=s3cret s3cret;", "option 3"),
        (f'{PLAIN} password="s3cret";', "`required`"),
        (f'{PLAIN} required; {PLAIN} required password="s3cret";', "one login module"),
        ('s3cret.JndiLoginModule required password="s3cret";', "PlainLoginModule or"),
    ],
)
def test_a_bad_jaas_line_is_refused_and_never_quoted(text, complaint):
    with pytest.raises(InvalidSetting, match=complaint) as refusal:
        parse_jaas(text)
    assert "s3cret" not in str(refusal.value)


def test_initial_users_are_read_as_kafka_takes_them():
    first, second = parse_initial_users(
        ' SCRAM-SHA-256=[name=a,password="s3cret,];"] ; '
        'scram-sha-512=[name="b",salt="c2FsdA==",saltedpassword="a2V5",iterations=8192];'
    )
    assert (first.name, first.password, first.iterations) == ("a", "s3cret,];", 4096)
    assert second.credential(None) == MECHANISMS["SCRAM-SHA-512"].credential(b"key", b"salt", 8192)
    assert "s3cret" not in repr(first)


@pytest.mark.parametrize(
    "text",
    [
        "s3cret",
        "PLAIN=[name=a,password=s3cret]",
        "SCRAM-SHA-256=[password=s3cret]",
        "SCRAM-SHA-256=[name=a,password=s3cret,s3cret]",
        "SCRAM-SHA-256=[name=a,password=x,iterations=s3cret]",
        "SCRAM-SHA-256=[name=a,saltedpassword=s3cretAA]",
    ],
)
def test_bad_initial_users_are_refused_and_never_quoted(text):
    with pytest.raises(InvalidSetting, match=r"ottla\.scram\.initial\.users") as refusal:
        parse_initial_users(text)
    assert "s3cret" not in str(refusal.value)
