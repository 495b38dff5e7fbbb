"""Walks the records of a batch without making an object of any: the broker's hottest loop.

These functions only ever say "certainly fine". Anything unusual returns None or False, and
`protocol.records.parse_records`, the plain reader, then decides and names the problem.
"""

import struct
from contextlib import suppress

from ..protocol.errors import Malformed
from ..protocol.records import HEADERS_MAX
from ..protocol.varint import read_unsigned

# The least and greatest timestamp delta, and whether a key is null.
Summary = tuple[int, int, bool]

_seven_bytes = struct.Struct("7B").unpack_from  # No record is shorter.


def summarize(data: bytes, at: int, count: int) -> Summary | None:
    """Check that exactly `count` well-formed records, numbered from 0, fill `data` from `at`.

    A record is its length, a spare byte, a timestamp delta, an offset delta, a key, a value and
    headers. Varints stay zigzag-coded here: `n >> 1` is the value if `n` is even, and an odd `n`
    is negative, which only 1, a null, may be. Arithmetic on `at` is most of the cost, so one call
    takes all the bytes up to the key, on the guess that the length has two and the rest one.
    """
    oldest, newest, previous = 1 << 64, -(1 << 64), -1
    has_null_key = False
    try:
        for offset_delta in range(0, 2 * count, 2):
            n, n_high, spare, delta, low, high, key = _seven_bytes(data, at)
            # Find its last byte, and move `at` to make the guess true.
            if n < 128:
                last = at + _TO_LAST[n]
                at -= 1
                delta, low, high, key = spare, delta, low, high
            elif n_high < 128:
                last = at + _TO_LAST[n] + _SIXTY_FOURS[n_high]
            else:
                last, at = _skip(data, at) - 1, read_unsigned(data, at)[1] - 2
                delta, low, high, key = data[at + 3 : at + 7]

            if delta != previous:  # Which is never the first byte of a longer one.
                if delta < 128:
                    previous = delta
                elif low < 128:
                    delta += _HIGH[low]
                    at += 1
                    low, high, key = high, key, data[at + 6]
                else:
                    delta, at = read_unsigned(data, at + 3, 64)
                    at -= 4
                    low, high, key = data[at + 4 : at + 7]
                delta = (delta >> 1) ^ -(delta & 1)
                if delta > newest:
                    newest = delta
                if delta < oldest:
                    oldest = delta

            if low < 128:
                key, to_key, step = high, 5, _PAST_KEY_AT_5[high]
            elif high < 128:
                low, to_key, step = low + _HIGH[high], 6, _PAST_KEY_AT_6[key]
            else:
                low, after = read_unsigned(data, at + 4)
                key, to_key, step = data[after], after - at, 0
            if low != offset_delta:
                return None
            if step:
                at += step
            elif key == 1:
                has_null_key = True
                at += to_key + 1
            else:
                at = _skip(data, at + to_key)

            n = data[at]  # The value.
            if n < 128:
                at += _STEP[n] or _skip(data, at) - at
            elif (high := data[at + 1]) < 128:
                at += _LOW[n] + _SIXTY_FOURS[high]
            else:
                at = _skip(data, at)

            if data[at]:
                at = _skip_headers(data, at) - 1
            if at != last:
                return None
            at += 1
    except (IndexError, ValueError, struct.error):
        return None
    return (oldest, newest, has_null_key) if at == len(data) else None


def is_framed(data: bytes, at: int, count: int) -> bool:
    """Check only that `count` records, by their declared lengths, fill `data` from `at`."""
    try:
        for _ in range(count):
            n = data[at]
            if n < 128:
                at += _STEP[n] or _FAR
            elif (high := data[at + 1]) < 128:
                at += _LOW[n] + _SIXTY_FOURS[high]
            else:
                at = _skip(data, at)
    except (IndexError, Malformed):
        return False
    return at == len(data)


def longest_record(data: bytes) -> int:
    """Return the largest length that a record declares, as far as the records can be followed."""
    longest = at = 0
    with suppress(IndexError):
        while at < len(data):
            n, at = read_unsigned(data, at)
            longest = max(longest, n >> 1)
            at += n >> 1
    return longest


_FAR = 1 << 40  # A step that leaves any batch.
# By first byte: the size of a field with a one-byte length, or 0 if that is not what this is.
_STEP = [1 + n // 2 if n < 128 and n % 2 == 0 else 0 for n in range(256)]
# By first byte: what it adds to the size of a field with a two-byte length.
_LOW = [2 + (n - 128) // 2 if n % 2 == 0 else _FAR for n in range(256)]
# By first byte: what it adds to the distance from a record's first byte to its last.
_TO_LAST = [(_STEP[n] or _FAR if n < 128 else _LOW[n]) - 1 for n in range(256)]
# `_STEP`, for a key that starts so many bytes on.
_PAST_KEY_AT_5, _PAST_KEY_AT_6 = ([step and ahead + step for step in _STEP] for ahead in (5, 6))
# By second byte: what it adds to a varint's first byte, and to the size of such a field.
_HIGH = [128 * n - 128 for n in range(128)]
_SIXTY_FOURS = [64 * n for n in range(128)]


def _skip(data: bytes, at: int) -> int:
    if data[at] == 1:
        return at + 1
    n, at = read_unsigned(data, at)
    return _FAR if n & 1 else at + (n >> 1)


def _skip_headers(data: bytes, at: int) -> int:
    n, at = read_unsigned(data, at)
    if n & 1 or n >> 1 > HEADERS_MAX:
        return _FAR
    for _ in range(n >> 1):
        if data[at] == 1:
            return _FAR
        at = at + step if (step := _STEP[data[at]]) else _skip(data, at)
        at = at + step if (step := _STEP[data[at]]) else _skip(data, at)
    return at
