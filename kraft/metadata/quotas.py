"""The part of the image that holds client quotas."""

from collections.abc import Iterator

from ...protocol.quotas import Entity, entity_data, entity_of
from .records import ClientQuotaRecord


class ClientQuotas:
    def __init__(self) -> None:
        self.values: dict[Entity, dict[str, float]] = {}
        self.changes = 0

    def take_content(self, other: "ClientQuotas") -> None:
        self.values = {entity: dict(values) for entity, values in other.values.items()}
        self.changes += 1

    def replay(self, record: ClientQuotaRecord) -> None:
        values = self.values.setdefault(entity := entity_of(record.entity), {})
        if record.remove:
            values.pop(record.key, None)
        else:
            values[record.key] = record.value
        if not values:
            del self.values[entity]
        self.changes += 1

    def records(self) -> Iterator[ClientQuotaRecord]:
        for entity, values in self.values.items():
            for key, value in values.items():
                yield ClientQuotaRecord(entity=entity_data(entity), key=key, value=value)
