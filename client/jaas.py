"""Writes `sasl.jaas.config`."""

from collections.abc import Mapping

from ..protocol.sasl.plain import PLAIN

_PACKAGE = "org.apache.kafka.common.security"
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})


def login_module(mechanism: str, options: Mapping[str, str]) -> str:
    module = "plain.PlainLoginModule" if mechanism == PLAIN else "scram.ScramLoginModule"
    pairs = (
        f" {name if name.isascii() and name.isidentifier() else _quoted(name)}={_quoted(value)}"
        for name, value in options.items()
    )
    return f"{_PACKAGE}.{module} required{''.join(pairs)};"


def _quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'
