"""Whose settings a caller may read or change."""

from ...protocol.acls import Operation, Resource
from ...protocol.settings.resources import ConfigResource, ResourceType
from ..handler import Caller
from ..rights import Access

_NAMED: dict[int, Resource] = {
    ResourceType.TOPIC: Resource.TOPIC,
    ResourceType.GROUP: Resource.GROUP,
}


def config_rights(operation: Operation) -> list[Access]:
    of_a_broker = Access(operation, Resource.CLUSTER, "for a broker's")
    return [*(Access(operation, each) for each in _NAMED.values()), of_a_broker]


def check_config_right(caller: Caller, operation: Operation, resource: ConfigResource) -> None:
    if resource.type in _NAMED:
        caller.check(Access(operation, _NAMED[resource.type]), resource.name)
    elif resource.type in tuple(ResourceType):  # An unknown kind is refused as invalid.
        caller.check(Access(operation, Resource.CLUSTER))
