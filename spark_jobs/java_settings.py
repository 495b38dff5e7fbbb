"""A client's settings as the Java client takes them, whether they were written for it or kcat.

Certificates and keys go inline, so that executors on other machines need no copy of the files.
"""

import re
from collections.abc import Mapping

from ..client.jaas import login_module
from ..client.security import CHAIN, KEY, TRUSTED, SecurityProtocol, pem_in, sasl_user
from ..protocol.sasl.jaas import parse_jaas
from ..protocol.settings.definition import InvalidSetting
from ..runtime.certificates import Unusable
from .errors import JobFailed
from .pkcs8 import as_pkcs8

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
_KEY = re.compile(r"-----BEGIN ([A-Z ]*PRIVATE KEY)-----(.+?)-----END \1-----", re.DOTALL)


def for_java(given: Mapping[str, str]) -> dict[str, str]:
    """What only Java knows, such as a JKS store or Kerberos, passes as it is."""
    settings = dict(given)
    if settings.get("ssl.endpoint.identification.algorithm", "").lower() == "none":
        settings["ssl.endpoint.identification.algorithm"] = ""
    try:
        if (name := settings.get("security.protocol")) is not None:
            settings["security.protocol"] = SecurityProtocol.named(name, "security.protocol").name
        _translate_login(settings)
        if settings.get("security.protocol", "").endswith("SSL"):
            _inline_trust(settings)
            _inline_identity(settings)
    except (InvalidSetting, Unusable) as error:
        raise JobFailed(str(error)) from None
    return settings


def _translate_login(settings: dict[str, str]) -> None:
    if mechanism := settings.get("sasl.mechanism") or settings.get("sasl.mechanisms"):
        settings["sasl.mechanism"] = mechanism.upper()
    uses_sasl = settings.get("security.protocol", "").startswith("SASL")
    if uses_sasl and (settings.get("sasl.username") or settings.get("sasl.password")):
        user = sasl_user(settings)
        options = {"username": user.name, "password": user.password}
        settings["sasl.jaas.config"] = login_module(user.mechanism, options)
    elif re.search(r"\.(Plain|Scram)LoginModule", login := settings.get("sasl.jaas.config", "")):
        parse_jaas(login)  # Java's complaint would quote part of it.
    _drop(settings, "sasl.mechanisms", "sasl.username", "sasl.password")


def _inline_trust(settings: dict[str, str]) -> None:
    if certificates := _CERTIFICATE.findall(_text(settings, TRUSTED)):
        _drop(settings, *TRUSTED, "ssl.truststore.password")
        settings["ssl.truststore.type"] = "PEM"
        settings["ssl.truststore.certificates"] = "\n".join(certificates)


def _inline_identity(settings: dict[str, str]) -> None:
    chain, key = _CERTIFICATE.findall(_text(settings, CHAIN)), _KEY.search(_text(settings, KEY))
    if chain and key:
        _drop(settings, *CHAIN, *KEY, "ssl.keystore.password")
        if not key[1].startswith("ENCRYPTED"):  # Java would try to decrypt it all the same.
            _drop(settings, "ssl.key.password")
        settings["ssl.keystore.type"] = "PEM"
        settings["ssl.keystore.certificate.chain"] = "\n".join(chain)
        # Spark keeps a value with that word out of its plans and logs. PEM allows any preamble.
        settings["ssl.keystore.key"] = f"secret\n{as_pkcs8(key[1], key[2])}"


def _text(settings: Mapping[str, str], names: tuple[str, ...]) -> str:
    """PEM is ASCII, so UTF-16 only adds zeros to it."""
    source = pem_in(settings, names)
    return source.read().replace(b"\0", b"").decode("latin-1") if source else ""


def _drop(settings: dict[str, str], *names: str) -> None:
    for name in names:
        settings.pop(name, None)
