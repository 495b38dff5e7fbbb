import tracemalloc
from itertools import combinations_with_replacement
from random import Random

import pytest

from ottla.protocol import frames
from ottla.protocol.codec import decode
from ottla.protocol.errors import Malformed
from ottla.protocol.frames import FrameBuffer, framed
from ottla.protocol.messages.api_versions import ApiVersionsResponse
from ottla.protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse

PAYLOADS = [b"first", b"", b"x", b"\0\0\0\1 looks like a size"]
STREAM = b"".join(map(framed, PAYLOADS))


def drain(buffer):
    return list(iter(buffer.next_frame, None))


@pytest.mark.parametrize("eager", [True, False], ids=["read as they come", "read at the end"])
def test_frames_are_the_same_wherever_the_stream_is_split(eager):
    for first, second in combinations_with_replacement(range(len(STREAM) + 1), 2):
        buffer, read = FrameBuffer(100), []
        for chunk in STREAM[:first], STREAM[first:second], STREAM[second:]:
            buffer.feed(chunk)
            read += drain(buffer) if eager else []
        assert (read + drain(buffer), buffer.held) == (PAYLOADS, 0), (first, second)


def test_held_counts_what_is_unread_while_feeds_and_reads_interleave():
    random = Random(1)
    payloads = [random.randbytes(random.choice([0, 3, 900, 5000])) for _ in range(300)]
    stream = b"".join(map(framed, payloads))
    buffer, read, fed, taken = FrameBuffer(5000), [], 0, 0
    while fed < len(stream):
        chunk = stream[fed : fed + random.choice([1, 3, 700, 4000])]
        buffer.feed(chunk)
        fed += len(chunk)
        while random.random() < 0.6 and (frame := buffer.next_frame()) is not None:
            read.append(frame)
            taken += 4 + len(frame)
        assert buffer.held == fed - taken
    assert read + drain(buffer) == payloads


def test_a_frame_is_returned_with_its_last_byte():
    buffer, returned = FrameBuffer(3), []
    for byte in b"\0\0\0\3abc":
        buffer.feed(bytes([byte]))
        returned.append(buffer.next_frame())
    assert returned == [None] * 6 + [b"abc"]


@pytest.mark.parametrize("size", [101, 2**31 - 1, -1, -(2**31)])
def test_a_size_beyond_the_limit_is_refused_before_its_bytes_arrive(size):
    buffer = FrameBuffer(100)
    buffer.feed(framed(bytes(100)) + size.to_bytes(4, signed=True))
    assert buffer.next_frame() == bytes(100)
    with pytest.raises(Malformed, match=f"a frame of {size} bytes"):
        buffer.next_frame()


def test_a_huge_frame_that_drips_in_costs_only_what_arrived():
    buffer = FrameBuffer(1 << 30)
    tracemalloc.start()
    try:
        buffer.feed((1 << 30).to_bytes(4))
        for _ in range(10_000):
            assert buffer.next_frame() is None
            buffer.feed(bytes(2))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100_000


@pytest.mark.parametrize(("version", "tags"), [(3, b""), (4, b"\0")])
def test_a_request_header_has_tags_only_in_flexible_versions(version, tags):
    request = HeartbeatRequest(group_id="g", generation_id=2, member_id="m")
    data = frames.write_request(request, version, -7, "é")
    assert data.startswith(bytes.fromhex(f"000c 000{version} fffffff9 0002c3a9") + tags)
    assert frames.read_request_header(data) == (12, version, -7, "é", 12)
    assert decode(HeartbeatRequest, version, data, 12 + len(tags)) == request


def test_a_client_id_that_could_not_be_written_again_is_refused():
    with pytest.raises(Malformed, match="not UTF-8"):
        frames.read_request_header(bytes.fromhex("000c 0000 00000001 4e20") + b"\xff" * 20_000)


def test_a_null_client_id_reads_as_empty():
    header = frames.read_request_header(bytes.fromhex("000c 0000 00000001 ffff aa"))
    assert (header.client_id, header.end) == ("", 10)


def test_a_request_header_cut_at_any_byte_is_malformed():
    data = bytes.fromhex("000c 0000 00000001 0002 6162")
    for size in range(len(data)):
        with pytest.raises(Malformed):
            frames.read_request_header(data[:size])


def test_header_tags_are_skipped():
    assert frames.skip_header_tags(bytes.fromhex("ee 02 0002aabb ac0200 ee"), 1) == 9


def test_header_tags_cut_at_any_byte_are_malformed():
    data = bytes.fromhex("02 ac0200 0002aabb")
    for size in range(len(data)):
        with pytest.raises(Malformed):
            frames.skip_header_tags(data[:size], 0)


def test_countless_header_tags_are_refused():
    with pytest.raises(Malformed, match="100 tagged fields"):
        frames.skip_header_tags(bytes([100]) + bytes(200), 0)


@pytest.mark.parametrize(
    ("response", "version", "expected"),
    [
        (HeartbeatResponse(error_code=27), 3, "00000009 00000000 001b"),
        (HeartbeatResponse(error_code=27), 4, "00000009 00 00000000 001b 00"),
        (ApiVersionsResponse(error_code=35), 3, "00000009 0023 01 00000000 00"),
    ],
)
def test_a_flexible_response_has_header_tags_unless_it_is_api_versions(response, version, expected):
    data = bytes.fromhex(expected)
    assert frames.write_response(response, version, 9) == data
    assert frames.read_response(type(response), version, data) == (9, response)
    for size in range(len(data)):
        with pytest.raises(Malformed):
            frames.read_response(type(response), version, data[:size])
