"""What secures one of the kit's clusters, and what a client needs to get in."""

import re
import secrets
import ssl
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from ..client.jaas import login_module
from ..protocol.acls import STANDARD_AUTHORIZER
from ..protocol.sasl.plain import PLAIN
from ..protocol.sasl.scram import MECHANISMS
from .settings import CLIENT_LISTENER, HOST, OWN_LISTENER

Users = Mapping[str, str] | Iterable[str]  # With their passwords, or to be given random ones.
Tls = bool | Literal["mutual"]

_OWN_PRINCIPAL = "ANONYMOUS"  # Of the brokers and the kit, whose listeners have no login.


class Guard:
    def __init__(self, users: Users, tls: Tls, acls: bool) -> None:
        if isinstance(users, str):
            raise TypeError(f"users must be a list of names, or passwords by name: [{users!r}]")
        given = users if isinstance(users, Mapping) else {n: secrets.token_hex(12) for n in users}
        self.passwords: dict[str, str] = {str(name): str(given[name]) for name in given}
        if tls not in (False, True, "mutual"):
            raise ValueError(f'tls must be True, False or "mutual", not {tls!r}')
        if not self.passwords and (acls or tls == "mutual"):
            raise ValueError("ACLs and mutual TLS need users, such as users=['ann']")
        for name, password in self.passwords.items():
            if not name or not password or name == _OWN_PRINCIPAL:
                raise ValueError(f"user {name!r} needs another name, or a password")
        self.has_acls = acls
        self.has_logins = bool(self.passwords) and tls != "mutual"
        self._tls = tls
        self._folder = Path()

    @property
    def is_on(self) -> bool:
        return bool(self._tls or self.passwords)

    @property
    def protocol(self) -> str:
        return "SASL_" * self.has_logins + ("SSL" if self._tls else "PLAINTEXT")

    def prepare(self, folder: Path, given: Mapping[str, object]) -> dict[str, object]:
        """Write the certificates, and return the brokers' settings."""
        self._folder = folder
        if not self.is_on:
            return dict(given)
        protocols = f"{CLIENT_LISTENER}:{self.protocol},{OWN_LISTENER}:PLAINTEXT"
        ours: dict[str, object] = {}
        if self._tls:
            self._write_certificates()
            ours |= {"ssl.keystore.type": "PEM", "ssl.keystore.location": folder / "broker.pem"}
        if self._tls == "mutual":
            ours |= {
                "ssl.client.auth": "required",
                "ssl.truststore.type": "PEM",
                "ssl.truststore.location": folder / "ca.pem",
                "ssl.principal.mapping.rules": ",".join(map(self._mapping_rule, self.passwords)),
            }
        if self.has_logins:
            ours |= self._login_settings()
        ours |= given
        if self.has_acls:
            supers = filter(None, [f"User:{_OWN_PRINCIPAL}", str(given.get("super.users", ""))])
            ours |= {"authorizer.class.name": STANDARD_AUTHORIZER, "super.users": ";".join(supers)}
        return ours | {
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": OWN_LISTENER,
        }

    def confluent_config(self, user: str | None, mechanism: str) -> dict[str, Any]:
        name = self.known(user)
        config = {"security.protocol": self.protocol}
        if self._tls:
            config["ssl.ca.location"] = str(self._folder / "ca.pem")
        if name and self.has_logins:
            config["sasl.mechanism"] = mechanism
            config |= {"sasl.username": name, "sasl.password": self.passwords[name]}
        elif name:
            file = str(self._identity(name))
            config |= {"ssl.certificate.location": file, "ssl.key.location": file}
        return config

    def kafka_python_config(self, user: str | None, mechanism: str) -> dict[str, Any]:
        name = self.known(user)
        config: dict[str, Any] = {"security_protocol": self.protocol}
        if self._tls:  # aiokafka takes a context too, and no files.
            config["ssl_context"] = ssl.create_default_context(cafile=self._folder / "ca.pem")
        if name and self.has_logins:
            config["sasl_mechanism"] = mechanism
            config |= {"sasl_plain_username": name, "sasl_plain_password": self.passwords[name]}
        elif name:
            config["ssl_context"].load_cert_chain(self._identity(name))
        return config

    def known(self, user: str | None) -> str | None:
        """None stands for the first user, if there are any."""
        if user is not None and user not in self.passwords:
            raise ValueError(f"there is no user {user!r}, only {list(self.passwords)}")
        return user or next(iter(self.passwords), None)

    def _login_settings(self) -> dict[str, str]:
        users = {f"user_{name}": password for name, password in self.passwords.items()}
        logins = {PLAIN: login_module(PLAIN, users)}
        logins |= {each: login_module(each, {}) for each in MECHANISMS}
        return {"sasl.enabled.mechanisms": ",".join(logins)} | {
            f"listener.name.{CLIENT_LISTENER}.{mechanism}.sasl.jaas.config".lower(): login
            for mechanism, login in logins.items()
        }

    def _mapping_rule(self, user: str) -> str:
        """A subject would escape some characters of a name, and bound its length."""
        name = re.sub(r"([\\/$])", r"\\\1", user)
        return f"RULE:CN={self._identity(user).stem},.*/{name}/"

    def _identity(self, user: str) -> Path:
        return self._folder / f"user-{list(self.passwords).index(user)}.pem"

    def _write_certificates(self) -> None:
        try:
            import trustme
        except ImportError:
            raise ImportError("a cluster with TLS needs trustme: pip install trustme") from None
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self._folder / "ca.pem")
        issued = {self._folder / "broker.pem": authority.issue_cert(HOST, "localhost")}
        for user in self.passwords if self._tls == "mutual" else ():
            issued[self._identity(user)] = authority.issue_cert(
                "client.invalid", common_name=self._identity(user).stem
            )
        for path, certificate in issued.items():
            certificate.private_key_and_cert_chain_pem.write_to_path(path)
