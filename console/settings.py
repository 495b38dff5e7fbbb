"""Where the server listens, and as whom it reaches the cluster. It needs nothing of the extra."""

import re
import socket
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from ssl import SSLContext
from typing import NamedTuple

from ..client.mistakes import Mistake
from ..client.security import SASL_MECHANISMS, Security, SecurityProtocol, certificates, sasl_user
from ..protocol.sasl.plain import PLAIN
from ..runtime.certificates import Certificates, Pem, TlsSettings, Unusable, VerifyMode
from ..runtime.network import Address, is_loopback

_EXTRA = ("fastapi", "uvicorn", "jinja2", "jsonschema_specifications", "grpc_tools")


@dataclass(frozen=True)
class Access:
    """With `mechanisms`, each visitor logs in by one of them. Without, all share `security`."""

    servers: list[Address]
    client_id: str
    security: Security
    mechanisms: tuple[str, ...] = ()

    @property
    def has_certificate(self) -> bool:
        return self.security.tls is not None and self.security.tls.settings.chain is not None

    @property
    def lent(self) -> str | None:
        """Whom every visitor acts as, if that is anyone."""
        if self.security.sasl is not None:
            return self.security.sasl.name
        return "the server's certificate" if self.has_certificate and not self.mechanisms else None


def access_of(servers: list[Address], settings: Mapping[str, str], *, shares: bool) -> Access:
    """The login in a client's `settings` is used only if it `shares`. Raises `InvalidSetting`."""
    name = settings.get("security.protocol", "PLAINTEXT")
    protocol = SecurityProtocol.named(name, "security.protocol")
    tls = certificates(settings) if protocol.has_tls else None
    user = sasl_user(settings) if protocol.has_sasl and shares else None
    access = Access(servers, settings.get("client.id", "ottla-web"), Security(tls, user))
    if protocol.has_sasl and not shares:
        is_private = protocol.has_tls or all(is_loopback(each.host) for each in servers)
        return replace(access, mechanisms=_mechanisms(settings, is_private))
    if shares and access.lent is None:
        raise Mistake("--share-login needs a SASL login or a client certificate in the settings")
    if access.lent and not shares:
        raise Mistake(
            "every visitor would have the rights of the client certificate in these settings. "
            "Use a listener with SASL, where each logs in, or allow it with --share-login"
        )
    return access


def _mechanisms(settings: Mapping[str, str], is_private: bool) -> tuple[str, ...]:
    """PLAIN sends the password itself, so it does not cross an open network unless asked to."""
    chosen = (settings.get("sasl.mechanism") or settings.get("sasl.mechanisms", "")).strip().upper()
    if not chosen:
        return tuple(each for each in SASL_MECHANISMS[::-1] if is_private or each != PLAIN)
    if chosen not in SASL_MECHANISMS:
        raise Mistake(f"sasl.mechanism must be one of {', '.join(SASL_MECHANISMS)}")
    return (chosen,)


class Front(NamedTuple):
    """How visitors reach the server."""

    address: Address
    hosts: list[str]
    tls: SSLContext | None


def front_of(
    listen: str, hosts: Iterable[str], tls_cert: str | None, tls_key: str | None, prefix: str = "--"
) -> Front:
    """From the options that begin with `prefix`."""
    require_extra()
    address = parse_listen(listen, f"{prefix}listen")
    names = [address.host.lower(), *parse_hosts(hosts, f"{prefix}allow-host")]
    return Front(address, names, tls_context(tls_cert, tls_key, prefix))


def require_extra() -> None:
    if not all(map(find_spec, _EXTRA)):
        raise Mistake(
            "the console and the registry need the web extra. In a checkout of Ottla, run: "
            "pip install -e '.[web]'"
        )


def parse_listen(text: str, option: str) -> Address:
    """A port alone is on loopback."""
    if "/" in text:
        raise Mistake(f"{option}: {text!r} is not HOST:PORT; leave out the scheme and the path")
    try:
        return Address.parse(text if ":" in text else f"127.0.0.1:{text}")
    except ValueError:
        raise Mistake(f"{option}: {text!r} is not HOST:PORT") from None


def parse_hosts(names: Iterable[str], option: str) -> list[str]:
    hosts = [each.strip().lower().removesuffix(".") for text in names for each in text.split(",")]
    for host in hosts:
        if not re.fullmatch(r"[a-z0-9_.-]+", host):
            raise Mistake(f"{option}: {host!r} is not a host name, without a scheme or a port")
    return hosts


def bind(address: Address) -> socket.socket:
    try:
        found = socket.getaddrinfo(address.host or "0.0.0.0", address.port, type=socket.SOCK_STREAM)
        family, _, _, _, where = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return socket.create_server(where, family=family)
    except (OSError, UnicodeError) as error:
        reason = (getattr(error, "strerror", None) or "Not a host name").partition(" (while")[0]
        raise Mistake(f"the console cannot listen on {address}: {reason}") from None


def tls_context(chain: str | None, key: str | None, prefix: str = "--") -> SSLContext | None:
    """Without `key`, the key is in the certificate's file."""
    if chain is None:
        if key is not None:
            raise Mistake(f"{prefix}tls-key needs {prefix}tls-cert")
        return None
    certificate = Pem(f"{prefix}tls-cert", chain, is_path=True)
    private = certificate if key is None else Pem(f"{prefix}tls-key", key, is_path=True)
    wanted = TlsSettings(
        chain=certificate, key=private, is_server=True, verify=VerifyMode.CERT_NONE
    )
    try:
        return Certificates(wanted).context
    except Unusable as error:
        raise Mistake(str(error).removesuffix(", and ssl.key.password is not set")) from None
