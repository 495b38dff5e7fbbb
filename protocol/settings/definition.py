"""One setting: its type, its default and the values that it allows."""

import re
from enum import IntEnum
from typing import Any, NamedTuple

INT_MAX = 2**31 - 1
LONG_MAX = 2**63 - 1


class Type(IntEnum):
    """Numbered as in DescribeConfigs."""

    BOOLEAN = 1
    STRING = 2
    INT = 3
    SHORT = 4
    LONG = 5
    DOUBLE = 6
    LIST = 7
    CLASS = 8
    PASSWORD = 9


_BITS = {Type.SHORT: 16, Type.INT: 32, Type.LONG: 64}
_JAVA_DOUBLE = r"([+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?)[dDfF]?"

NO_EFFECT = "Accepted, but has no effect in Ottla."


class InvalidSetting(ValueError):
    """The message names the setting, and says what is wrong."""


class Setting(NamedTuple):
    name: str
    type: Type
    default: object  # None if it has none.
    doc: str
    minimum: float | None = None
    maximum: float | None = None
    choices: tuple[str, ...] = ()
    dynamic: bool = False  # For a broker setting: it can be changed while the broker runs.
    per_broker: bool = False  # Such a change must name a broker, not the whole cluster.

    @property
    def default_text(self) -> str | None:
        return None if self.default is None else show(self.default)

    def parse(self, text: str) -> Any:
        """Turn a setting's text into its value: a bool, number, string or tuple of strings."""
        value = self._convert(text.strip())
        if self.minimum is not None and value < self.minimum:
            raise self.invalid(text, f"it must be at least {self.minimum}")
        if self.maximum is not None and value > self.maximum:
            raise self.invalid(text, f"it must be at most {self.maximum}")
        items = value if isinstance(value, tuple) else (value,)
        if self.choices and any(item not in self.choices for item in items):
            raise self.invalid(text, f"the choices are {', '.join(self.choices)}")
        return value

    def invalid(self, text: str, reason: str) -> InvalidSetting:
        shown = "" if self.type is Type.PASSWORD else f" {text[:200]!r}"
        return InvalidSetting(f"Invalid value{shown} for {self.name}: {reason}")

    def _convert(self, text: str) -> Any:
        match self.type:
            case Type.BOOLEAN:
                if text.lower() not in ("true", "false"):
                    raise self.invalid(text, "it must be true or false")
                return text.lower() == "true"
            case Type.SHORT | Type.INT | Type.LONG:
                limit = 1 << (_BITS[self.type] - 1)
                if not re.fullmatch(r"[+-]?\d{1,40}", text):
                    raise self.invalid(text, "it must be a whole number")
                if not -limit <= int(text) < limit:
                    raise self.invalid(text, f"it must fit in {_BITS[self.type]} bits")
                return int(text)
            case Type.DOUBLE:
                if not (number := re.fullmatch(_JAVA_DOUBLE, text)):
                    raise self.invalid(text, "it must be a number")
                return float(number[1])
            case Type.LIST:
                return split_list(text)
            case _:
                return text


def split_list(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item.strip() for item in text.split(","))) if text.strip() else ()


def show(value: object) -> str:
    """Write a value as Kafka does."""
    if isinstance(value, bool):
        return str(value).lower()
    return ",".join(value) if isinstance(value, tuple) else str(value)


def by_name(*settings: Setting) -> dict[str, Setting]:
    return {setting.name: setting for setting in settings}
