"""Kafka's four codecs. A library is imported on first use, to keep start-up short."""

import struct
import zlib
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import partial
from io import SEEK_END, BytesIO
from typing import Any

from .errors import Malformed
from .varint import read_unsigned

Buffer = bytes | memoryview


class Compression(IntEnum):
    NONE = 0
    GZIP = 1
    SNAPPY = 2
    LZ4 = 3
    ZSTD = 4


class TooLarge(Malformed):
    """Compressed data that expands beyond the limit."""

    def __init__(self, size_max: int) -> None:
        super().__init__(f"the batch decompresses to more than {size_max} bytes")


# Java frames snappy as the xerial library does: this header, then length-prefixed blocks.
_XERIAL_MAGIC = b"\x82SNAPPY\0"
_XERIAL_HEADER = _XERIAL_MAGIC + struct.pack(">ii", 1, 1)
_XERIAL_BLOCK_BYTES = 32 * 1024
_SNAPPY_EXPANSION_MAX = 22  # At best, three bytes copy 64.
_CHUNK_BYTES = 256 * 1024
# More than this is first measured and thrown away, so that what is too large is never held.
_UNMEASURED_BYTES_MAX = 8 * 1024 * 1024
_PIECE_BYTES = 128 * 1024  # Each chunk and frame copies the input that is left, so feed it by bits.
_GZIP_FRAMES_MAX = 1024
_LZ4_MAGIC = b"\x04\x22\x4d\x18"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ZSTD_HEADER_BYTES_MAX = 18
_ZSTD_BLOCK_LOG = 17  # A window must have room for a whole block.
_ZSTD_WINDOW_BYTES_MAX = 1 << 27  # Consumers refuse more, and so does our decoder.
_ZSTD_RUN_BLOCK = 1  # It holds one byte, and its size says how often that repeats.


def compress(codec: int, data: bytes, level: int | None = None) -> bytes:
    """Compress in the form that every Kafka client can read."""
    match Compression(codec):
        case Compression.NONE:
            return data
        case Compression.GZIP:
            return zlib.compress(data, -1 if level is None else level, wbits=31)
        case Compression.SNAPPY:
            import snappy

            starts = range(0, len(data), _XERIAL_BLOCK_BYTES)
            blocks = [snappy.compress(data[at : at + _XERIAL_BLOCK_BYTES]) for at in starts]
            return _XERIAL_HEADER + b"".join(struct.pack(">i", len(b)) + b for b in blocks)
        case Compression.LZ4:
            import lz4.frame

            # Kafka's default level, 9, means the fast compressor. Java refuses linked blocks.
            level = 0 if level in (None, 9) else level
            return lz4.frame.compress(data, level, block_linked=False, store_size=False)
        case Compression.ZSTD:
            import zstandard

            return zstandard.compress(data, 3 if level is None else level)


def decompress(codec: int, data: Buffer, size_max: int) -> bytes:
    """Decompress to at most `size_max` bytes, trusting no size that the data declares."""
    if codec == Compression.NONE:
        return bytes(data)
    chunks = _chunks(codec, data, size_max)
    # Joining a list would hold it all twice. This grows in place, and copies no lone chunk.
    out = BytesIO(next(chunks, b""))
    size = out.seek(0, SEEK_END)
    while size <= size_max and (chunk := next(chunks, None)) is not None:
        if (size := size + len(chunk)) <= _UNMEASURED_BYTES_MAX:
            out.write(chunk)
        else:
            out.close()
    if size > size_max:
        raise TooLarge(size_max)
    if out.closed:
        out = BytesIO(bytes(size))
        out.writelines(_chunks(codec, data, size_max))
    return out.getvalue()


def _chunks(codec: int, data: Buffer, size_max: int) -> Iterator[bytes]:
    match codec:
        case Compression.GZIP:
            decompressor = partial(zlib.decompressobj, 31)
            return _read_frames(data, decompressor, zlib.error, _GZIP_FRAMES_MAX)
        case Compression.SNAPPY:
            return _read_snappy(data, size_max)
        case Compression.LZ4:
            return _read_lz4(data)
        case Compression.ZSTD:
            return _read_zstd(data, size_max)
        case _:
            raise Malformed(f"unknown compression codec {codec}")


