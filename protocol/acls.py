"""Access control entries, the filters that find them, and the codes that both are made of."""

import re
from enum import IntEnum
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import NamedTuple

ANY = 1  # In a filter: any kind of resource, pattern, operation or permission.
MATCH = 2  # As a filter's kind of pattern: all that apply to the resource that it names.
WILDCARD = "*"  # As a literal name, or as a host.
EVERYONE = "User:*"
CLUSTER_NAME = "kafka-cluster"
STANDARD_AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"


class Operation(IntEnum):
    ALL = 2
    READ = 3
    WRITE = 4
    CREATE = 5
    DELETE = 6
    ALTER = 7
    DESCRIBE = 8
    CLUSTER_ACTION = 9
    DESCRIBE_CONFIGS = 10
    ALTER_CONFIGS = 11
    IDEMPOTENT_WRITE = 12
    CREATE_TOKENS = 13
    DESCRIBE_TOKENS = 14
    TWO_PHASE_COMMIT = 15


class Resource(IntEnum):
    TOPIC = 2
    GROUP = 3
    CLUSTER = 4
    TRANSACTIONAL_ID = 5
    DELEGATION_TOKEN = 6
    USER = 7


class Pattern(IntEnum):
    LITERAL = 3
    PREFIXED = 4


class Permission(IntEnum):
    DENY = 2
    ALLOW = 3


_CONFIGS = (Operation.DESCRIBE_CONFIGS, Operation.ALTER_CONFIGS)
_MANAGE = (Operation.CREATE, Operation.ALTER, Operation.DESCRIBE, *_CONFIGS)

# Those that `authorized_operations` reports on.
OPERATIONS = {
    Resource.TOPIC: (Operation.READ, Operation.WRITE, Operation.DELETE, *_MANAGE),
    Resource.GROUP: (Operation.READ, Operation.DELETE, Operation.DESCRIBE, *_CONFIGS),
    Resource.CLUSTER: (Operation.CLUSTER_ACTION, Operation.IDEMPOTENT_WRITE, *_MANAGE),
}

# The `authorized_operations` of a response whose request did not ask for them.
OPERATIONS_OMITTED = -(2**31)


class Acl(NamedTuple):
    resource: int
    name: str
    pattern: int
    principal: str
    host: str
    operation: int
    permission: int

    def applies_to(self, name: str) -> bool:
        if self.pattern == Pattern.PREFIXED:
            return name.startswith(self.name)
        return self.name in (name, WILDCARD)


class AclFilter(NamedTuple):
    """None and ANY match everything. Wildcards are text like any other, except under MATCH."""

    resource: int = ANY
    name: str | None = None
    pattern: int = ANY
    principal: str | None = None
    host: str | None = None
    operation: int = ANY
    permission: int = ANY

    @property
    def is_valid(self) -> bool:
        return (
            self.resource in (ANY, *Resource)
            and self.pattern in (ANY, MATCH, *Pattern)
            and self.operation in (ANY, *Operation)
            and self.permission in (ANY, *Permission)
        )

    def matches(self, acl: Acl) -> bool:
        if self.pattern == MATCH:
            is_named = self.name is None or acl.applies_to(self.name)
        else:
            is_named = self.name in (None, acl.name) and self.pattern in (ANY, acl.pattern)
        return (
            is_named
            and self.resource in (ANY, acl.resource)
            and self.principal in (None, acl.principal)
            and self.host in (None, acl.host)
            and self.operation in (ANY, acl.operation)
            and self.permission in (ANY, acl.permission)
        )


@lru_cache(maxsize=4096)
def network_of(host: str) -> IPv4Network | IPv6Network | None:
    """The addresses that an ACL's host stands for, if it is an address or a CIDR block."""
    try:
        is_plain = re.fullmatch(r"[0-9a-fA-F.:]+(/[0-9]+)?", host)  # No netmask, and no zone.
        return ip_network(host, strict=False) if is_plain else None
    except ValueError:
        return None
