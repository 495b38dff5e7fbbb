"""Listing and changing quotas."""

from collections.abc import Mapping

from ..protocol.messages.alter_client_quotas import AlterClientQuotasRequest, EntryData, OpData
from ..protocol.messages.describe_client_quotas import DescribeClientQuotasRequest
from ..protocol.quotas import Entity, entity_data, entity_of
from .cluster import Cluster, call
from .connection import Connection
from .errors import check
from .spreading import until_spread

Quotas = dict[Entity, dict[str, float]]


async def list_quotas(cluster: Cluster) -> Quotas:
    async def attempt() -> Quotas:
        return await _known_to(await cluster.any_broker())

    return await cluster.retrying(attempt)


async def alter_quotas(
    cluster: Cluster, entity: Entity, changes: Mapping[str, float | None]
) -> None:
    """None removes a quota. Return once every broker knows."""
    operations = [
        OpData(key=key, value=value or 0.0, remove=value is None) for key, value in changes.items()
    ]
    entry = EntryData(entity=entity_data(entity), ops=operations)

    async def attempt() -> None:
        response = await call(await cluster.controller(), AlterClientQuotasRequest(entries=[entry]))
        for result in response.entries:
            check(result.error_code, "cannot change quotas", result.error_message)

    async def knows(broker: Connection) -> bool:
        values = (await _known_to(broker)).get(entity, {})
        return all(values.get(key) == value for key, value in changes.items())

    await cluster.retrying(attempt)
    await until_spread(cluster, knows)


async def _known_to(broker: Connection) -> Quotas:
    response = await call(broker, DescribeClientQuotasRequest(components=[]))
    check(response.error_code, "cannot list quotas", response.error_message)
    return {
        entity_of(entry.entity): {each.key: each.value for each in entry.values}
        for entry in response.entries or ()
    }
