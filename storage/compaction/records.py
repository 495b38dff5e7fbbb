"""The keys in a batch, and a batch with only some of its records.

Records are sliced as bytes, so what stays is exactly what was written.
"""

from collections.abc import Sequence

from ...protocol.batch import (
    COMPRESSION_MASK,
    DELETE_HORIZON,
    HEADER_BYTES,
    LOG_APPEND_TIME,
    NO_TIMESTAMP,
    BatchHeader,
    seal,
)
from ...protocol.compression import compress, decompress
from ...protocol.errors import Malformed
from ...protocol.records import DECOMPRESSED_BYTES_MAX
from ...protocol.varint import read_signed, write_signed

# Its offset, its key, whether it is a tombstone, and where it lies in the payload.
Keyed = tuple[int, bytes | None, bool, int, int]


def payload_of(header: BatchHeader, batch: bytes) -> bytes:
    return decompress(header.compression, batch[HEADER_BYTES:], DECOMPRESSED_BYTES_MAX)


def keyed_records(header: BatchHeader, payload: bytes) -> list[Keyed]:
    """Most of compaction's time goes here, so varints of one and two bytes are read in line."""
    found: list[Keyed] = []
    base_offset, end = header.base_offset, 0
    try:
        for _ in range(header.record_count):
            start = end
            if (low := payload[start]) < 0x80:
                at, length = start + 1, low >> 1
            elif (high := payload[start + 1]) < 0x80:
                at, length = start + 2, (low & 0x7F) >> 1 | high << 6
            else:
                length, at = read_signed(payload, start)
            end = at + length
            at += 1  # Attributes.
            while payload[at] > 0x7F:  # The timestamp.
                at += 1
            if (low := payload[at + 1]) < 0x80:
                at, delta = at + 2, low >> 1
            elif (high := payload[at + 2]) < 0x80:
                at, delta = at + 3, (low & 0x7F) >> 1 | high << 6
            else:
                delta, at = read_signed(payload, at + 1)
            if not (low := payload[at]) & 0x81:
                at, length = at + 1, low >> 1
            else:
                length, at = read_signed(payload, at)
            key = None if length < 0 else payload[at : (at := at + length)]
            # Any negative length is a null, and its varint is odd.
            found.append((base_offset + delta, key, payload[at] & 1 == 1, start, end))
    except IndexError:
        end = -1
    if end != len(payload):
        raise Malformed(f"the records of the batch at offset {base_offset} do not fill it")
    return found


def with_only(
    header: BatchHeader, payload: bytes, kept: Sequence[Keyed], delete_horizon_ms: int | None
) -> bytes:
    """The batch keeps its range of offsets and sequences. A horizon becomes its base timestamp."""
    parts: list[bytes] = []
    max_timestamp = NO_TIMESTAMP
    for _, _, _, start, end in kept:
        _, body = read_signed(payload, start)
        delta, rest = read_signed(payload, body + 1, 64)
        max_timestamp = max(max_timestamp, timestamp := header.base_timestamp + delta)
        if delete_horizon_ms is None:
            parts.append(payload[start:end])
        else:
            head = payload[body : body + 1] + write_signed(timestamp - delete_horizon_ms)
            parts += write_signed(len(head) + end - rest), head, payload[rest:end]
    header = header._replace(record_count=len(kept))
    if not header.attributes & LOG_APPEND_TIME:
        header = header._replace(max_timestamp=max_timestamp)
    if delete_horizon_ms is not None:
        attributes = header.attributes | DELETE_HORIZON
        header = header._replace(attributes=attributes, base_timestamp=delete_horizon_ms)
    return seal(header, compress(header.compression, b"".join(parts)))


def emptied(header: BatchHeader) -> bytes:
    attributes = header.attributes & ~(COMPRESSION_MASK | DELETE_HORIZON)
    bare = header._replace(attributes=attributes, base_timestamp=NO_TIMESTAMP, record_count=0)
    return seal(bare, b"")
