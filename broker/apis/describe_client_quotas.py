"""DescribeClientQuotas: the quotas of every entity that passes a filter."""

from collections.abc import Sequence

from ...kraft.metadata.image import MetadataImage
from ...protocol.errors import ApiError, Error
from ...protocol.messages.describe_client_quotas import (
    MATCH_ANY,
    MATCH_DEFAULT,
    MATCH_EXACT,
    ComponentData,
    DescribeClientQuotasRequest,
    DescribeClientQuotasResponse,
    DescribedEntry,
    ValueData,
)
from ...protocol.quotas import CLIENT_ID, IP, USER, Entity, entity_data
from ..handler import Caller, handles
from ..rights import DESCRIBE_CLUSTER_CONFIGS


@handles(DescribeClientQuotasRequest, needs=DESCRIBE_CLUSTER_CONFIGS)
async def describe_client_quotas(
    request: DescribeClientQuotasRequest, caller: Caller, image: MetadataImage
) -> DescribeClientQuotasResponse:
    try:
        _check(request.components)
    except ApiError as error:
        return DescribeClientQuotasResponse(
            error_code=error.code, error_message=error.message, entries=None
        )
    entries = [
        DescribedEntry(
            entity=entity_data(entity),
            values=[ValueData(key=key, value=value) for key, value in values.items()],
        )
        for entity, values in image.quotas.values.items()
        if _matches(entity, request)
    ]
    return DescribeClientQuotasResponse(error_message="", entries=entries)


def _check(components: Sequence[ComponentData]) -> None:
    seen: set[str] = set()
    for each in components:
        if not each.entity_type or each.entity_type in seen:
            raise ApiError(Error.INVALID_REQUEST, "An entity type is empty, or named twice.")
        if each.entity_type not in (USER, CLIENT_ID, IP):
            raise ApiError(Error.UNSUPPORTED_VERSION, f"{each.entity_type!r} is no entity type.")
        kinds = (MATCH_DEFAULT, MATCH_ANY) if each.match is None else (MATCH_EXACT,)
        if each.match_type not in kinds:
            raise ApiError(Error.INVALID_REQUEST, "An exact match takes a name, and others none.")
        seen.add(each.entity_type)
    if IP in seen and len(seen) > 1:
        raise ApiError(Error.INVALID_REQUEST, "An address has quotas only by itself.")


def _matches(entity: Entity, request: DescribeClientQuotasRequest) -> bool:
    names = dict(entity)
    if request.strict and len(names) != len(request.components):
        return False
    return all(
        each.entity_type in names
        and (each.match_type == MATCH_ANY or names[each.entity_type] == each.match)
        for each in request.components
    )
