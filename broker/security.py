"""What each listener demands of its clients, and how this node proves itself to other nodes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..client.security import SASL_MECHANISMS, SaslUser, Security, SecurityProtocol, certificates
from ..protocol.principals import MappingRules
from ..protocol.sasl.jaas import LoginModule, parse_jaas
from ..protocol.sasl.plain import PLAIN
from ..protocol.settings.definition import INT_MAX, InvalidSetting
from ..protocol.settings.layers import Settings
from ..protocol.settings.resources import Source
from ..protocol.settings.security import SASL_SETTINGS, TLS_SETTINGS
from ..runtime.certificates import Certificates, VerifyMode

PREFIX = "listener.name."
# What a listener may have a value of its own for.
PER_LISTENER = (*(each.name for each in (*TLS_SETTINGS, *SASL_SETTINGS)), "max.connections")

_NODE = "Node"  # Every other login yields a `User`.
_CLIENT_AUTH = {
    "none": VerifyMode.CERT_NONE,
    "requested": VerifyMode.CERT_OPTIONAL,
    "required": VerifyMode.CERT_REQUIRED,
}
_REFUSED_WITH_TLS = ("ssl.cipher.suites", "ssl.engine.factory.class")
_REFUSED_WITH_SASL = ("callback.handler.class", "sasl.login.class")
# A listener that names a store in one way must not inherit one that is named in another.
_STORES = (
    {"ssl.keystore.location", "ssl.keystore.key", "ssl.keystore.certificate.chain"},
    {"ssl.truststore.location", "ssl.truststore.certificates"},
)


class Mechanism(NamedTuple):
    session_ms: int  # 0 is for ever.
    module: LoginModule | None


@dataclass(frozen=True, kw_only=True)
class ListenerSecurity:
    protocol: SecurityProtocol = SecurityProtocol.PLAINTEXT
    settings: Settings = field(default_factory=Settings)
    tls: Certificates | None = None
    rules: MappingRules = field(default_factory=lambda: MappingRules("DEFAULT"))
    mechanisms: Mapping[str, Mechanism] = field(default_factory=dict)
    principal_type: str = "User"
    connections_max: int = INT_MAX

    @property
    def is_open(self) -> bool:
        """Whether a client can get in without saying who it is."""
        verify = self.tls and self.tls.settings.verify
        return not self.mechanisms and verify != VerifyMode.CERT_REQUIRED


def as_server(static: Mapping[str, str], name: str, protocol: SecurityProtocol) -> ListenerSecurity:
    with _about(f"listener {name}"):
        values, own = _values(static, name, protocol), _within(static, f"{PREFIX}{name}.")
        settings = Settings((Source.STATIC_BROKER_CONFIG, values))
        for each in PER_LISTENER:
            settings[each]  # It must parse.
        listener = ListenerSecurity(
            protocol=protocol,
            settings=settings,
            mechanisms=_mechanisms(settings, values, name) if protocol.has_sasl else {},
            connections_max=settings["max.connections"] if "max.connections" in own else INT_MAX,
        )
        if not protocol.has_tls:
            return listener
        if (verify := _CLIENT_AUTH.get(settings["ssl.client.auth"].strip().lower())) is None:
            raise InvalidSetting(f"ssl.client.auth must be one of {', '.join(_CLIENT_AUTH)}")
        # As in Kafka, SASL_SSL does not inherit a demand that was meant for an SSL listener.
        if protocol.has_sasl and "ssl.client.auth" not in own:
            verify = VerifyMode.CERT_NONE
        rules = MappingRules(settings["ssl.principal.mapping.rules"])
        return replace(listener, tls=certificates(_kafkas(values), verify), rules=rules)


def as_client(
    static: Mapping[str, str], name: str, protocol: SecurityProtocol, mechanism_setting: str
) -> Security:
    """How to connect to another node's listener of this name."""
    with _about(f"to connect to other nodes at listener {name}"):
        values = _values(static, name, protocol)
        return Security(
            certificates(_kafkas(values)) if protocol.has_tls else None,
            _own_user(values, name, mechanism_setting) if protocol.has_sasl else None,
            listener=name,
        )


def itself(node_id: int) -> str:
    """The principal that a node has at its private listener."""
    return f"{_NODE}:{node_id}"


