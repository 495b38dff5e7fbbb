"""Reads `sasl.jaas.config`: `MODULE required username="alice" password="secret";`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..settings.definition import InvalidSetting
from .plain import PLAIN
from .scram import MECHANISMS

_TOKEN = re.compile(
    r"""\s+ | //[^\n]* | /\*.*?\*/
    | "(?P<double>(?:[^"\\\n]|\\.)*+)" | '(?P<single>(?:[^'\\\n]|\\.)*+)'
    | (?P<word>[^\s"'=;/]+) | (?P<sign>[=;])""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.)", re.DOTALL)
_ESCAPED = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_FLAGS = ("required", "requisite", "sufficient", "optional")
_MECHANISMS = {"PlainLoginModule": (PLAIN,), "ScramLoginModule": tuple(MECHANISMS)}
_EQUALS, _END = ("=", True), (";", True)


@dataclass(frozen=True, repr=False)
class LoginModule:
    mechanisms: tuple[str, ...]  # Those that its class serves.
    options: Mapping[str, str]

    @property
    def passwords(self) -> dict[str, str]:
        """Of the users that a server lets in by PLAIN."""
        return {k[5:]: v for k, v in self.options.items() if k.startswith("user_")}


def parse_jaas(text: str, setting: str = "sasl.jaas.config") -> LoginModule:
    """Raises `InvalidSetting`, which never quotes the text: any part of it may be a password."""
    try:
        return _module(list(_tokens(text)))
    except ValueError as error:
        raise InvalidSetting(f"Invalid value for {setting}: {error}") from None


def _module(tokens: list[tuple[str, bool]]) -> LoginModule:
    if len(tokens) < 2 or tokens[1][0].lower() not in _FLAGS:
        raise ValueError("it must start with a login module's class and the word `required`")
    if (mechanisms := _MECHANISMS.get(tokens[0][0].rpartition(".")[2])) is None:
        raise ValueError("its class must be PlainLoginModule or ScramLoginModule")
    if _END not in tokens:
        raise ValueError("it must end with a semicolon")
    if tokens.index(_END) < len(tokens) - 1:
        raise ValueError("it must be one login module, with nothing after its semicolon")
    options: dict[str, str] = {}
    for at in range(2, len(tokens) - 1, 3):
        key, *rest = tokens[at : at + 3]
        if key[1] or len(rest) < 2 or rest[0] != _EQUALS or rest[1][1]:
            raise ValueError(f'option {len(options) + 1} is not NAME="VALUE"')
        options[key[0]] = rest[1][0]
    return LoginModule(mechanisms, options)


def _tokens(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each token's text, and whether it is punctuation."""
    at = 0
    while at < len(text):
        if not (match := _TOKEN.match(text, at)):
            raise ValueError(f"the quote or slash at character {at + 1} is not closed or quoted")
        at = match.end()
        if match.lastgroup in ("double", "single"):
            yield _ESCAPE.sub(_unescaped, match[match.lastgroup]), False
        elif match.lastgroup:
            yield match[0], match.lastgroup == "sign"


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code, 8)) if code[0] in "01234567" else _ESCAPED.get(code, code)
