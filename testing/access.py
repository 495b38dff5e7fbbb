"""How a test's clients get into a cluster, and what they may then do."""

from typing import Any

from ..client.acls import create_acls
from ..client.security import SASL_MECHANISMS
from ..protocol.acls import CLUSTER_NAME, WILDCARD, Acl, Operation, Pattern, Permission, Resource
from .base import ClusterBase

_MECHANISM = "SCRAM-SHA-256"


class Access(ClusterBase):
    def confluent_config(
        self, user: str | None = None, *, mechanism: str = _MECHANISM
    ) -> dict[str, Any]:
        """Settings for confluent-kafka, kcat or `ottla -X`: as that user, or else the first."""
        servers = {"bootstrap.servers": self.bootstrap_servers}
        return servers | self._guard.confluent_config(user, _checked(mechanism))

    def kafka_python_config(
        self, user: str | None = None, *, mechanism: str = _MECHANISM
    ) -> dict[str, Any]:
        """Arguments for kafka-python or aiokafka: as that user, or else the first."""
        servers = {"bootstrap_servers": self.bootstrap_servers}
        return servers | self._guard.kafka_python_config(user, _checked(mechanism))

    def allow(
        self,
        user: str,
        *operations: str,
        topic: str | None = None,
        group: str | None = None,
        transactional_id: str | None = None,
        cluster: bool = False,
        prefix: bool = False,
    ) -> None:
        """Grant operations such as "read", or else all. Return once every broker applies it."""
        __tracebackhide__ = True
        names = topic, group, transactional_id, CLUSTER_NAME if cluster else None
        self._add_acls(Permission.ALLOW, user, operations, names, prefix)

    def deny(
        self,
        user: str,
        *operations: str,
        topic: str | None = None,
        group: str | None = None,
        transactional_id: str | None = None,
        cluster: bool = False,
        prefix: bool = False,
    ) -> None:
        """Forbid them, whatever is allowed."""
        __tracebackhide__ = True
        names = topic, group, transactional_id, CLUSTER_NAME if cluster else None
        self._add_acls(Permission.DENY, user, operations, names, prefix)

    def _add_acls(
        self,
        permission: Permission,
        user: str,
        operations: tuple[str, ...],
        names: tuple[str | None, ...],
        prefix: bool,
    ) -> None:
        __tracebackhide__ = True
        if not self._guard.has_acls:
            raise ValueError("this cluster has no ACLs; start it with acls=True")
        if user != WILDCARD:
            self._guard.known(user)  # A rule for a misspelt user would let a test pass.
        kinds = Resource.TOPIC, Resource.GROUP, Resource.TRANSACTIONAL_ID, Resource.CLUSTER
        acls = [
            Acl(
                resource=kind,
                name=name,
                pattern=Pattern.PREFIXED
                if prefix and kind != Resource.CLUSTER
                else Pattern.LITERAL,
                principal=f"User:{user}",
                host=WILDCARD,
                operation=operation,
                permission=permission,
            )
            for kind, name in zip(kinds, names, strict=True)
            if name is not None
            for operation in map(_operation, operations or ["all"])
        ]
        if not acls:
            raise ValueError("name a topic, a group or a transactional_id, or give cluster=True")
        self._as_client(lambda client: create_acls(client, acls))


def _operation(name: str) -> Operation:
    if (found := Operation.__members__.get(str(name).upper().replace("-", "_"))) is None:
        known = ", ".join(Operation.__members__).lower()
        raise ValueError(f"{name!r} is not one of these operations: {known}")
    return found


def _checked(mechanism: str) -> str:
    if mechanism not in SASL_MECHANISMS:
        raise ValueError(f"{mechanism!r} is not one of {', '.join(SASL_MECHANISMS)}")
    return mechanism
