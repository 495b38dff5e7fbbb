"""The user that a client certificate stands for, spelt as in Java so that ACLs carry over."""

import re

from .der import Certificate, Element, elements
from .settings.definition import InvalidSetting

_KEYWORDS = {
    "2.5.4.3": "CN",
    "2.5.4.6": "C",
    "2.5.4.7": "L",
    "2.5.4.8": "ST",
    "2.5.4.9": "STREET",
    "2.5.4.10": "O",
    "2.5.4.11": "OU",
    "0.9.2342.19200300.100.1.1": "UID",
    "0.9.2342.19200300.100.1.25": "DC",
}
_ENCODINGS = {0x0C: "utf-8", 0x13: "ascii", 0x14: "latin-1", 0x16: "ascii", 0x1E: "utf-16-be"}
_RULE = re.compile(r"\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|\Z)")
_REFERENCE = re.compile(r"\\(.)|\$([0-9])|\$\{(\w+)\}")


def subject_of(certificate: bytes) -> str:
    """The subject of a verified DER certificate, as RFC 2253 writes it."""
    names = [
        "+".join(_attribute(*elements(pair.content)) for pair in elements(name.content))
        for name in elements(Certificate.read(certificate).subject.content)
    ]
    return ",".join(reversed(names))


class MappingRules:
    """`ssl.principal.mapping.rules`: the first rule that matches a whole subject names its user."""

    def __init__(self, text: str) -> None:
        self._rules: list[tuple[re.Pattern[str], str, str]] = []
        text, at = text.strip() or "DEFAULT", 0
        while at < len(text):
            if not (rule := _RULE.match(text, at)):
                raise _invalid("each rule must be DEFAULT or RULE:PATTERN/REPLACEMENT/[L|U]")
            at = rule.end()
            source, replacement, case = ("(?s).*", "$0", "") if rule[1] is None else rule.groups()
            try:
                pattern = re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", source))
            except re.error as error:
                raise _invalid(f"{source!r} is not a pattern: {error}") from None
            self._rules.append((pattern, replacement, case))

    def user(self, subject: str) -> str | None:
        for pattern, replacement, case in self._rules:
            if match := pattern.fullmatch(subject):
                name = _expanded(replacement, match)
                return name.lower() if case == "L" else name.upper() if case == "U" else name
        return None


def _expanded(replacement: str, match: re.Match[str]) -> str:
    def value(reference: re.Match[str]) -> str:
        escaped, number, name = reference.groups()
        try:
            return escaped or match[int(number) if number else name] or ""
        except IndexError:
            return reference[0]

    return _REFERENCE.sub(value, replacement)


def _invalid(reason: str) -> InvalidSetting:
    return InvalidSetting(f"Invalid value for ssl.principal.mapping.rules: {reason}")


def _attribute(kind: Element, value: Element) -> str:
    oid = _dotted(kind.content)
    if oid not in _KEYWORDS or value.tag not in _ENCODINGS:
        return f"{_KEYWORDS.get(oid, oid)}=#{value.whole.hex()}"
    text = value.content.decode(_ENCODINGS[value.tag], "replace")
    # Without escapes, a common name could pass for several attributes.
    text = re.sub(r'[,=+<>#;"\\]', r"\\\g<0>", text).replace("\0", r"\00")
    text = re.sub(r"\A[ \r]+|[ \r]+\Z", lambda run: "".join("\\" + c for c in run[0]), text)
    return f"{_KEYWORDS[oid]}={text}"


def _dotted(oid: bytes) -> str:
    numbers, number = [], 0
    for byte in oid:
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            numbers.append(number)
            number = 0
    first = min(numbers[0] // 40, 2)
    return ".".join(map(str, [first, numbers[0] - 40 * first, *numbers[1:]]))
