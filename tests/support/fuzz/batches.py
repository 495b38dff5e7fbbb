"""A produced batch is refused with an error code, or else all that reads a log can read it.

An input is a byte of flags, a byte that picks the topic's settings, and a batch.
"""

from itertools import product

import zstandard

from ottla.protocol.batch import (
    HEADER,
    HEADER_BYTES,
    TRANSACTIONAL,
    BatchHeader,
    is_marked_transactional,
    seal,
    split_batches,
)
from ottla.protocol.compression import Compression, compress, decompress
from ottla.protocol.errors import ApiError
from ottla.protocol.records import Record, build_batch, read_records
from ottla.storage.compaction.records import keyed_records, payload_of, with_only
from ottla.storage.validation import Policy, TakesLong, read_client_header, validate
from support.logs import NOW, log_config

SEAL = 1  # Make the length and the checksum right.
COMPRESS = 2  # The records are given plain, so that changes to them get past the codec's checks.
_DECOMPRESSED_BYTES_MAX = 1 << 20
_CONFIGS = [
    log_config(),
    log_config(compacts=True),
    log_config(log_append_time=True),
    log_config(timestamp_before_max_ms=1000, timestamp_after_max_ms=1000),
    log_config(max_decompressed_record_bytes=100, max_message_bytes=400),
    *(log_config(compression=codec) for codec in Compression),
]


def seeds():
    few = [Record(b"k", b"v", NOW), Record(b"", None, NOW + 70, [("h", b"x"), ("", None)])]
    long = [Record(None, bytes(9000), NOW), Record(b"k" * 70, b"v" * 70, NOW - 10**6)]
    many = [Record(b"k", b"", NOW + index) for index in range(70)]
    producer = {"flags": TRANSACTIONAL, "producer_id": 1, "producer_epoch": 0, "base_sequence": 0}
    for number, (codec, records) in enumerate(product(Compression, (few, long, many))):
        options = producer if records is few else {}
        batch = build_batch(records, compression=codec, **options)
        plain = decompress(codec, batch[HEADER_BYTES:], _DECOMPRESSED_BYTES_MAX)
        yield bytes([SEAL, 0]) + batch
        if len(plain) < 1000:
            yield bytes([SEAL | COMPRESS, number]) + batch[:HEADER_BYTES] + plain
        if codec == Compression.ZSTD:  # Streamed, as Java sends it: with a window and no size.
            packer = zstandard.ZstdCompressor(write_checksum=records is few).compressobj()
            yield bytes([SEAL, 0]) + batch[:HEADER_BYTES] + packer.compress(plain) + packer.flush()
        if codec == Compression.SNAPPY and records is few:  # Bare, as librdkafka sends it.
            yield bytes([SEAL, 0]) + batch[:HEADER_BYTES] + batch[HEADER_BYTES + 20 :]


def check(data):
    """Return whether the batch was taken."""
    if len(data) < 2:
        return False
    flags, config, batch = data[0], _CONFIGS[data[1] % len(_CONFIGS)], data[2:]
    if flags & SEAL and len(batch) >= HEADER_BYTES:
        header, payload = BatchHeader._make(HEADER.unpack_from(batch)), batch[HEADER_BYTES:]
        if flags & COMPRESS and header.compression <= max(Compression):
            payload = compress(header.compression, payload)
        batch = seal(header, payload)
    is_marked_transactional(batch)
    stored = _validate(batch, config, every_record=True)
    trusted = _validate(batch, config, every_record=False)
    if stored is not None:
        _read_back(stored, config)
    if trusted is not None:
        assert len(list(split_batches(trusted))) == 1
    return stored is not None


def _validate(batch, config, *, every_record):
    policy = Policy(every_record, _DECOMPRESSED_BYTES_MAX)
    try:
        given = read_client_header(batch, allow_zstd=True), batch, config, policy, NOW
        try:
            return validate(*given, quick=True)[1]
        except TakesLong:
            return validate(*given, quick=False)[1]
    except ApiError:
        return None


def _read_back(stored, config):
    """As a consumer would, and then as compaction would."""
    ((header, batch),) = split_batches(stored)
    records = list(read_records(batch, _DECOMPRESSED_BYTES_MAX))
    assert [record.offset for record in records] == list(range(header.record_count))
    assert header.max_timestamp == max(-1, *(record.timestamp for record in records))
    assert not config.compacts or all(record.key is not None for record in records)
    payload = payload_of(header, batch)
    keyed = keyed_records(header, payload)
    assert [each[:3] for each in keyed] == [(r.offset, r.key, r.value is None) for r in records]
    for horizon_ms in None, NOW:
        assert (
            list(read_records(with_only(header, payload, keyed[-1:], horizon_ms))) == records[-1:]
        )
