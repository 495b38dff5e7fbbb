import gzip
import tracemalloc
from contextlib import suppress
from random import Random

import lz4.frame
import pytest
import snappy
import zstandard
from kafka import codec as theirs

from ottla.protocol.compression import Compression, TooLarge, compress, decompress
from ottla.protocol.errors import Malformed
from ottla.protocol.varint import write_unsigned

_, GZIP, SNAPPY, LZ4, ZSTD = Compression
every_codec = pytest.mark.parametrize("codec", [GZIP, SNAPPY, LZ4, ZSTD], ids=lambda c: c.name)

MIB = 1 << 20
SHORT = b"a record, a record, and another record"
# Several blocks of every codec: incompressible, repetitive, and one byte throughout.
LONG = Random(0).randbytes(300_000) + SHORT * 8000 + bytes(400_000)
SKIPPABLE_FRAME = bytes.fromhex("502a4d18 20000000") + bytes(32)


def streamed_zstd(data, **options):
    """A frame as Java writes it: no content size, and an empty last block after a flush."""
    stream = zstandard.ZstdCompressor(**options).compressobj()
    frame = stream.compress(data) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK) + stream.flush()
    assert zstandard.frame_content_size(frame) == -1
    return frame


def peak_while_refusing(codec, data, limit=MIB):
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge):
            decompress(codec, data, limit)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@every_codec
@pytest.mark.parametrize("size", [0, 1, 32 * 1024, 256 * 1024, 256 * 1024 + 1, len(LONG)])
def test_data_that_just_fits_the_limit_survives_a_round_trip(codec, size):
    assert decompress(codec, compress(codec, LONG[:size]), size) == LONG[:size]


@every_codec
def test_one_byte_over_the_limit_is_too_large(codec):
    with pytest.raises(TooLarge):
        decompress(codec, compress(codec, LONG), len(LONG) - 1)


@pytest.mark.parametrize(("codec", "low", "high"), [(GZIP, 1, 9), (LZ4, 1, 12), (ZSTD, -5, 9)])
def test_a_higher_level_compresses_better(codec, low, high):
    data = b" ".join(Random(0).choices(SHORT.split(), k=5000))
    assert len(compress(codec, data, high)) < len(compress(codec, data, low))


@pytest.mark.parametrize("xerial", [True, False])
def test_snappy_is_read_with_and_without_javas_framing(xerial):
    data = theirs.snappy_encode(LONG, xerial_compatible=xerial)
    assert data.startswith(b"\x82SNAPPY") == xerial
    assert decompress(SNAPPY, data, MIB) == LONG


def test_snappy_is_written_with_javas_framing():
    assert compress(SNAPPY, SHORT) == theirs.snappy_encode(SHORT, xerial_compatible=True)


@pytest.mark.parametrize("checksum", [True, False])
def test_zstd_is_read_across_frames_that_declare_no_size(checksum):
    first, last = (streamed_zstd(part, write_checksum=checksum) for part in (LONG, SHORT))
    assert decompress(ZSTD, first + SKIPPABLE_FRAME + last, MIB) == LONG + SHORT


def test_gzip_is_read_across_members():
    data = gzip.compress(LONG) + gzip.compress(b"") + gzip.compress(SHORT)
    assert decompress(GZIP, data, MIB) == LONG + SHORT


def test_countless_gzip_members_are_refused():
    with pytest.raises(Malformed, match="last allowed"):
        decompress(GZIP, gzip.compress(b"") * 5000, MIB)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(lz4.frame.compress(LONG, block_linked=True), id="linked blocks"),
        pytest.param(compress(LZ4, SHORT) * 2, id="two frames"),
        pytest.param(SKIPPABLE_FRAME + compress(LZ4, SHORT), id="a skippable frame first"),
    ],
)
def test_lz4_that_java_cannot_read_is_refused(data):
    with pytest.raises(Malformed, match=r"linked|frame"):
        decompress(LZ4, data, MIB)


@every_codec
def test_a_bomb_stops_at_the_limit(codec):
    assert peak_while_refusing(codec, compress(codec, bytes(32 * MIB))) < 6 * MIB


