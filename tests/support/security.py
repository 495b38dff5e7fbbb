"""Certificates, the settings of secured nodes, and logging in, for Ottla and Kafka alike."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization

from ottla.protocol.messages.alter_client_quotas import AlterClientQuotasRequest, EntryData, OpData
from ottla.protocol.messages.describe_client_quotas import EntityData
from ottla.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from ottla.protocol.messages.sasl_handshake import SaslHandshakeRequest
from ottla.protocol.sasl.plain import plain_token
from ottla.protocol.sasl.scram import MECHANISMS, ScramClient

from .servers import free_port
from .wire import Wire

ALL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
USERS = ("admin", "alice", "bob")
AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")


def password_of(user):
    return f"{user}-s3cret"


def jaas(mechanism, user=None, password=None, lets_in=()):
    module = "plain.Plain" if mechanism == "PLAIN" else "scram.Scram"
    options = [f'username="{user}" password="{password or password_of(user)}"'] if user else []
    options += [f'user_{each}="{password_of(each)}"' for each in lets_in]
    return f"org.apache.kafka.common.security.{module}LoginModule required {' '.join(options)};"


class Authority:
    """Keeps its certificate in `path`, and the keystores that it issues beside it."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.ca = trustme.CA()
        self.path = self.directory / "ca.pem"
        self.ca.cert_pem.write_to_path(self.path)

    def issue(self, name, hosts=("127.0.0.1", "localhost"), path=None, **options):
        """Write a PEM file of a key in PKCS8 and its certificate. `RULES` maps it to `name`."""
        leaf = self.ca.issue_cert(*hosts, common_name=name, **options)
        key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        path = path or self.directory / f"{name}.pem"
        path.write_bytes(pkcs8 + leaf.cert_chain_pems[0].bytes())
        return path

    def context(self, keystore=None):
        context = ssl.create_default_context(cafile=self.path)
        if keystore:
            context.load_cert_chain(keystore)
        return context


RULES = "RULE:^CN=([^,]*),.*$/$1/,DEFAULT"


def tls_settings(authority, keystore=None):
    """For a node, or for a Java client."""
    settings = {"ssl.truststore.type": "PEM", "ssl.truststore.location": authority.path}
    if keystore:
        settings |= {"ssl.keystore.type": "PEM", "ssl.keystore.location": keystore}
    return settings


def sasl_settings(listener, users=USERS, mechanisms=ALL_MECHANISMS):
    """The node itself logs in as admin."""
    prefix = f"listener.name.{listener.lower()}"
    return {f"{prefix}.sasl.enabled.mechanisms": ",".join(mechanisms)} | {
        f"{prefix}.{each.lower()}.sasl.jaas.config": jaas(
            each, "admin", lets_in=users if each == "PLAIN" else ()
        )
        for each in mechanisms
    }


def scram_users(users=USERS):
    """A `KafkaServer` passes this setting to `--add-scram`."""
    given = (f"{m}=[name={u},password={password_of(u)}]" for u in users for m in MECHANISMS)
    return {"ottla.scram.initial.users": ";".join(given)}


@dataclass
class Secured:
    """A node with a listener of each protocol. PLAINTEXT is `server.port`, and is for nodes."""

    server: object
    authority: Authority
    ports: dict

    def servers(self, protocol):
        return f"127.0.0.1:{self.ports[protocol]}"

    def connect(self, protocol, user=None, mechanism="PLAIN", **options):
        """With a `user`, log in: by SASL, or on the SSL listener by a certificate."""
        wire = Wire(self.ports[protocol], **options)
        try:
            if protocol.endswith("SSL"):
                keystore = self.authority.issue(user) if user and protocol == "SSL" else None
                start_tls(wire, self.authority.context(keystore))
            if user and protocol.startswith("SASL"):
                assert log_in(wire, user, mechanism).error_code == 0
        except BaseException:
            wire.close()
            raise
        return wire

    def client_settings(self, protocol, user=None, mechanism="PLAIN", password=None):
        """As Java's clients and Ottla's take them."""
        settings = {"security.protocol": protocol}
        if protocol.endswith("SSL"):
            keystore = self.authority.issue(user) if user and protocol == "SSL" else None
            settings |= tls_settings(self.authority, keystore)
        if protocol.startswith("SASL"):
            settings["sasl.mechanism"] = mechanism
            settings["sasl.jaas.config"] = jaas(mechanism, user, password)
        return {name: str(value) for name, value in settings.items()}


def secure(server, settings=None, users=USERS):
    """Give a server that has not started the listeners SSL, SASL_PLAINTEXT and SASL_SSL as well."""
    authority = Authority(server.directory / "tls")
    ports = {"PLAINTEXT": server.port} | {each: free_port() for each in PROTOCOLS[1:]}
    listeners = [f"{name}://127.0.0.1:{port}" for name, port in ports.items()]
    server.settings |= {
        "listeners": ",".join([*listeners, f"CONTROLLER://127.0.0.1:{server.controller_port}"]),
        "listener.security.protocol.map": ",".join(
            ["CONTROLLER:PLAINTEXT", *(f"{each}:{each}" for each in PROTOCOLS)]
        ),
        "ssl.client.auth": "required",
        "ssl.principal.mapping.rules": RULES,
        **tls_settings(authority, authority.issue("node")),
        **sasl_settings("SASL_PLAINTEXT", users),
        **sasl_settings("SASL_SSL", users),
        **scram_users(users),
        **(settings or {}),
    }
    return Secured(server, authority, ports)


def start_tls(wire, context, host="127.0.0.1"):
    wire.socket = context.wrap_socket(wire.socket, server_hostname=host)


def log_in(wire, user, mechanism="PLAIN", password=None):
    """Return the last SaslAuthenticate response."""
    password = password or password_of(user)
    assert wire.call(SaslHandshakeRequest(mechanism=mechanism)).error_code == 0
    if mechanism == "PLAIN":
        return wire.call(SaslAuthenticateRequest(auth_bytes=plain_token(user, password)))
    client = ScramClient(MECHANISMS[mechanism], user, "nonce")
    challenge = wire.call(SaslAuthenticateRequest(auth_bytes=client.first()))
    if challenge.error_code:
        return challenge
    recipe = client.read_challenge(challenge.auth_bytes)
    proof = client.prove(MECHANISMS[mechanism].salted_password(password, *recipe))
    return wire.call(SaslAuthenticateRequest(auth_bytes=proof))


def librdkafka_settings(settings):
    """Respell what `client_settings` gives, for confluent-kafka and kcat."""
    options = dict(re.findall(r'(\w+)="(.*?)"', settings.get("sasl.jaas.config", "")))
    respelt = {
        "security.protocol": settings["security.protocol"],
        "sasl.mechanism": settings.get("sasl.mechanism"),
        "sasl.username": options.get("username"),
        "sasl.password": options.get("password"),
        "ssl.ca.location": settings.get("ssl.truststore.location"),
        "ssl.certificate.location": settings.get("ssl.keystore.location"),
        "ssl.key.location": settings.get("ssl.keystore.location"),
    }
    return {name: value for name, value in respelt.items() if value}


def write_properties(path, settings):
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return path


def set_quota(wire, entity, **values):
    """Return the error code. A name of None is the default, and a value of None removes."""
    entry = EntryData(
        entity=[EntityData(entity_type=kind, entity_name=name) for kind, name in entity.items()],
        ops=[OpData(key=key, value=it or 0.0, remove=it is None) for key, it in values.items()],
    )
    return wire.call(AlterClientQuotasRequest(entries=[entry])).entries[0].error_code
