"""A client's properties file, a broker's JAAS file, and what Spark's Java client is given."""

import codecs

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from ottla.cli.errors import CommandFailed
from ottla.cli.identity import identity_of
from ottla.cli.jaas_file import jaas_settings
from ottla.cli.target import read_target
from ottla.protocol.sasl.jaas import parse_jaas
from ottla.protocol.settings.definition import InvalidSetting
from ottla.spark_jobs import JobFailed
from ottla.spark_jobs.java_settings import for_java
from support.security import Authority, jaas

KCAT = "security.protocol=sasl_plaintext\nsasl.mechanisms=PLAIN\n"
KCAT += 'sasl.username=DOM\\user\nsasl.password=é"\\\n'


@pytest.mark.parametrize(
    "data",
    [KCAT.encode(), codecs.BOM_UTF8 + KCAT.replace("\n", " \r\n").encode(), KCAT.encode("utf-16")],
)
def test_kcats_file_keeps_its_backslashes_however_it_was_saved(tmp_path, data):
    (file := tmp_path / "kcat.conf").write_bytes(data)
    target = read_target("a:1", file)
    user = identity_of(target)[0].sasl
    assert (user.name, user.password) == ("DOM\\user", 'é"\\')
    login = parse_jaas(for_java(target.settings)["sasl.jaas.config"])
    assert login.options == {"username": user.name, "password": user.password}


def test_a_misspelt_setting_is_named_and_a_stray_password_is_not(tmp_path, capsys):
    (file := tmp_path / "f").write_text("security.protcol=SSL\ns3cret\nacks=all\n")
    identity_of(read_target("a:1", file))
    assert capsys.readouterr().err == "Ignoring security.protcol; did you mean security.protocol?\n"


@pytest.mark.parametrize(
    "make",
    [
        lambda: rsa.generate_private_key(65537, 2048),
        lambda: ec.generate_private_key(ec.SECP384R1()),
    ],
)
def test_java_gets_files_inline_and_an_old_key_as_pkcs8(tmp_path, make):
    key, authority = make(), Authority(tmp_path)
    old = serialization.PrivateFormat.TraditionalOpenSSL
    (tmp_path / "key").write_bytes(
        key.private_bytes(serialization.Encoding.PEM, old, serialization.NoEncryption())
    )
    files = {"ca": authority.path, "certificate": authority.path, "key": tmp_path / "key"}
    given = {f"ssl.{name}.location": str(path) for name, path in files.items()}
    found = for_java(given | {"security.protocol": "ssl"})
    assert not [name for name in found if name.endswith("location")]
    assert found["ssl.truststore.certificates"] == authority.path.read_text().strip()
    assert found["ssl.keystore.key"].startswith("secret\n-----BEGIN PRIVATE KEY-----")
    loaded = serialization.load_pem_private_key(found["ssl.keystore.key"].encode(), None)
    assert loaded.private_numbers() == key.private_numbers()


def test_what_only_java_knows_is_passed_on(tmp_path):
    (tmp_path / "a.jks").write_bytes(b"\xfe\xed\xfe\xed")
    given = {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "GSSAPI",
        "ssl.truststore.location": str(tmp_path / "a.jks"),
        "ssl.truststore.password": "changeit",
    }
    assert for_java(given) == given


def test_a_broken_login_does_not_reach_java_which_would_quote_it():
    with pytest.raises(JobFailed, match=r"sasl\.jaas\.config") as refusal:
        for_java({"sasl.jaas.config": jaas("PLAIN", "ann", 'a" s3cret "')})
    assert "s3cret" not in str(refusal.value)


def logins_from(text, tmp_path, given=None):
    (file := tmp_path / "jaas.conf").write_text(text)
    settings = {
        "listeners": "A://:1,B://:2,SSL://:3",
        "listener.security.protocol.map": "A:SASL_SSL,B:SASL_PLAINTEXT,SSL:SSL",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
    }
    variables = {"KAFKA_OPTS": f"-Xmx1g -Djava.security.auth.login.config={file}"}
    found = jaas_settings(settings | (given or {}), variables)
    return {
        name.split(".", 2)[2].partition(".sasl")[0]: parse_jaas(found[name]).options
        for name in found
    }


def test_a_jaas_file_gives_each_listener_its_section(tmp_path):
    text = f"""/* Ann's; */ KafkaServer {{
        {jaas("PLAIN", "ann", "a;}//")} // Bob's {{
        {jaas("SCRAM")}
    }};
    b.KafkaServer {{ {jaas("PLAIN", "bob")} }};
    Client {{ org.apache.zookeeper.server.auth.DigestLoginModule required; }};"""
    assert logins_from(text, tmp_path) == {
        "a.plain": {"username": "ann", "password": "a;}//"},
        "a.scram-sha-512": {},
        "b.plain": {"username": "bob", "password": "bob-s3cret"},
    }
    own = {"listener.name.a.plain.sasl.jaas.config": jaas("PLAIN")}
    assert "a.plain" not in logins_from(text, tmp_path, own)


@pytest.mark.parametrize(
    "text",
    [
        'KafkaServer { com.sun.security.auth.module.Krb5LoginModule required a="s3cret"; };',
        f"KafkaServer {{ {jaas('PLAIN', 'ann')} }}",
        f"KafkaServer {{ {jaas('PLAIN', 'ann')[:-1]} }};",
        f"KafkaClient {{ {jaas('PLAIN', 'ann')} }};",
    ],
)
def test_a_jaas_file_that_cannot_be_honoured_is_named(tmp_path, text):
    with pytest.raises((CommandFailed, InvalidSetting), match="JAAS file in KAFKA_OPTS") as refusal:
        logins_from(text, tmp_path)
    assert "s3cret" not in str(refusal.value)


def test_a_jaas_file_is_not_read_unless_a_listener_has_sasl(tmp_path):
    assert logins_from("KafkaClient {", tmp_path, {"listeners": "SSL://:3"}) == {}
