"""Checks a client's batch, and makes it what the topic stores. It needs no state but settings."""

from collections.abc import Sequence
from typing import NamedTuple

from ..protocol.batch import (
    COMPRESSION_MASK,
    CONTROL,
    DELETE_HORIZON,
    HEADER_BYTES,
    LOG_APPEND_TIME,
    LOG_OVERHEAD,
    MAGIC,
    NO_TIMESTAMP,
    TRANSACTIONAL,
    BatchHeader,
    checksum,
    read_header,
    seal,
)
from ..protocol.compression import Compression, TooLarge, compress, decompress
from ..protocol.errors import ApiError, Error, Malformed
from ..protocol.records import parse_records
from ..protocol.settings.definition import LONG_MAX
from .config import LogConfig
from .record_check import is_framed, longest_record, summarize

# What may be checked on the loop: about ten milliseconds of work.
_QUICK_BYTES_MAX = 2 * 1024 * 1024
# A few bytes sent must not buy that much, however well they compress.
_QUICK_BYTES_MIN = 256 * 1024
_QUICK_EXPANSION_MAX = 20
_QUICK_PARSED_BYTES_MAX = 16 * 1024
_QUICK_RECORDS_MAX = 20_000
_RECORD_ERRORS_MAX = 1000


class Policy(NamedTuple):
    """The broker's part of the rules. The rest is in each topic's `LogConfig`."""

    every_record: bool  # False trusts the inside of records, where no result depends on it.
    decompressed_bytes_max: int


class TakesLong(Exception):
    """This batch is too much work for the loop. Validate it again elsewhere, without `quick`."""


class InvalidRecords(ApiError):
    def __init__(self, code: Error, problems: Sequence[tuple[int, str]]) -> None:
        super().__init__(code, f"Record {problems[0][0]} of the batch is refused. {problems[0][1]}")
        self.problems = problems  # By position in the batch.


def read_client_header(data: bytes | None, *, allow_zstd: bool) -> BatchHeader:
    """Check that `data` is one batch, of a kind that this client may send."""
    data = data or b""
    try:
        header = read_header(data)
    except Malformed as error:
        raise _unreadable(data, error) from None
    extra = len(data) - LOG_OVERHEAD - header.length
    if extra:
        amount = "less" if extra < 0 else "more"
        raise ApiError(Error.INVALID_RECORD, f"A partition's data is {amount} than one batch.")
    codec = header.attributes & COMPRESSION_MASK
    if codec == Compression.ZSTD and not allow_zstd:
        raise ApiError(Error.UNSUPPORTED_COMPRESSION_TYPE, "zstd needs Produce version 7.")
    return header


def _unreadable(data: bytes, error: Malformed) -> ApiError:
    length = int.from_bytes(data[8:12], signed=True)
    incomplete = len(data) < 17 or length > len(data) - LOG_OVERHEAD
    older_format = not incomplete and length >= 14 and data[16] < MAGIC
    code = Error.INVALID_RECORD if incomplete or older_format else Error.CORRUPT_MESSAGE
    return ApiError(code, f"Not a version 2 record batch: {error}.")


def validate(
    header: BatchHeader, data: bytes, config: LogConfig, policy: Policy, now_ms: int, *, quick: bool
) -> tuple[BatchHeader, bytes]:
    """Return the batch to append. Almost always that is the one given, untouched."""
    _check_header(header, data, config)
    codec = header.attributes & COMPRESSION_MASK
    target = codec if config.compression is None else config.compression
    if quick and (target != codec or header.record_count > _QUICK_RECORDS_MAX):
        raise TakesLong
    try:
        payload, start = data, HEADER_BYTES
        if codec:
            payload, start = _decompress(codec, data, config, policy, quick), 0
        max_timestamp = _check_quickly(header, payload, start, config, policy, now_ms)
        if max_timestamp is None:
            if quick and len(payload) > _QUICK_PARSED_BYTES_MAX:
                raise TakesLong
            max_timestamp = _check_each(header, payload[start:], config, now_ms)
    except Malformed as error:
        raise ApiError(Error.INVALID_RECORD, f"The batch is invalid: {error}.") from None
    if header.attributes & TRANSACTIONAL and header.producer_id < 0:
        raise ApiError(Error.INVALID_RECORD, "A transactional batch needs a producer id.")

    attributes = header.attributes & ~(LOG_APPEND_TIME | DELETE_HORIZON)  # Ours to set.
    if config.log_append_time:
        attributes, max_timestamp = attributes | LOG_APPEND_TIME, now_ms
    if target != codec:
        attributes = attributes & ~COMPRESSION_MASK | target
        stored = compress(target, payload[start:], config.compression_level)
        check_size(HEADER_BYTES + len(stored), config)
    elif max_timestamp != header.max_timestamp or attributes != header.attributes:
        stored = data[HEADER_BYTES:]
    else:
        return header, data
    data = seal(header._replace(attributes=attributes, max_timestamp=max_timestamp), stored)
    return read_header(data), data