def _read_frames(
    data: Buffer, new_decompressor: Callable[[], Any], failure: type[Exception], frames_max: int
) -> Iterator[bytes]:
    at, piece, is_hungry = 0, b"", True  # `piece` is what has been taken from `data`, and not used.
    for _ in range(frames_max):
        decompressor = new_decompressor()
        while not decompressor.eof:
            if is_hungry and not piece:
                if not (piece := data[at : at + _PIECE_BYTES]):
                    raise Malformed("the compressed data ends early")
                at += len(piece)
            try:
                chunk = decompressor.decompress(piece, _CHUNK_BYTES)
            except failure as error:
                raise Malformed(f"the batch does not decompress: {error}") from None
            if chunk:
                yield chunk
            piece = getattr(decompressor, "unconsumed_tail", b"")  # lz4 keeps its own.
            is_hungry = not chunk
        piece, is_hungry = decompressor.unused_data, True
        if not piece and at == len(data):
            return
    raise Malformed(f"the batch goes on after compressed frame {frames_max}, the last allowed")


def _read_lz4(data: Buffer) -> Iterator[bytes]:
    """Java consumers read one frame, of independent blocks, so nothing else may enter a log."""
    import lz4.frame

    if data[:4] != _LZ4_MAGIC:
        raise Malformed("the batch does not open with an lz4 frame")
    if len(data) > 4 and not data[4] & 0x20:
        raise Malformed("the lz4 frame has linked blocks")
    return _read_frames(data, lz4.frame.LZ4FrameDecompressor, RuntimeError, frames_max=1)


def _read_zstd(data: Buffer, size_max: int) -> Iterator[bytes]:
    import zstandard

    try:
        narrowed = _with_narrow_windows(data, size_max)
        stream = zstandard.ZstdDecompressor().stream_reader(narrowed, read_across_frames=True)
        while chunk := stream.read(_CHUNK_BYTES):
            yield chunk
    except zstandard.ZstdError as error:
        raise Malformed(f"the batch does not decompress: {error}") from None


def _with_narrow_windows(data: Buffer, size_max: int) -> Buffer | bytearray:
    """The decoder allocates the window that a frame declares. None needs more than its output."""
    import zstandard

    enough = max((size_max - 1).bit_length(), _ZSTD_BLOCK_LOG)
    narrowed = None
    for start in _zstd_frames(data, size_max):
        frame = zstandard.get_frame_parameters(bytes(data[start : start + _ZSTD_HEADER_BYTES_MAX]))
        if size_max < frame.content_size < zstandard.CONTENTSIZE_ERROR:
            raise TooLarge(size_max)
        if 1 << enough < frame.window_size <= _ZSTD_WINDOW_BYTES_MAX:
            narrowed = narrowed or bytearray(data)
            narrowed[start + 5] = (enough - 10) << 3
    return narrowed or data


def _zstd_frames(data: Buffer, size_max: int) -> list[int]:
    """Where frames start (RFC 8878). The library is silent if the last is unfinished."""
    import zstandard

    starts: list[int] = []
    at, in_frame = 0, False
    for _ in range(_blocks_max(size_max)):
        if at >= len(data):
            if at > len(data) or in_frame or not data:
                raise Malformed("the compressed data ends early")
            return starts
        if in_frame:
            block = int.from_bytes(data[at : at + 3], "little")
            in_frame, kind, size = not block & 1, block >> 1 & 3, block >> 3
            at += 3 + (1 if kind == _ZSTD_RUN_BLOCK else size)
            if not in_frame and data[starts[-1] + 4] & 4:  # A checksum follows.
                at += 4
        elif in_frame := data[at : at + 4] == _ZSTD_MAGIC:
            starts.append(at)
            at += zstandard.frame_header_size(bytes(data[at : at + 5]))
        else:  # Then it is skippable: a magic and a size.
            at += 8 + int.from_bytes(data[at + 4 : at + 8], "little")
    raise TooLarge(size_max)


def _blocks_max(size_max: int) -> int:
    """A block takes time even if it is empty, so each counts as some bytes of output."""
    return 1024 + size_max // 256


def _read_snappy(data: Buffer, size_max: int) -> Iterator[bytes]:
    import snappy

    size = 0
    try:
        blocks = _xerial_blocks(data) if data[:8] == _XERIAL_MAGIC else [bytes(data)]
        for count, block in enumerate(blocks):
            # A block opens with its size, which the library allocates and then holds it to.
            size += (declared := read_unsigned(block, 0)[0])
            if size > size_max or count == _blocks_max(size_max):
                raise TooLarge(size_max)
            if declared > _SNAPPY_EXPANSION_MAX * len(block):
                raise Malformed("a snappy block declares more than it could hold")
            yield snappy.uncompress(block)  # pyright: ignore[reportReturnType]
    except (IndexError, snappy.UncompressError):
        raise Malformed("the batch does not decompress as snappy") from None


def _xerial_blocks(data: Buffer) -> Iterator[bytes]:
    at = len(_XERIAL_HEADER)
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4])
        if end > len(data) or end == at + 4:
            raise Malformed("a snappy block has an impossible length")
        yield bytes(data[at + 4 : end])
        at = end
