"""The Java client reads keys only as PKCS #8. OpenSSL's older forms lack just its envelope."""

import base64
from collections.abc import Iterator

from .errors import JobFailed

_SEQUENCE, _OCTETS, _CURVE = 0x30, 0x04, 0xA0
_VERSION_0 = bytes.fromhex("020100")
_RSA = bytes.fromhex("06092a864886f70d010101 0500")  # Its identifier, and no parameters.
_ELLIPTIC = bytes.fromhex("06072a8648ce3d0201")  # Its parameter is the curve.


def as_pkcs8(label: str, body: str) -> str:
    """`label` and `body` are those of a PEM block."""
    if label not in ("PRIVATE KEY", "ENCRYPTED PRIVATE KEY"):
        try:
            body = "\n" + base64.encodebytes(_enveloped(label, body)).decode()
        except (ValueError, LookupError):
            raise JobFailed(
                "Spark's Kafka client cannot read this private key; "
                "convert it with: openssl pkcs8 -topk8 -nocrypt -in KEY"
            ) from None
        label = "PRIVATE KEY"
    return f"-----BEGIN {label}-----{body}-----END {label}-----"


def _enveloped(label: str, body: str) -> bytes:
    key = base64.b64decode("".join(body.split()), validate=True)  # An encrypted one has headers.
    if label == "RSA PRIVATE KEY":
        algorithm = _RSA
    else:
        algorithm = _ELLIPTIC + dict(_elements(dict(_elements(key))[_SEQUENCE]))[_CURVE]
    return _element(_SEQUENCE, _VERSION_0 + _element(_SEQUENCE, algorithm) + _element(_OCTETS, key))


def _element(tag: int, content: bytes) -> bytes:
    if (size := len(content)) < 0x80:
        return bytes([tag, size]) + content
    digits = size.to_bytes((size.bit_length() + 7) // 8)
    return bytes([tag, 0x80 + len(digits)]) + digits + content


def _elements(data: bytes) -> Iterator[tuple[int, bytes]]:
    while data:
        tag, size, data = data[0], data[1], data[2:]
        if size >= 0x80:
            size, data = int.from_bytes(data[: size - 0x80]), data[size - 0x80 :]
        yield tag, data[:size]
        data = data[size:]
