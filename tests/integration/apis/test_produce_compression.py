import lz4.frame
import pytest
import snappy
import zstandard

from ottla.protocol.batch import HEADER_BYTES, read_header, seal
from ottla.protocol.compression import Compression, compress
from ottla.protocol.errors import Error
from ottla.protocol.records import Record, build_batch
from support.requests import append, batch_of, fetch, now_ms, produce, read_all, records_in

CODECS = list(Compression)[1:]
VALUES = [b"%d " % number * 400 for number in range(100)]
PLAIN = batch_of(*VALUES)
PAYLOAD = PLAIN[HEADER_BYTES:]


def with_payload(codec, payload):
    return seal(read_header(PLAIN)._replace(attributes=codec, leader_epoch=0), payload)


def zstd_without_size(data):
    return zstandard.ZstdCompressor(write_content_size=False).compress(data)


FORMS = {
    **{codec.name.lower(): (codec, compress(codec, PAYLOAD)) for codec in CODECS},
    "snappy in one raw block": (Compression.SNAPPY, snappy.compress(PAYLOAD)),
    "lz4 with size and checksums": (
        Compression.LZ4,
        lz4.frame.compress(PAYLOAD, block_linked=False, block_checksum=True, content_checksum=True),
    ),
    "zstd without size": (Compression.ZSTD, zstd_without_size(PAYLOAD)),
    "zstd in two frames": (
        Compression.ZSTD,
        zstd_without_size(PAYLOAD[:999]) + zstd_without_size(PAYLOAD[999:]),
    ),
    "gzip in two members": (
        Compression.GZIP,
        compress(Compression.GZIP, PAYLOAD[:999]) + compress(Compression.GZIP, PAYLOAD[999:]),
    ),
}


@pytest.mark.parametrize(("codec", "payload"), FORMS.values(), ids=FORMS)
def test_a_compressed_batch_is_stored_as_it_came(wire, topic, codec, payload):
    batch = with_payload(codec, payload)
    assert produce(wire, topic, batch).error_code == Error.NONE
    assert fetch(wire, topic).records == batch
    assert append(wire, topic, b"next") == len(VALUES)


def test_zstd_needs_produce_v7(wire, topic):
    batch = batch_of(b"a", compression=Compression.ZSTD)
    errors = [produce(wire, topic, batch, version=version).error_code for version in range(3, 8)]
    assert errors == [*[Error.UNSUPPORTED_COMPRESSION_TYPE] * 4, Error.NONE]


DAMAGED = {
    **{f"not {codec.name.lower()}": (codec, PAYLOAD) for codec in CODECS},
    **{
        f"half of {codec.name.lower()}": (codec, compress(codec, PAYLOAD)[:200]) for codec in CODECS
    },
    "unknown codec": (5, PAYLOAD),
    "linked lz4 blocks": (Compression.LZ4, lz4.frame.compress(PAYLOAD, block_linked=True)),
}


@pytest.mark.parametrize(("codec", "payload"), DAMAGED.values(), ids=DAMAGED)
def test_a_batch_that_consumers_could_not_decompress_is_refused(wire, topic, codec, payload):
    answer = produce(wire, topic, with_payload(codec, payload))
    assert answer.error_code != Error.NONE
    assert answer.base_offset == -1
    assert append(wire, topic, b"next") == 0


@pytest.mark.parametrize("target", Compression)
def test_a_topic_with_its_own_codec_recompresses(wire, topic_with, target):
    topic = topic_with({"compression.type": target.name.lower() if target else "uncompressed"})
    now = now_ms()
    for source in Compression:
        records = [
            Record(b"key", b"value" * 50, now, [("h", b"1")], offset=2 * source),
            Record(None, None, now - 7, offset=2 * source + 1),
        ]
        producer = {"producer_id": 7, "producer_epoch": 1, "base_sequence": 2 * source}
        produce(wire, topic, build_batch(records, compression=source, **producer))
        stored = fetch(wire, topic, 2 * source).records
        header = read_header(stored)
        assert (header.compression, header.max_timestamp, header.leader_epoch) == (target, now, 0)
        assert {field: getattr(header, field) for field in producer} == producer
        assert records_in(stored) == records


def test_a_zstd_topic_takes_old_producers(wire, topic_with):
    topic = topic_with({"compression.type": "zstd"})
    assert produce(wire, topic, PLAIN, version=3).error_code == Error.NONE
    assert [record.value for record in read_all(wire, topic)] == VALUES


def test_a_batch_must_still_fit_after_recompression(wire, topic_with):
    topic = topic_with({"compression.type": "uncompressed", "max.message.bytes": 1000})
    batch = batch_of(bytes(2000), compression=Compression.GZIP)
    assert produce(wire, topic, batch).error_code == Error.MESSAGE_TOO_LARGE


@pytest.mark.parametrize("codec", CODECS)
def test_max_decompressed_message_bytes_bounds_each_compressed_record(wire, topic_with, codec):
    topic = topic_with({"max.decompressed.message.bytes": 1000})

    def error(*sizes, compression=codec):
        batch = batch_of(*map(bytes, sizes), compression=compression)
        return produce(wire, topic, batch).error_code

    assert error(993) == Error.NONE  # The record's other fields take 7 bytes.
    assert error(10, 994) == Error.INVALID_RECORD
    assert error(*[500] * 10) == Error.NONE
    assert error(2000, compression=Compression.NONE) == Error.NONE


@pytest.mark.ottla_only("Kafka bounds each record, but not the batch")
def test_a_batch_may_not_decompress_to_more_than_64_mib(wire, topic):
    def frame(index):
        pair = batch_of(*[b""] * index, bytes(1 << 20))
        before = len(batch_of(*[b""] * index)) if index else HEADER_BYTES
        return zstandard.compress(pair[before:])

    header = read_header(PLAIN)._replace(
        attributes=Compression.ZSTD, record_count=65, last_offset_delta=64
    )
    answer = produce(wire, topic, seal(header, b"".join(map(frame, range(65)))))
    assert answer.error_code in (Error.INVALID_RECORD, Error.MESSAGE_TOO_LARGE)
    assert append(wire, topic, b"next") == 0
