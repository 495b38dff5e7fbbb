"""The rights that requests take."""

from typing import NamedTuple

from ..protocol.acls import Operation, Resource
from ..protocol.errors import Error

_DENIALS = {
    Resource.TOPIC: Error.TOPIC_AUTHORIZATION_FAILED,
    Resource.GROUP: Error.GROUP_AUTHORIZATION_FAILED,
    Resource.CLUSTER: Error.CLUSTER_AUTHORIZATION_FAILED,
    Resource.TRANSACTIONAL_ID: Error.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


class Access(NamedTuple):
    """An operation on a kind of resource."""

    operation: Operation
    resource: Resource
    note: str = ""  # When a request takes it, for the table in the docs.

    def noting(self, note: str) -> "Access":
        return self._replace(note=note)

    @property
    def denial(self) -> Error:
        return _DENIALS[self.resource]

    def __str__(self) -> str:
        """In the words of Kafka's ACL tool."""
        return f"{self.operation.name.title()} on {self.resource.name.title()}".replace("_", "")


READ_TOPIC = Access(Operation.READ, Resource.TOPIC)
WRITE_TOPIC = Access(Operation.WRITE, Resource.TOPIC)
CREATE_TOPIC = Access(Operation.CREATE, Resource.TOPIC)
DELETE_TOPIC = Access(Operation.DELETE, Resource.TOPIC)
ALTER_TOPIC = Access(Operation.ALTER, Resource.TOPIC)
DESCRIBE_TOPIC = Access(Operation.DESCRIBE, Resource.TOPIC)
DESCRIBE_TOPIC_CONFIGS = Access(Operation.DESCRIBE_CONFIGS, Resource.TOPIC)

READ_GROUP = Access(Operation.READ, Resource.GROUP)
DELETE_GROUP = Access(Operation.DELETE, Resource.GROUP)
DESCRIBE_GROUP = Access(Operation.DESCRIBE, Resource.GROUP)

WRITE_TRANSACTION = Access(Operation.WRITE, Resource.TRANSACTIONAL_ID)
DESCRIBE_TRANSACTION = Access(Operation.DESCRIBE, Resource.TRANSACTIONAL_ID)

CLUSTER_ACTION = Access(Operation.CLUSTER_ACTION, Resource.CLUSTER)  # What nodes ask each other.
ALTER_CLUSTER = Access(Operation.ALTER, Resource.CLUSTER)
DESCRIBE_CLUSTER = Access(Operation.DESCRIBE, Resource.CLUSTER)
ALTER_CLUSTER_CONFIGS = Access(Operation.ALTER_CONFIGS, Resource.CLUSTER)
DESCRIBE_CLUSTER_CONFIGS = Access(Operation.DESCRIBE_CONFIGS, Resource.CLUSTER)
CREATE_ANY_TOPIC = Access(Operation.CREATE, Resource.CLUSTER)
DELETE_ANY_TOPIC = Access(Operation.DELETE, Resource.CLUSTER)
IDEMPOTENT_WRITE = Access(Operation.IDEMPOTENT_WRITE, Resource.CLUSTER)
