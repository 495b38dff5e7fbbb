"""Creating, listing and deleting access rules."""

from collections.abc import Sequence

from ..protocol.acls import ANY, Acl
from ..protocol.messages.create_acls import AclCreation, CreateAclsRequest
from ..protocol.messages.delete_acls import DeleteAclsFilter, DeleteAclsRequest
from ..protocol.messages.describe_acls import DescribeAclsRequest
from .cluster import Cluster, call
from .connection import Connection
from .errors import check
from .spreading import until_spread

_EVERY_RULE = DescribeAclsRequest(
    resource_type_filter=ANY,
    resource_name_filter=None,
    pattern_type_filter=ANY,
    principal_filter=None,
    host_filter=None,
    operation=ANY,
    permission_type=ANY,
)


async def list_acls(cluster: Cluster) -> list[Acl]:
    async def attempt() -> set[Acl]:
        return await _known_to(await cluster.any_broker())

    return sorted(await cluster.retrying(attempt))


async def create_acls(cluster: Cluster, rules: Sequence[Acl]) -> None:
    """Return once every broker applies them. One that exists already is no error."""
    creations = [
        AclCreation(
            resource_type=each.resource,
            resource_name=each.name,
            resource_pattern_type=each.pattern,
            principal=each.principal,
            host=each.host,
            operation=each.operation,
            permission_type=each.permission,
        )
        for each in rules
    ]

    async def attempt() -> None:
        response = await call(await cluster.controller(), CreateAclsRequest(creations=creations))
        for result in response.results:
            check(result.error_code, "cannot create ACLs", result.error_message)

    async def knows(broker: Connection) -> bool:
        return (await _known_to(broker)).issuperset(rules)

    await cluster.retrying(attempt)
    await until_spread(cluster, knows)


async def delete_acls(cluster: Cluster, rules: Sequence[Acl]) -> None:
    """Delete exactly these, and return once no broker applies them."""
    filters = [
        DeleteAclsFilter(
            resource_type_filter=each.resource,
            resource_name_filter=each.name,
            pattern_type_filter=each.pattern,
            principal_filter=each.principal,
            host_filter=each.host,
            operation=each.operation,
            permission_type=each.permission,
        )
        for each in rules
    ]

    async def attempt() -> None:
        response = await call(await cluster.controller(), DeleteAclsRequest(filters=filters))
        for found in response.filter_results:
            for result in found, *found.matching_acls:
                check(result.error_code, "cannot delete ACLs", result.error_message)

    async def knows(broker: Connection) -> bool:
        return (await _known_to(broker)).isdisjoint(rules)

    await cluster.retrying(attempt)
    await until_spread(cluster, knows)


async def _known_to(broker: Connection) -> set[Acl]:
    response = await call(broker, _EVERY_RULE)
    check(response.error_code, "cannot list ACLs", response.error_message)
    return {
        Acl(
            principal=acl.principal,
            resource=each.resource_type,
            name=each.resource_name,
            pattern=each.pattern_type,
            permission=acl.permission_type,
            operation=acl.operation,
            host=acl.host,
        )
        for each in response.resources
        for acl in each.acls
    }
