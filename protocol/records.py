"""Records as objects, for the paths that can afford one each: coordinators, tools, look-ups."""

import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from .batch import (
    HEADER_BYTES,
    LOG_APPEND_TIME,
    MAGIC,
    NO_PRODUCER_ID,
    NO_TIMESTAMP,
    BatchHeader,
    read_header,
    seal,
)
from .compression import compress, decompress
from .errors import Malformed
from .varint import read_signed, write_signed

DECOMPRESSED_BYTES_MAX = 2**31 - 9
HEADERS_MAX = 100_000  # In one record. Each takes two bytes there, and sixty once it is read.

MARKER_VALUE = struct.Struct(">hi")  # A version, and the coordinator's epoch.
_MARKER_BYTES_MAX = 64 * 1024

Header = tuple[str, bytes | None]


class Record(NamedTuple):
    key: bytes | None
    value: bytes | None
    timestamp: int = NO_TIMESTAMP
    headers: Sequence[Header] = ()
    offset: int = -1  # Set when read. In a new batch the position decides it.


class ControlType(IntEnum):
    """What a record in a control batch is. Its key is a version and this."""

    ABORT = 0
    COMMIT = 1
    LEADER_CHANGE = 2
    SNAPSHOT_HEADER = 3
    SNAPSHOT_FOOTER = 4
    KRAFT_VERSION = 5
    KRAFT_VOTERS = 6


def control_key(control_type: ControlType) -> bytes:
    return struct.pack(">hh", 0, control_type)


def control_type_of(record: Record) -> int:
    if record.key is None or len(record.key) < 4:
        raise Malformed(f"the control record at offset {record.offset} has no type")
    return int.from_bytes(record.key[2:4], signed=True)


def read_marker(batch: bytes) -> tuple[bool, int] | None:
    """Return whether a control batch commits, and its coordinator's epoch, if it is a marker."""
    for record in read_records(batch, _MARKER_BYTES_MAX):
        if (kind := control_type_of(record)) in (ControlType.ABORT, ControlType.COMMIT):
            if record.value is None or len(record.value) < MARKER_VALUE.size:
                raise Malformed(f"the marker at offset {record.offset} is cut short")
            return kind == ControlType.COMMIT, MARKER_VALUE.unpack_from(record.value)[1]
    return None


def build_batch(
    records: Sequence[Record],
    *,
    compression: int = 0,
    flags: int = 0,
    base_offset: int = 0,
    leader_epoch: int = -1,
    producer_id: int = NO_PRODUCER_ID,
    producer_epoch: int = -1,
    base_sequence: int = -1,
) -> bytes:
    """Make a batch of one or more records. `flags` are attribute bits, such as `CONTROL`."""
    base_timestamp = records[0].timestamp
    payload = b"".join(_write(r, delta, base_timestamp) for delta, r in enumerate(records))
    header = BatchHeader(
        base_offset=base_offset,
        length=0,
        leader_epoch=leader_epoch,
        magic=MAGIC,
        crc=0,
        attributes=flags | compression,
        last_offset_delta=len(records) - 1,
        base_timestamp=base_timestamp,
        max_timestamp=max(record.timestamp for record in records),
        producer_id=producer_id,
        producer_epoch=producer_epoch,
        base_sequence=base_sequence,
        record_count=len(records),
    )
    return seal(header, compress(compression, payload))


def read_records(batch: bytes, size_max: int = DECOMPRESSED_BYTES_MAX) -> Iterator[Record]:
    """Yield a batch's records as a consumer sees them."""
    header = read_header(batch)
    payload = decompress(header.compression, batch[HEADER_BYTES:], size_max)
    records = parse_records(header, payload)
    if header.attributes & LOG_APPEND_TIME:
        return (record._replace(timestamp=header.max_timestamp) for record in records)
    return records


def parse_records(header: BatchHeader, payload: bytes) -> Iterator[Record]:
    """Yield the records of a decompressed payload, which they must fill exactly."""
    at = 0
    for index in range(header.record_count):
        try:
            length, at = read_signed(payload, at)
            end = at + length
            timestamp_delta, at = read_signed(payload, at + 1, 64)  # Skips unused attributes.
            offset_delta, at = read_signed(payload, at)
            key, at = _read_bytes(payload, at)
            value, at = _read_bytes(payload, at)
            headers, at = _read_headers(payload, at)
        except IndexError:
            raise Malformed(f"record {index} runs past the end of the batch") from None
        if at != end:
            raise Malformed(f"record {index} does not have the length that it declares")
        timestamp = header.base_timestamp + timestamp_delta
        yield Record(key, value, timestamp, headers, header.base_offset + offset_delta)
    if at != len(payload):
        raise Malformed(f"bytes are left after the batch's {header.record_count} records")


def _read_headers(data: bytes, at: int) -> tuple[Sequence[Header], int]:
    count, at = read_signed(data, at)
    if not 0 <= count <= HEADERS_MAX:
        raise Malformed(f"a record has {count} headers")
    headers: list[Header] = []
    for _ in range(count):
        name, at = _read_bytes(data, at)
        if name is None:
            raise Malformed("a record header has a null key")
        value, at = _read_bytes(data, at)
        headers.append((name.decode("utf-8", "replace"), value))
    return headers or (), at


def _read_bytes(data: bytes, at: int) -> tuple[bytes | None, int]:
    length, at = read_signed(data, at)
    if length < 0:
        return None, at
    if at + length > len(data):
        raise IndexError
    return data[at : at + length], at + length


def _write(record: Record, offset_delta: int, base_timestamp: int) -> bytes:
    parts = [
        b"\0",
        write_signed(record.timestamp - base_timestamp),
        write_signed(offset_delta),
        _write_bytes(record.key),
        _write_bytes(record.value),
        write_signed(len(record.headers)),
    ]
    for name, value in record.headers:
        parts += _write_bytes(name.encode()), _write_bytes(value)
    body = b"".join(parts)
    return write_signed(len(body)) + body


def _write_bytes(data: bytes | None) -> bytes:
    return b"\x01" if data is None else write_signed(len(data)) + data
