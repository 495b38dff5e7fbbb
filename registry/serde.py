"""Keys and values in the framing of Confluent's serializers, to JSON values and back.

The data begins with a zero byte and the schema's id. Or else a header names the schema, by a one
and its guid. In Protobuf the message's indexes follow either, and the format reads those.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from enum import StrEnum
from typing import Any, NamedTuple
from uuid import UUID

from .formats.schema import PROTOBUF, InvalidSchema, Mismatch, Schema
from .source import Registered, SchemaSource

Headers = Iterable[tuple[str, bytes | None]]

_BY_ID, _BY_GUID = b"\0", b"\1"
_ID_END, _GUID_END = 5, 17
_DOUBLE_DIGITS = 15


class Part(StrEnum):
    KEY = "key"
    VALUE = "value"

    @property
    def header(self) -> str:
        return f"__{self}_schema_id"

    def subject(self, topic: str) -> str:
        """As the serializers name it unless told otherwise."""
        return f"{topic}-{self}"


class Framed(NamedTuple):
    schema: int | str  # Its id, or its guid.
    payload: bytes


class Decoded(NamedTuple):
    value: Any
    schema_id: int
    schema_type: str
    guid: str | None = None  # If a header named the schema so.
    message: str | None = None  # In Protobuf, unless it is the first.


class Undecodable(NamedTuple):
    """It names a schema, or it is other binary data that begins as if it did."""

    reason: str
    schema_id: int | None = None


class NotRegistered(Exception):
    """The message names the subject, version or id that the registry lacks."""


def unframe(data: bytes | None, headers: Headers, part: Part) -> Framed | Undecodable | None:
    """Split off the name of the schema. None means that there is none."""
    if data is None:
        return None
    named = next((value for key, value in reversed([*headers]) if key == part.header), None)
    if named is None:
        return _after_id(data)
    if named[:1] == _BY_GUID and len(named) >= _GUID_END:
        return Framed(str(UUID(bytes=named[1:_GUID_END])), named[_GUID_END:] + data)
    if framed := _after_id(named):
        return Framed(framed.schema, framed.payload + data)
    return Undecodable(f"the header {part.header} holds neither an id nor a guid")


def decode(
    source: SchemaSource, data: bytes | None, headers: Headers = (), part: Part = Part.VALUE
) -> Decoded | Undecodable | None:
    """None means that it has no schema, as with a null. Only the source's own failures raise."""
    framed = unframe(data, headers, part)
    if not isinstance(framed, Framed):
        return framed
    name, payload = framed
    schema_id = name if isinstance(name, int) else None
    try:
        found = find(source, name)
    except InvalidSchema as error:
        return Undecodable(f"schema {name} cannot be used: {error}", schema_id)
    if found is None:
        return Undecodable(f"the registry has no schema {name}", schema_id)
    schema: Any = found.schema
    try:
        value = schema.decode(payload)
    except Mismatch as error:
        return Undecodable(f"it does not fit schema {found.id or name}: {error}", found.id)
    message = schema.message_name(payload) if schema.type == PROTOBUF else None
    return Decoded(value, found.id, schema.type, name if isinstance(name, str) else None, message)


def encode_with(registered: Registered, value: Any, message: str | None = None) -> bytes:
    """Raises `Mismatch`, which names the field."""
    return _BY_ID + registered.id.to_bytes(4, "big") + registered.schema.encode(value, message)


def encode_text(registered: Registered, text: str, part: Part, message: str | None = None) -> bytes:
    """From JSON text. A key that is a string needs no quotes. Raises `Mismatch`."""
    try:
        return encode_with(registered, read_json(text), message)
    except Mismatch:
        if part is Part.KEY:
            with suppress(Mismatch):
                return encode_with(registered, text, message)
        raise


def encode_for_header(
    schema: Schema, guid: str, value: Any, message: str | None = None
) -> tuple[bytes, bytes]:
    """Return the header's value, and the data. Raises `Mismatch`."""
    payload, end = schema.encode(value, message), 0
    if schema.type == PROTOBUF:  # A count, which is small and doubled, and so many varints.
        for _ in range(1 + payload[0] // 2):
            end = next(at for at in range(end, len(payload)) if payload[at] < 0x80) + 1
    return _BY_GUID + UUID(guid).bytes + payload[:end], payload[end:]


def read_json(text: str) -> Any:
    """As `json.loads`, but it drops neither a repeated name nor digits. Raises `Mismatch`."""
    try:
        return _READER.decode(text)
    except json.JSONDecodeError as error:
        raise Mismatch(f"it is not JSON ({error.msg} at column {error.colno})") from None
    except RecursionError:
        raise Mismatch("the JSON is nested too deeply") from None
    except ValueError:
        raise Mismatch("a number has too many digits") from None


def find(source: SchemaSource, name: int | str) -> Registered | None:
    """By its id, or its guid."""
    return source.by_id(name) if isinstance(name, int) else source.by_guid(name)


def look_up(source: SchemaSource, subject: str, version: int | None = None) -> Registered:
    if found := source.by_subject(subject, version):
        return found
    which = "" if version is None else f"version {version} of "
    raise NotRegistered(f"the registry has no {which}subject {subject!r}")


class _LongNumber(float):
    """Its text keeps the digits that a decimal can hold, and a double cannot."""

    text: str

    def __repr__(self) -> str:
        return self.text


def _number(text: str) -> float:
    if math.isinf(near := float(text)):
        raise Mismatch(f"the number {text[:40]} is too large for a double")
    if len(text) <= _DOUBLE_DIGITS or "e" in text.lower() or Decimal(text) == Decimal(repr(near)):
        return near
    number = _LongNumber(text)
    number.text = text
    return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise Mismatch(f"the field {name!r} is given twice")
    return fields


_READER = json.JSONDecoder(parse_float=_number, object_pairs_hook=_object)


def _after_id(data: bytes) -> Framed | None:
    if data[:1] != _BY_ID or len(data) < _ID_END:
        return None
    # Ids begin at 1, which spares the commonest binary key: a small number in eight bytes.
    schema_id = int.from_bytes(data[1:_ID_END], "big", signed=True)
    return Framed(schema_id, data[_ID_END:]) if schema_id > 0 else None