def _check_header(header: BatchHeader, data: bytes, config: LogConfig) -> None:
    if header.base_offset:
        raise ApiError(Error.INVALID_RECORD, "A client's batch must have base offset 0.")
    check_size(len(data), config)
    if checksum(data) != header.crc:
        raise ApiError(Error.CORRUPT_MESSAGE, "The batch fails its checksum.")
    if header.record_count <= 0 or header.record_count != header.last_offset_delta + 1:
        raise ApiError(Error.INVALID_RECORD, "The batch's record count and offsets disagree.")
    if header.producer_id >= 0 and header.base_sequence < 0:
        raise ApiError(Error.INVALID_RECORD, "A batch with a producer id needs a sequence.")
    if header.attributes & CONTROL:
        raise ApiError(Error.INVALID_RECORD, "Clients may not write control batches.")


def check_size(size: int, config: LogConfig) -> None:
    if size > config.max_message_bytes:
        limit = f"max.message.bytes is {config.max_message_bytes}"
        raise ApiError(Error.MESSAGE_TOO_LARGE, f"The batch has {size} bytes, and {limit}.")
    if size > config.segment_bytes:
        limit = f"segment.bytes is {config.segment_bytes}"
        raise ApiError(Error.RECORD_LIST_TOO_LARGE, f"The batch has {size} bytes, and {limit}.")


def _decompress(codec: int, data: bytes, config: LogConfig, policy: Policy, quick: bool) -> bytes:
    limit = policy.decompressed_bytes_max
    quick_limit = min(_QUICK_BYTES_MIN + _QUICK_EXPANSION_MAX * len(data), _QUICK_BYTES_MAX)
    defer = quick and limit > quick_limit
    if defer and len(data) > quick_limit:
        raise TakesLong
    try:
        payload = decompress(
            codec, memoryview(data)[HEADER_BYTES:], quick_limit if defer else limit
        )
    except Malformed as error:
        # The request may now wait for a thread, and the traceback would keep the decoder's memory.
        error.__traceback__ = error.__context__ = None
        if defer and isinstance(error, TooLarge):
            raise TakesLong from None
        raise
    limit = config.max_decompressed_record_bytes
    if len(payload) > limit and longest_record(payload) > limit:
        raise Malformed(f"a record is larger than max.decompressed.message.bytes ({limit})")
    return payload


def _check_quickly(
    header: BatchHeader, payload: bytes, start: int, config: LogConfig, policy: Policy, now_ms: int
) -> int | None:
    """Return the largest timestamp if every record is certainly fine."""
    if policy.every_record or config.compacts or header.max_timestamp == NO_TIMESTAMP:
        summary = summarize(payload, start, header.record_count)
        if summary is None:
            return None
        least, greatest, has_null_key = summary
        if config.compacts and has_null_key:
            return None
        oldest, newest = header.base_timestamp + least, header.base_timestamp + greatest
    elif is_framed(payload, start, header.record_count):
        oldest, newest = header.base_timestamp, header.max_timestamp
    else:
        return None
    if config.log_append_time:
        return None if header.attributes & LOG_APPEND_TIME else now_ms
    in_window = (
        now_ms - config.timestamp_before_max_ms <= oldest
        and newest <= now_ms + config.timestamp_after_max_ms
    )
    return newest if in_window and 0 <= newest <= LONG_MAX else None


def _check_each(header: BatchHeader, payload: bytes, config: LogConfig, now_ms: int) -> int:
    """Return the largest timestamp, or say which records are refused and why."""
    problems: list[tuple[int, str]] = []
    code, max_timestamp = Error.INVALID_RECORD, NO_TIMESTAMP
    for index, record in enumerate(parse_records(header, payload)):
        if record.offset != index:
            raise Malformed(f"record {index} has offset delta {record.offset}")
        if config.compacts and record.key is None:
            problems.append((index, "A record in a compacted topic needs a key."))
        elif problem := _timestamp_problem(header, record.timestamp, config, now_ms):
            code = Error.INVALID_TIMESTAMP
            problems.append((index, problem))
        if len(problems) == _RECORD_ERRORS_MAX:
            break
        max_timestamp = max(max_timestamp, record.timestamp)
    if problems:
        raise InvalidRecords(code, problems)
    return max_timestamp


def _timestamp_problem(
    header: BatchHeader, timestamp: int, config: LogConfig, now_ms: int
) -> str | None:
    if config.log_append_time:
        marked = header.attributes & LOG_APPEND_TIME
        return "Only the broker may mark a batch as LogAppendTime." if marked else None
    earliest_ms = now_ms - config.timestamp_before_max_ms
    latest_ms = min(now_ms + config.timestamp_after_max_ms, LONG_MAX)
    if timestamp == NO_TIMESTAMP or earliest_ms <= timestamp <= latest_ms:
        return None
    return f"Timestamp {timestamp} is outside [{earliest_ms}, {latest_ms}]."