@every_codec
def test_a_large_batch_is_measured_before_it_is_kept(codec):
    plain = b"".join(bytes([number]) * MIB for number in range(32))
    data = memoryview(compress(codec, plain))
    assert peak_while_refusing(codec, data, len(plain) - 1) < 20 * MIB
    assert decompress(codec, data, len(plain)) == plain


@pytest.mark.parametrize("codec", [GZIP, ZSTD], ids=lambda c: c.name)
def test_the_limit_spans_all_frames(codec):
    assert peak_while_refusing(codec, compress(codec, bytes(MIB // 2)) * 64) < 6 * MIB


@pytest.mark.parametrize(
    ("codec", "data"),
    [
        (SNAPPY, compress(SNAPPY, b"") + b"\0\0\0\1\0" * 10_000),
        (ZSTD, compress(ZSTD, b"") * 10_000),
        (ZSTD, streamed_zstd(SHORT)[:6] + bytes(30_000) + b"\1\0\0"),
    ],
    ids=["snappy", "zstd frames", "zstd blocks"],
)
def test_empty_blocks_count_toward_the_limit(codec, data):
    assert decompress(codec, data, 64 * MIB) == b""
    with pytest.raises(TooLarge):
        decompress(codec, data, MIB)


def test_zstd_reaches_back_to_the_start_of_a_window_wider_than_the_limit():
    noise = Random(0).randbytes(MIB // 2)
    widest = zstandard.ZstdCompressionParameters.from_level(3, window_log=27, enable_ldm=True)
    data = streamed_zstd(noise * 2, compression_params=widest)
    assert len(data) < MIB * 0.6
    assert decompress(ZSTD, data * 2, 2 * MIB) == noise * 4
    assert decompress(ZSTD, data, MIB) == noise * 2
    with pytest.raises(Malformed, match="too much memory"):
        decompress(ZSTD, data[:5] + bytes([data[5] + 8]) + data[6:], MIB)


def test_a_snappy_block_is_refused_on_the_size_that_it_declares():
    assert peak_while_refusing(SNAPPY, write_unsigned(2**32 - 1) + b"\0x") < MIB


def test_a_snappy_block_cannot_hide_behind_a_small_size():
    block = snappy.compress(bytes(MIB)).removeprefix(write_unsigned(MIB))
    with pytest.raises(Malformed):
        decompress(SNAPPY, write_unsigned(10) + block, 100)


@pytest.mark.parametrize(
    ("codec", "data"),
    [
        *(pytest.param(c, compress(c, SHORT), id=c.name) for c in (GZIP, LZ4, ZSTD)),
        pytest.param(SNAPPY, snappy.compress(SHORT), id="bare snappy"),
        pytest.param(ZSTD, streamed_zstd(SHORT), id="streamed zstd"),
        pytest.param(ZSTD, streamed_zstd(SHORT, write_checksum=True), id="zstd with a checksum"),
    ],
)
def test_a_frame_cut_at_any_byte_is_malformed(codec, data):
    for size in range(len(data)):
        with pytest.raises(Malformed):
            decompress(codec, data[:size], MIB)


@every_codec
@pytest.mark.parametrize("tail", [b"\0", b"\x28\xb5", b"\x28\xb5\x2f\xfd", b"trailing garbage"])
def test_bytes_after_the_last_frame_are_malformed(codec, tail):
    with pytest.raises(Malformed):
        decompress(codec, compress(codec, SHORT) + tail, MIB)


@every_codec
def test_garbage_raises_nothing_but_malformed(codec):
    random, valid = Random(codec.name), compress(codec, SHORT * 3)
    for at in range(len(valid)):
        for _ in range(20):
            patch = random.randbytes(random.choice([1, 1, 4, 40]))
            with suppress(Malformed):
                data = valid[:at] + patch + valid[at + len(patch) :]
                assert len(decompress(codec, data, 1000)) <= 1000


@pytest.mark.parametrize("codec", [5, 6, 7])
def test_an_unknown_codec_is_malformed(codec):
    with pytest.raises(Malformed, match="unknown compression"):
        decompress(codec, SHORT, MIB)
