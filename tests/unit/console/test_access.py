import pytest

from ottla.client.mistakes import Mistake
from ottla.console import settings
from ottla.console.settings import access_of, parse_hosts, parse_listen, tls_context
from ottla.runtime.network import Address

NEAR, FAR = [Address("127.0.0.1", 9092)], [Address("kafka.test", 9092)]
SASL = {"security.protocol": "SASL_PLAINTEXT"}
LOGIN = {**SASL, "sasl.mechanism": "plain", "sasl.username": "ann", "sasl.password": "secret"}


def test_plain_crosses_an_open_network_only_if_it_is_asked_for():
    assert access_of(NEAR, SASL, shares=False).mechanisms[-1] == "PLAIN"
    assert access_of(FAR, SASL, shares=False).mechanisms == ("SCRAM-SHA-512", "SCRAM-SHA-256")
    assert access_of(FAR, LOGIN, shares=False).mechanisms == ("PLAIN",)


def test_a_login_is_kept_only_to_be_shared():
    assert access_of(NEAR, LOGIN, shares=False).security.sasl is None
    shared = access_of(NEAR, LOGIN, shares=True)
    assert (shared.lent, shared.mechanisms) == ("ann", ())


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: access_of(NEAR, {}, shares=True), "--share-login needs"),
        (lambda: access_of(NEAR, {**SASL, "sasl.mechanism": "GSSAPI"}, shares=False), "one of"),
        (lambda: parse_listen("localhost", "--listen"), "is not HOST:PORT"),
        (lambda: parse_listen("http://localhost:1", "--listen"), "leave out the scheme"),
        (lambda: parse_hosts(["https://a.test"], "--allow-host"), "without a scheme"),
        (lambda: tls_context(None, "key.pem", "--web-"), "--web-tls-key needs --web-tls-cert"),
        (lambda: tls_context(__file__, None), "--tls-cert .* holds no private key"),
    ],
)
def test_a_mistake_is_named(attempt, cause):
    with pytest.raises(Mistake, match=cause):
        attempt()


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setattr(settings, "_EXTRA", ["not_installed"])
    with pytest.raises(Mistake, match=r"pip install -e '\.\[web\]'"):
        settings.require_extra()