def private_listener(node_id: int, secret: str) -> tuple[ListenerSecurity, Security]:
    """Both ends of a controller's listener that only its own process may use."""
    name = str(node_id)
    mechanism = Mechanism(0, LoginModule((PLAIN,), {f"user_{name}": secret}))
    listener = ListenerSecurity(
        protocol=SecurityProtocol.SASL_PLAINTEXT,
        mechanisms={PLAIN: mechanism},
        principal_type=_NODE,
    )
    return listener, Security(sasl=SaslUser(PLAIN, name, secret))


def _mechanisms(settings: Settings, values: Mapping[str, str], name: str) -> dict[str, Mechanism]:
    found: dict[str, Mechanism] = {}
    for each in map(str.upper, settings["sasl.enabled.mechanisms"] or ("",)):
        if each not in SASL_MECHANISMS:
            choices = ", ".join(SASL_MECHANISMS)
            raise InvalidSetting(f"sasl.enabled.mechanisms has {each!r}, and Ottla has {choices}")
        module = _module(values, name, each)
        if each == PLAIN and not (module and module.passwords):
            setting = _jaas_setting(name, each)
            raise InvalidSetting(f'PLAIN needs its users in {setting}, as user_NAME="PASSWORD"')
        own = Settings((Source.STATIC_BROKER_CONFIG, _within(values, f"{each}.")), *settings.layers)
        found[each] = Mechanism(max(own["connections.max.reauth.ms"], 0), module)
    return found


def _own_user(values: Mapping[str, str], name: str, setting: str) -> SaslUser:
    chosen = values.get(setting, "").strip().upper()
    if chosen and chosen not in SASL_MECHANISMS:
        raise InvalidSetting(f"{setting} must be one of {', '.join(SASL_MECHANISMS)}")
    for each in (chosen,) if chosen else SASL_MECHANISMS:
        with suppress(KeyError):
            options = module.options if (module := _module(values, name, each)) else {}
            return SaslUser(each, options["username"], options["password"])
    where = _jaas_setting(name, chosen or "scram-sha-256")
    raise InvalidSetting(f"this node needs a username and password of its own, in {where}")


def _module(values: Mapping[str, str], name: str, mechanism: str) -> LoginModule | None:
    if text := values.get(f"{mechanism.lower()}.sasl.jaas.config"):
        module = parse_jaas(text, setting := _jaas_setting(name, mechanism))
        if mechanism not in module.mechanisms:
            raise InvalidSetting(f"{setting} has the login module of another mechanism")
        return module
    module = parse_jaas(text) if (text := values.get("sasl.jaas.config")) else None
    return module if module and mechanism in module.mechanisms else None


def _jaas_setting(name: str, mechanism: str) -> str:
    return f"{PREFIX}{name}.{mechanism}.sasl.jaas.config".lower()


def _values(static: Mapping[str, str], name: str, protocol: SecurityProtocol) -> dict[str, str]:
    """The node's settings, with those of one listener above them."""
    own = _within(static, f"{PREFIX}{name}.")
    replaced = {each for store in _STORES if store & own.keys() for each in store}
    values = {key: value for key, value in static.items() if key not in replaced} | own
    refused = _REFUSED_WITH_TLS * protocol.has_tls + _REFUSED_WITH_SASL * protocol.has_sasl
    for key, value in values.items():
        if value.strip() and key.endswith(refused) and not key.startswith(PREFIX):
            raise InvalidSetting(f"{key} is set, and Ottla cannot honour it")
    return values


def _within(values: Mapping[str, str], prefix: str) -> dict[str, str]:
    lowered = ((key.lower(), value) for key, value in values.items())
    return {key[len(prefix) :]: value for key, value in lowered if key.startswith(prefix.lower())}


def _kafkas(values: Mapping[str, str]) -> dict[str, str]:
    """Leave out librdkafka's spellings, which a node reports as unknown."""
    return {each.name: values[each.name] for each in TLS_SETTINGS if each.name in values}


@contextmanager
def _about(what: str) -> Iterator[None]:
    try:
        yield
    except InvalidSetting as error:
        raise InvalidSetting(f"{what}: {error}") from None
