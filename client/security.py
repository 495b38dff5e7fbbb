"""How a client secures its connections, from the settings that Kafka's clients take."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from ..protocol.sasl.jaas import parse_jaas
from ..protocol.sasl.plain import PLAIN
from ..protocol.sasl.scram import MECHANISMS
from ..protocol.settings.definition import InvalidSetting, split_list
from ..runtime.certificates import Certificates, Pem, TlsSettings, Unusable, VerifyMode
from ..runtime.network import Address

SASL_MECHANISMS = (PLAIN, *MECHANISMS)

# Java's names, then librdkafka's. Those that end in `location` are files.
TRUSTED = (
    "ssl.truststore.certificates",
    "ssl.truststore.location",
    "ssl.ca.pem",
    "ssl.ca.location",
)
CHAIN = (
    "ssl.keystore.certificate.chain",
    "ssl.keystore.location",
    "ssl.certificate.pem",
    "ssl.certificate.location",
)
KEY = ("ssl.keystore.key", "ssl.key.pem", "ssl.key.location", "ssl.keystore.location")
# Going on without these would be less safe than the user asked for.
_REFUSED = ("ssl.cipher.suites", "ssl.crl.location", "ssl.engine.factory.class")


class SecurityProtocol(IntEnum):
    PLAINTEXT = 0
    SSL = 1
    SASL_PLAINTEXT = 2
    SASL_SSL = 3

    @property
    def has_tls(self) -> bool:
        return self.name.endswith("SSL")

    @property
    def has_sasl(self) -> bool:
        return self.name.startswith("SASL")

    @staticmethod
    def named(name: str, setting: str) -> "SecurityProtocol":
        if (found := SecurityProtocol.__members__.get(name.strip().upper())) is None:
            choices = ", ".join(SecurityProtocol.__members__)
            raise InvalidSetting(f"Invalid value {name!r} for {setting}: the choices are {choices}")
        return found


@dataclass(frozen=True)
class SaslUser:
    mechanism: str
    name: str
    password: str = field(repr=False)
    # By salt and iterations, since deriving one is slow.
    salted_passwords: dict[tuple[bytes, int], bytes] = field(
        default_factory=dict, repr=False, compare=False
    )


@dataclass(frozen=True)
class Security:
    tls: Certificates | None = None
    sasl: SaslUser | None = None
    # The name that a certificate must have, where that is not the host that is connected to.
    host_names: Mapping[Address, str] = field(default_factory=dict)
    listener: str = ""  # Between nodes: the name of the listener that it suits.

    @staticmethod
    def of(settings: Mapping[str, str]) -> "Security":
        """Raises `InvalidSetting`."""
        name = settings.get("security.protocol", "PLAINTEXT")
        protocol = SecurityProtocol.named(name, "security.protocol")
        return Security(
            certificates(settings) if protocol.has_tls else None,
            sasl_user(settings) if protocol.has_sasl else None,
        )


PLAINTEXT = Security()


def certificates(settings: Mapping[str, str], of_clients: VerifyMode | None = None) -> Certificates:
    """Load a client's or, given what it demands of its clients, a server's."""
    for name in _REFUSED:
        if settings.get(name):
            raise InvalidSetting(f"{name} is set, and Ottla cannot honour it")
    chain, key, trusted = (pem_in(settings, names) for names in (CHAIN, KEY, TRUSTED))
    if (chain is None) != (key is None):
        raise InvalidSetting(
            f"{chain or key} is set without its {'key' if chain else 'certificate'}"
        )
    if of_clients is not None and chain is None:
        raise InvalidSetting("TLS needs ssl.keystore.location: a PEM file of a key and certificate")
    if of_clients not in (None, VerifyMode.CERT_NONE) and trusted is None:
        # Trusting the system's authorities would let in anyone who has a public certificate.
        raise InvalidSetting("ssl.client.auth needs ssl.truststore.location")
    check = settings.get("ssl.endpoint.identification.algorithm", "https").strip().lower()
    if check not in ("https", "none", ""):
        raise InvalidSetting("ssl.endpoint.identification.algorithm must be https, or empty")
    verifies = settings.get("enable.ssl.certificate.verification", "").strip().lower() != "false"
    of_servers = VerifyMode.CERT_REQUIRED if verifies else VerifyMode.CERT_NONE
    try:
        return Certificates(
            TlsSettings(
                chain=chain,
                key=key,
                key_password=settings.get("ssl.key.password", ""),
                trusted=trusted,
                protocols=split_list(settings.get("ssl.enabled.protocols") or "TLSv1.2,TLSv1.3"),
                is_server=of_clients is not None,
                verify=of_servers if of_clients is None else of_clients,
                checks_host_name=of_clients is None and verifies and check == "https",
            )
        )
    except Unusable as error:
        raise InvalidSetting(str(error)) from None


def pem_in(settings: Mapping[str, str], names: tuple[str, ...]) -> Pem | None:
    for name in names:
        if value := settings.get(name, "").strip():
            return Pem(name, value, is_path=name.endswith("location"))
    return None


def sasl_user(settings: Mapping[str, str]) -> SaslUser:
    mechanism = settings.get("sasl.mechanism") or settings.get("sasl.mechanisms", "")
    if (mechanism := mechanism.strip().upper()) not in SASL_MECHANISMS:
        raise InvalidSetting(f"sasl.mechanism must be one of {', '.join(SASL_MECHANISMS)}")
    options = parse_jaas(text).options if (text := settings.get("sasl.jaas.config")) else {}
    name, password = (
        settings.get(f"sasl.{key}") or options.get(key) for key in ("username", "password")
    )
    if not name or not password:
        raise InvalidSetting(
            "SASL needs a username and password: in sasl.jaas.config, or as sasl.username and "
            "sasl.password"
        )
    return SaslUser(mechanism, name, password)
