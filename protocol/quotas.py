"""Whom a quota can apply to, and what it can limit."""

from collections.abc import Iterable

from .messages.describe_client_quotas import EntityData

USER, CLIENT_ID, IP = "user", "client-id", "ip"

PRODUCER_BYTE_RATE = "producer_byte_rate"
CONSUMER_BYTE_RATE = "consumer_byte_rate"
REQUEST_PERCENTAGE = "request_percentage"
CONNECTION_CREATION_RATE = "connection_creation_rate"

CLIENT_QUOTAS = (PRODUCER_BYTE_RATE, CONSUMER_BYTE_RATE, REQUEST_PERCENTAGE)

# Pairs of a type and a name, in order of type. A name of None stands for all that have no quota.
Entity = tuple[tuple[str, str | None], ...]


def entity_of(parts: Iterable[EntityData]) -> Entity:
    names = {each.entity_type: each.entity_name for each in parts}
    return tuple(sorted(names.items()))


def entity_data(entity: Entity) -> list[EntityData]:
    return [EntityData(entity_type=kind, entity_name=name) for kind, name in entity]
