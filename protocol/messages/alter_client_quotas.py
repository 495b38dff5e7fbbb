"""AlterClientQuotas: set or remove the quotas of users, client ids and addresses."""

from ..schema import Float64, Int16, Int32, Message, Request, message, struct
from .describe_client_quotas import EntityData


@struct
class AlteredEntry:
    error_code: Int16 = 0
    error_message: str | None
    entity: list[EntityData]


@message(key=49, versions="0-1", flexible="1+")
class AlterClientQuotasResponse(Message):
    throttle_time_ms: Int32 = 0
    entries: list[AlteredEntry]


@struct
class OpData:
    key: str
    value: Float64 = 0.0
    remove: bool = False


@struct
class EntryData:
    entity: list[EntityData]
    ops: list[OpData]


@message(key=49, versions="0-1", flexible="1+")
class AlterClientQuotasRequest(Request[AlterClientQuotasResponse]):
    entries: list[EntryData]
    validate_only: bool = False
