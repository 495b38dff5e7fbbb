"""Kafka's images take a broker's logins from a JAAS file that `KAFKA_OPTS` names."""

import re
from collections.abc import Mapping
from pathlib import Path

from ..protocol.sasl.jaas import parse_jaas
from ..protocol.settings.definition import split_list
from .errors import CommandFailed
from .properties import read_text

_OPTION = re.compile(r"""-Djava\.security\.auth\.login\.config==?["']?(?:file:)?([^\s"']*)""")
_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_COMMENT_OR_STRING = re.compile(rf"({_STRING})|//[^\n]*|/\*(?s:.*?)\*/")
_SECTION = re.compile(rf"""\s*"?([\w.-]+)"?\s*\{{((?:{_STRING}|[^{{}}"'])*+)\}}\s*;\s*""")
_MODULE = re.compile(rf"""(?:{_STRING}|[^;"'])++;?""")
_SERVER = "KafkaServer"


def jaas_settings(given: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    """The file's logins, as the settings of each SASL listener. Those in `given` beat them."""
    named, listeners = _OPTION.findall(variables.get("KAFKA_OPTS", "")), _sasl_listeners(given)
    if not named or not listeners:  # The variable may be there for Kafka's tools.
        return {}
    source = f"the JAAS file in KAFKA_OPTS ({named[-1]})"
    try:
        sections = _sections(read_text(Path(named[-1])))
    except CommandFailed as error:
        raise CommandFailed(f"the JAAS file in KAFKA_OPTS: {error}") from None
    enabled = given.get("sasl.enabled.mechanisms", "")
    found: dict[str, str] = {}
    for listener in listeners:
        if (body := sections.get(f"{listener}.{_SERVER}", sections.get(_SERVER))) is None:
            continue
        prefix = f"listener.name.{listener}."
        wanted = split_list(given.get(f"{prefix}sasl.enabled.mechanisms", enabled).upper())
        for module in _MODULE.findall(body.strip()):
            for mechanism in parse_jaas(module, source).mechanisms:
                if mechanism in wanted:
                    name = f"{prefix}{mechanism.lower()}.sasl.jaas.config"
                    found.setdefault(name, module.strip())
    return {name: value for name, value in found.items() if name not in given}


def _sections(text: str) -> dict[str, str]:
    text = _COMMENT_OR_STRING.sub(lambda match: match[1] or " ", text)
    sections, at = {}, 0
    while match := _SECTION.match(text, at):
        sections[match[1]], at = match[2], match.end()
    if text[at:].strip():
        raise CommandFailed(f"section {len(sections) + 1} is not NAME {{ MODULE ...; }};")
    if not any(name.endswith(_SERVER) for name in sections):
        raise CommandFailed(f"it has no section {_SERVER}")
    return sections


def _sasl_listeners(given: Mapping[str, str]) -> list[str]:
    """Those that the map names count too: a broker logs in to the controllers' listener."""
    pairs = (
        each.partition(":") for each in split_list(given.get("listener.security.protocol.map", ""))
    )
    protocols = {name.strip().lower(): protocol.strip().lower() for name, _, protocol in pairs}
    in_use = ",".join(
        given.get(name, "")
        for name in ("listeners", "advertised.listeners", "controller.listener.names")
    )
    names = dict.fromkeys(each.partition(":")[0].lower() for each in split_list(in_use))
    return [name for name in names if protocols.get(name, name).startswith("sasl_")]
