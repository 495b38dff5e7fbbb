"""Any stream of bytes is cut into frames and read as requests, or refused as `Malformed`.

An input is a byte that says how the stream is split, and whether sizes are made right, then the
stream. What was read must come back the same through the writer.
"""

from contextlib import suppress
from itertools import cycle
from random import Random

from ottla.broker.apis.table import BROKER_HANDLERS, CONTROLLER_HANDLERS
from ottla.protocol.codec import UNLIMITED, TooManyEntries, decode, encode, reader
from ottla.protocol.errors import Malformed
from ottla.protocol.frames import (
    FrameBuffer,
    framed,
    read_request_header,
    skip_header_tags,
    write_request,
)
from support.messages import sample

_ONE_FRAME = 1
_FRAME_BYTES_MAX = 1 << 16
_SERVED = {h.request_type.KEY: h.request_type for h in (*BROKER_HANDLERS, *CONTROLLER_HANDLERS)}


class _Buffer(FrameBuffer):
    LARGE_BYTES = 40  # So that small inputs take that path too.


def seeds():
    random = Random(0)
    for cls in _SERVED.values():
        for version in cls.VERSIONS:
            request = write_request(sample(cls, version, random, full=True), version, 1, "c")
            yield bytes([_ONE_FRAME]) + request
            if version == cls.VERSIONS[-1]:
                yield bytes([2 * random.randrange(128)]) + framed(request) * 3


def check(data):
    if not data:
        return
    stream = framed(data[1:]) if data[0] & _ONE_FRAME else data[1:]
    frames = _cut(stream, piece_bytes=data[0] >> 1 or len(stream) + 1)
    assert frames == _cut_plainly(stream)
    for frame in frames:
        with suppress(Malformed):
            _read(frame)


def _cut(stream, piece_bytes):
    buffer, frames = _Buffer(_FRAME_BYTES_MAX), []
    is_busy = cycle([False, True, True])  # Bytes also arrive while a request is being served.
    with suppress(Malformed):
        for at in range(0, len(stream), piece_bytes):
            buffer.feed(stream[at : at + piece_bytes])
            if not next(is_busy) and (frame := buffer.next_frame()) is not None:
                frames.append(frame)
                buffer.trim()
        frames.extend(iter(buffer.next_frame, None))
        assert buffer.held == len(stream) - sum(4 + len(frame) for frame in frames)
    return frames


def _cut_plainly(stream):
    frames = []
    while (size := int.from_bytes(stream[:4])) <= min(len(stream) - 4, _FRAME_BYTES_MAX):
        frames.append(stream[4 : 4 + size])
        stream = stream[4 + size :]
    return frames


def _read(frame):
    header = read_request_header(frame)
    if (cls := _SERVED.get(header.api_key)) is None:
        return
    version, left = header.version, [0]
    read = reader(cls, version)
    start = skip_header_tags(frame, header.end) if version in cls.FLEXIBLE else header.end
    request = read(frame, start, UNLIMITED, left)
    written = encode(request, version)  # Bad text grows as it is replaced, and may not fit.
    try:
        assert encode(decode(cls, version, written), version) == written
    except Malformed as error:
        raise AssertionError("it cannot read what it wrote") from error
    if spent := UNLIMITED - left[0]:
        with suppress(TooManyEntries):
            read(frame, start, spent - 1)
            raise AssertionError("it read more entries than it was allowed")
