"""Setting and removing client quotas."""

from collections import Counter
from collections.abc import Mapping, Sequence
from ipaddress import ip_address

from ...protocol.errors import ApiError, Error
from ...protocol.messages.alter_client_quotas import (
    AlterClientQuotasRequest,
    AlterClientQuotasResponse,
    AlteredEntry,
    OpData,
)
from ...protocol.quotas import (
    CLIENT_ID,
    CLIENT_QUOTAS,
    CONNECTION_CREATION_RATE,
    IP,
    REQUEST_PERCENTAGE,
    USER,
    Entity,
    entity_data,
    entity_of,
)
from ...protocol.settings.definition import INT_MAX, LONG_MAX
from ...runtime.state_machine import Outcome
from ..metadata.quotas import ClientQuotas
from ..metadata.records import ClientQuotaRecord, MetadataRecord

ENTITIES_MAX = 100_000
NAME_BYTES_MAX = 1024


def alter_quotas(
    quotas: ClientQuotas, request: AlterClientQuotasRequest
) -> Outcome[AlterClientQuotasResponse, MetadataRecord]:
    """Make each entity's changes whole or not at all."""
    counts = Counter(entity_of(each.entity) for each in request.entries)
    results: list[AlteredEntry] = []
    records: list[MetadataRecord] = []
    room = ENTITIES_MAX - len(quotas.values)
    for entity, ops in {entity_of(each.entity): each.ops for each in request.entries}.items():
        results.append(result := AlteredEntry(entity=entity_data(entity), error_message=None))
        try:
            if counts[entity] > 1 or len({each.key for each in ops}) < len(ops):
                raise _invalid("The request names this entity, or one of its quotas, twice.")
            changes = _records(entity, ops, quotas.values.get(entity, {}))
            if changes and entity not in quotas.values and (room := room - 1) < 0:
                raise ApiError(Error.POLICY_VIOLATION, f"{ENTITIES_MAX} entities may have quotas.")
            records += changes
        except ApiError as error:
            result.error_code, result.error_message = error.code, error.message
    response = AlterClientQuotasResponse(entries=results)
    return Outcome(response, () if request.validate_only else records)


def _records(
    entity: Entity, ops: Sequence[OpData], old: Mapping[str, float]
) -> list[ClientQuotaRecord]:
    keys = _keys_of(entity)
    for op in ops:
        if not op.remove:
            _check_value(op, keys)
    return [
        ClientQuotaRecord(
            entity=entity_data(entity),
            key=op.key,
            value=0.0 if op.remove else op.value,
            remove=op.remove,
        )
        for op in ops
        if old.get(op.key) != (None if op.remove else op.value)
    ]


def _keys_of(entity: Entity) -> tuple[str, ...]:
    names = dict(entity)
    for name in names.values():
        if name is not None and not 0 < len(name.encode()) <= NAME_BYTES_MAX:
            raise _invalid(f"A name must have from 1 to {NAME_BYTES_MAX} bytes.")
    if names and names.keys() <= {USER, CLIENT_ID}:
        return CLIENT_QUOTAS
    if list(names) != [IP]:
        raise _invalid(f"A quota is for a {USER}, a {CLIENT_ID}, both of those, or an {IP}.")
    try:
        ip_address(names[IP] or "::")
    except ValueError:  # A name is not looked up: a client must not make us ask about a host.
        raise _invalid(f"{names[IP]!r} is not an IP address.") from None
    return (CONNECTION_CREATION_RATE,)


def _check_value(op: OpData, keys: tuple[str, ...]) -> None:
    if op.key not in keys:
        raise _invalid(f"{op.key!r} is not among this entity's quotas: {', '.join(keys)}.")
    most = INT_MAX if op.key == CONNECTION_CREATION_RATE else float(LONG_MAX)
    if not op.value > 0:
        raise _invalid(f"{op.key} must be above 0.")
    if op.key != REQUEST_PERCENTAGE and not (1 <= op.value <= most and op.value % 1 <= 1e-6):
        raise _invalid(f"{op.key} must be a whole number, up to {most:.0f}.")


def _invalid(reason: str) -> ApiError:
    return ApiError(Error.INVALID_REQUEST, reason)
