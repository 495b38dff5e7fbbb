import subprocess

import pytest
from cryptography.hazmat.primitives import serialization

from ottla.broker.config import configure
from ottla.broker.names import notices, with_misspellings
from ottla.protocol.settings.definition import InvalidSetting
from ottla.runtime.network import Address
from support.security import AUTHORIZER, Authority, jaas
from support.tools import program

SASL = {"listeners": "SASL_PLAINTEXT://127.0.0.1:9092"}
TLS = {"listeners": "SSL://127.0.0.1:9092"}
HANDLER = "sasl.server.callback.handler.class"
JOINABLE = {
    "listeners": "SASL_PLAINTEXT://127.0.0.1:9092,CONTROLLER://127.0.0.1:9093",
    "listener.security.protocol.map": "SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
}


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "my certificates")


def configured(settings):
    return configure({k: str(v) for k, v in settings.items()}, host_name="box").security


def with_tls(settings):
    return configured(TLS | settings).listeners["SSL"]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (SASL | {"sasl.enabled.mechanisms": "GSSAPI"}, "has 'GSSAPI', and Ottla has PLAIN"),
        (SASL | {"sasl.enabled.mechanisms": "PLAIN"}, "sasl_plaintext.plain.sasl.jaas.config, as"),
        (SASL | {"sasl.jaas.config": "s3cret"}, "Invalid value for sasl.jaas.config"),
        (TLS | {"listener.name.ssl.ssl.client.auth": "yes"}, "must be one of none"),
        (SASL | {f"listener.name.sasl_plaintext.plain.{HANDLER}": "A"}, "cannot honour"),
        (TLS | {"ssl.cipher.suites": "TLS_AES_256_GCM_SHA384"}, "cannot honour"),
        ({"security.inter.broker.protocol": "SSL"}, "listener PLAINTEXT, which is PLAINTEXT"),
        ({"max.connections.per.ip.overrides": "box:1"}, "an IP address"),
        ({"max.connections.per.ip": 0}, "nobody could connect"),
        ({"authoriser.class.name": AUTHORIZER}, "Did you mean authorizer.class.name"),
        ({"ssl.client.authentication": "required"}, "Did you mean ssl.client.auth"),
        ({"listener.name.ssl.ssl.client.auht": "required"}, "Did you mean ssl.client.auth"),
        ({"listeners": "SASL_SSL://:1", "ssl.client.auth": "true"}, "must be one of none"),
        ({"super.users": "User:ann,User:bob"}, "like User:ann;User:bob"),
        ({"super.users": "user:ann"}, "like User:ann;User:bob"),
        ({"s3cret": "", "-----END": "PRIVATE KEY-----"}, "PEM on lines of its own"),
        ({"listeners": JOINABLE["listeners"]}, "no entry for CONTROLLER"),
        (JOINABLE, "needs a username and password of its own"),
        (JOINABLE | {"sasl.jaas.config": jaas("PLAIN", "admin")}, "leaves out"),
    ],
)
def test_what_would_leave_a_node_less_safe_or_cut_off_stops_it(settings, complaint):
    with pytest.raises(InvalidSetting, match=complaint) as refusal:
        configured(settings)
    assert "s3cret" not in str(refusal.value)


def test_what_no_listener_would_use_stops_nothing():
    unused = {HANDLER: "A", "ssl.cipher.suites": "B", "ssl.keystore.location": "missing.jks"}
    assert configured(unused).listeners["PLAINTEXT"].is_open


def test_a_setting_of_a_listener_that_does_not_exist_is_warned_of():
    right, wrong = (f"listener.name.{n}.ssl.client.auth" for n in ("sasl_plaintext", "sasl"))
    unused, (warning,) = notices(SASL | {right: "none", wrong: "none"})
    assert not unused
    assert wrong in warning


def test_unknown_names_are_quoted_only_if_they_look_like_settings():
    given = {"s3cret": "", "MIGHs3cret": "=", "listener.name.ssl.ssl.key.pasword": "s3cret"}
    assert notices(given | {"super.users": "User:ann"})[1] == [
        "Ignoring the unknown setting 'listener.name.ssl.ssl.key.pasword'. "
        "Did you mean ssl.key.password?",
        "Ignoring 2 lines that are not SETTING=VALUE, and may hold a secret.",
        "super.users is set and authorizer.class.name is not, so ACLs are off.",
    ]


def test_an_error_about_a_missing_setting_names_its_misspelling():
    message = with_misspellings("TLS needs ssl.keystore.location", {"ssl.keystore.locaton": "a"})
    assert message.endswith("('ssl.keystore.locaton' is unknown.)")


