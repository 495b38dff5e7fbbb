"""The Java client reads keys only as PKCS #8. OpenSSL's older forms lack just its envelope."""

import base64

from ..protocol.der import element, elements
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
        algorithm = _ELLIPTIC + _by_tag(_by_tag(key)[_SEQUENCE])[_CURVE]
    return element(_SEQUENCE, _VERSION_0 + element(_SEQUENCE, algorithm) + element(_OCTETS, key))


def _by_tag(data: bytes) -> dict[int, bytes]:
    return {each.tag: each.content for each in elements(data)}
