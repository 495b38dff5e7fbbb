"""Frames and headers: a 4-byte size, a header, then the message."""

import struct
from io import BytesIO
from typing import Any, NamedTuple, TypeVar

from .codec import decode, encode
from .errors import Malformed
from .schema import Message, Request
from .varint import read_unsigned

M = TypeVar("M", bound=Message)

SIZE = struct.Struct(">i")
# API key, version, correlation id, length of the client id.
REQUEST_HEADER = struct.Struct(">hhih")

_API_VERSIONS_KEY = 18
_HEADER_TAGS_MAX = 64
_CLIENT_ID_BYTES_MAX = 0x7FFF


class RequestHeader(NamedTuple):
    api_key: int
    version: int
    correlation_id: int
    client_id: str
    end: int  # Where the header's tagged fields start, or else the message.


def read_request_header(data: bytes) -> RequestHeader:
    """Read the header of a request that has lost its size prefix."""
    if len(data) < REQUEST_HEADER.size:
        raise Malformed("the request is shorter than a header")
    key, version, correlation_id, length = REQUEST_HEADER.unpack_from(data)
    end = REQUEST_HEADER.size + max(length, 0)
    if end > len(data):
        raise Malformed("the client id runs past the end of the request")
    client_id = data[REQUEST_HEADER.size : end].decode("utf-8", "replace")
    if len(client_id.encode()) > _CLIENT_ID_BYTES_MAX:  # We could neither forward nor store it.
        raise Malformed("the client id is long, and not UTF-8")
    return RequestHeader(key, version, correlation_id, client_id, end)


def skip_header_tags(data: bytes, position: int) -> int:
    try:
        tags, position = read_unsigned(data, position)
        if tags > _HEADER_TAGS_MAX:
            raise Malformed(f"a header has {tags} tagged fields")
        for _ in range(tags):
            _, position = read_unsigned(data, position)
            size, position = read_unsigned(data, position)
            position += size
    except IndexError:
        raise Malformed("a header ends early") from None
    if position > len(data):
        raise Malformed("a header ends early")
    return position


def response_header_tags(cls: type[Message], version: int) -> bytes:
    """What follows the correlation id in a response's header.

    ApiVersions never has tags there: the client reads it before any version is agreed.
    """
    return b"\0" if version in cls.FLEXIBLE and cls.KEY != _API_VERSIONS_KEY else b""


def write_request(
    request: Request[Any], version: int, correlation_id: int, client_id: str
) -> bytes:
    """Return header and message, without the size prefix."""
    name = client_id.encode()
    header = REQUEST_HEADER.pack(request.KEY, version, correlation_id, len(name)) + name
    return header + (b"\0" if version in request.FLEXIBLE else b"") + encode(request, version)


def write_response(response: Message, version: int, correlation_id: int) -> bytes:
    """Return header and message, without the size prefix."""
    tags = response_header_tags(type(response), version)
    return SIZE.pack(correlation_id) + tags + encode(response, version)


def read_response(cls: type[M], version: int, data: bytes) -> tuple[int, M]:
    """Return the correlation id and message of a response that has lost its size prefix."""
    if len(data) < SIZE.size:
        raise Malformed("the response is shorter than a header")
    start = skip_header_tags(data, SIZE.size) if response_header_tags(cls, version) else SIZE.size
    return SIZE.unpack_from(data)[0], decode(cls, version, data, start)


def framed(payload: bytes) -> bytes:
    return SIZE.pack(len(payload)) + payload


class FrameBuffer:
    """Cuts a byte stream into frames. It holds only what arrived, whatever size is claimed."""

    # A frame beyond this grows in place. Its chunks, once freed, would stay in the heap.
    LARGE_BYTES = 2 * 1024 * 1024

    __slots__ = ("_chunks", "_data", "_large", "_needed", "_position", "held", "size_max")

    def __init__(self, size_max: int) -> None:
        self.held = 0  # Bytes received and not yet returned as frames.
        self.size_max = size_max
        self._needed = SIZE.size
        self._data = b""
        self._position = 0
        self._chunks: list[bytes] = []  # These follow `_data`, and are joined once per frame.
        self._large: BytesIO | None = None  # The next frame, without its size. It precedes `_data`.

    def feed(self, data: bytes) -> None:
        if self._large is not None and (missing := self._needed - self.held) > 0:
            self._large.write(data[:missing])
            self._data = data[missing:]
        elif not self.held:
            self._data = data
        elif self._chunks and len(self._chunks[-1]) < 1024:
            self._chunks[-1] += data  # A peer that drips bytes must not cost an object each.
        else:
            self._chunks.append(data)
        self.held += len(data)

    @property
    def awaited(self) -> int:
        """The size of the frame that `next_frame` last found incomplete, with its prefix."""
        return self._needed

    def next_frame(self) -> bytes | None:
        """Return the next frame without its size prefix, or None while it is incomplete."""
        if self.held < self._needed:
            return None
        if (large := self._large) is not None:
            self.held -= self._needed
            self._large, self._needed = None, SIZE.size
            return large.getvalue()
        if len(self._data) - self._position < SIZE.size:
            self._data, self._position = self._data[self._position :] + b"".join(self._chunks), 0
            self._chunks.clear()
        data, start = self._data, self._position
        (size,) = SIZE.unpack_from(data, start)
        if not 0 <= size <= self.size_max:
            raise Malformed(f"a frame of {size} bytes, where the limit is {self.size_max}")
        if self.held < SIZE.size + size:
            self._needed = SIZE.size + size
            if size > self.LARGE_BYTES:
                self._large = BytesIO()
                self._large.writelines([memoryview(data)[start + SIZE.size :], *self._chunks])
                self._data, self._position, self._chunks = b"", 0, []
            return None
        self._needed = SIZE.size
        self.held -= SIZE.size + size
        end = start + SIZE.size + size
        if end > len(data):
            return self._gather(memoryview(data)[start + SIZE.size :], end - len(data))
        if self.held:
            self._position = end
        else:
            self._data, self._position = b"", 0
        return data[start + SIZE.size : end]

    def trim(self) -> None:
        """Before a wait: let go of the frames already returned, so at most twice `held` is kept."""
        if self._position > self.held:
            self._data, self._position = self._data[self._position :], 0

    def clear(self) -> None:
        self._data, self._position, self._needed, self.held = b"", 0, SIZE.size, 0
        self._chunks, self._large = [], None

    def _gather(self, head: memoryview, missing: int) -> bytes:
        """Copy a frame out of its chunks, once. The last of them may have more in it."""
        chunks, whole = self._chunks, 0
        while len(chunks[whole]) < missing:
            missing -= len(chunks[whole])
            whole += 1
        last = chunks[whole]
        frame = b"".join([head, *chunks[:whole], memoryview(last)[:missing]])
        del chunks[: whole + 1]
        self._data, self._position = (last, missing) if self.held else (b"", 0)
        return frame