def test_only_open_listeners_and_bare_passwords_beyond_loopback_are_warned_of(authority):
    security = configured(
        {
            "listeners": "PLAINTEXT://:1,SSL://:2,SASL_PLAINTEXT://:3,SASL_SSL://:4,MUTUAL://:5",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SSL:SSL,MUTUAL:SSL,"
            "SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
            "listener.name.mutual.ssl.client.auth": "required",
            "ssl.keystore.location": authority.issue("node"),
            "ssl.truststore.location": authority.path,
            "sasl.enabled.mechanisms": "PLAIN",
            "sasl.jaas.config": jaas("PLAIN", lets_in=["ann"]),
        }
    )

    def warned_of(host):
        names = security.listeners.keys() - {"CONTROLLER"}  # That one is private.
        return [n for n in names if security.warning_about(n, Address(host, 1))]

    assert sorted(warned_of("")) == ["PLAINTEXT", "SASL_PLAINTEXT", "SSL"]
    assert warned_of("localhost") == warned_of("::1") == []


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"Bag Attributes\n  friendlyName: é\n{text.strip()}".encode("latin-1"),
        lambda text: text.replace("\n", " ").encode(),
    ],
)
def test_pem_reads_the_same_however_it_was_saved(authority, save):
    keystore = authority.issue("node")
    for path in keystore, authority.path:
        path.write_bytes(save(path.read_text()))
    stores = {"ssl.keystore.location": keystore, "ssl.truststore.location": authority.path}
    assert with_tls(stores).tls.context.cert_store_stats()["x509"] == 1


@pytest.mark.parametrize("form", ["PKCS8", "TraditionalOpenSSL"])
def test_a_key_may_be_given_inline_and_encrypted(authority, form):
    both = authority.issue("node").read_text()
    key = serialization.load_pem_private_key(both.encode(), None).private_bytes(
        serialization.Encoding.PEM,
        getattr(serialization.PrivateFormat, form),
        serialization.BestAvailableEncryption(b"s3cret"),
    )
    inline = {
        "ssl.keystore.key": key.decode().replace("\n", " "),
        "ssl.keystore.certificate.chain": both,
    }
    assert with_tls(inline | {"ssl.key.password": "s3cret"}).tls
    for password, state in ("", "not set"), ("other", "wrong"):
        with pytest.raises(InvalidSetting, match=f"ssl.key.password is {state}$"):
            with_tls(inline | {"ssl.key.password": password})


def test_unusable_stores_are_refused_with_the_cause(authority):
    keystore = authority.issue("node")
    others = authority.issue("other").read_text()
    for settings, complaint in [
        ({"ssl.keystore.location": "missing.pem"}, "cannot read .*missing.pem.*No such file"),
        ({"ssl.keystore.location": authority.path}, "holds no private key"),
        ({"ssl.keystore.location": others}, "takes the path of a file, and not its content$"),
        ({"ssl.keystore.key": others}, "without its certificate"),
        ({"ssl.keystore.location": keystore, "ssl.keystore.key": others}, "is not that of"),
        ({"ssl.keystore.location": keystore, "ssl.client.auth": "required"}, "needs ssl.trust"),
        ({"ssl.keystore.location": keystore, "ssl.enabled.protocols": "TLSv1"}, "must include"),
    ]:
        with pytest.raises(InvalidSetting, match=complaint) as refusal:
            with_tls(settings)
        assert "-----" not in str(refusal.value)


@pytest.mark.jvm
@pytest.mark.parametrize("kind", ["JKS", "PKCS12"])
def test_a_keystore_is_refused_with_a_command_that_converts_it(authority, kind):
    store = authority.directory / "node's store"
    make = ["-genkeypair", "-keyalg", "EC", "-dname", "CN=node", "-storetype", kind]
    passwords = ["-storepass", "changeit", "-keypass", "changeit"]
    subprocess.run([program("keytool"), *make, *passwords, "-keystore", store], check=True)
    with pytest.raises(InvalidSetting, match=f"is a {kind} keystore") as refusal:
        with_tls({"ssl.keystore.location": store})

    program("openssl")
    for command in str(refusal.value).partition("Convert it with: ")[2].split(" && "):
        typed = b"changeit\n" * 3
        subprocess.run(command, shell=True, input=typed, check=True, start_new_session=True)
    assert with_tls({"ssl.keystore.location": f"{store}.pem"}).tls
