"""DescribeClientQuotas: find quotas by whom they apply to."""

from ..schema import Float64, Int8, Int16, Int32, Message, Request, message, struct

# `match_type`: this name, the default, or either.
MATCH_EXACT, MATCH_DEFAULT, MATCH_ANY = 0, 1, 2


@struct
class EntityData:
    entity_type: str
    entity_name: str | None  # None is the default.


@struct
class ValueData:
    key: str
    value: Float64


@struct
class DescribedEntry:
    entity: list[EntityData]
    values: list[ValueData]


@message(key=48, versions="0-1", flexible="1+")
class DescribeClientQuotasResponse(Message):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None
    entries: list[DescribedEntry] | None


@struct
class ComponentData:
    entity_type: str
    match_type: Int8
    match: str | None


@message(key=48, versions="0-1", flexible="1+")
class DescribeClientQuotasRequest(Request[DescribeClientQuotasResponse]):
    components: list[ComponentData]
    strict: bool = False
