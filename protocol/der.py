"""As much of DER as it takes to read a certificate that OpenSSL has accepted, and wrap a key."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

_VERSION_TAG, _UTC_TIME_TAG = 0xA0, 0x17


class Element(NamedTuple):
    tag: int
    content: bytes
    whole: bytes


class Certificate(NamedTuple):
    validity: Element
    subject: Element

    @classmethod
    def read(cls, data: bytes) -> "Certificate":
        signed = next(elements(next(elements(data)).content))
        _serial, _algorithm, _issuer, validity, subject, *_ = (
            each for each in elements(signed.content) if each.tag != _VERSION_TAG
        )
        return cls(validity, subject)

    @property
    def expiry(self) -> datetime:
        _, end = elements(self.validity.content)
        century = "" if end.tag != _UTC_TIME_TAG else "19" if end.content >= b"50" else "20"
        digits = (century + end.content.decode("latin-1"))[:12]
        return datetime.strptime(digits, "%Y%m%d%H%M").replace(tzinfo=UTC)


def elements(data: bytes) -> Iterator[Element]:
    at = 0
    while at < len(data):
        size, start = data[at + 1], at + 2
        if size > 0x7F:  # The size is in so many further bytes.
            start += size - 0x80
            size = int.from_bytes(data[at + 2 : start])
        yield Element(data[at], data[start : start + size], data[at : start + size])
        at = start + size


def element(tag: int, content: bytes) -> bytes:
    if (size := len(content)) < 0x80:
        return bytes([tag, size]) + content
    digits = size.to_bytes((size.bit_length() + 7) // 8)
    return bytes([tag, 0x80 + len(digits)]) + digits + content
