"""Gathers a broker's settings from a properties file, `KAFKA_*` variables and flags."""

import re
from collections.abc import Mapping
from pathlib import Path

from .errors import CommandFailed
from .properties import parse_properties

_PREFIX = "KAFKA_"
# Kafka's scripts and images read these, and they are not broker settings.
_NOT_SETTINGS = re.compile(
    r"VERSION|HOME|.*OPTS|JMX_.*|LOG4J_.*|TOOLS_LOG4J_LOGLEVEL|BOOTSTRAP_SERVERS"
)
_SEPARATORS = {"_": ".", "__": "_", "___": "-"}
_DIRECTORY_SETTINGS = ("log.dirs", "log.dir", "metadata.log.dir")


def read_properties(path: Path) -> dict[str, str]:
    settings = parse_properties(path)
    # Quotes are part of a value. The broker would start empty, in a directory named for one.
    for name in _DIRECTORY_SETTINGS:
        value = settings.get(name, "")
        if any(each.lstrip().startswith(('"', "'")) for each in value.split(",")):
            problem = f"the quotes in {name}={value} would be part of a path; drop them"
            raise CommandFailed(f"cannot read {path}: {problem}")
    return settings


def from_environment(variables: Mapping[str, str]) -> dict[str, str]:
    """`KAFKA_LOG_DIRS` is `log.dirs`. Two underscores stand for one, and three for a hyphen."""
    return {
        re.sub("_{1,3}", lambda run: _SEPARATORS[run[0]], name.lower()): value.strip()
        for variable, value in variables.items()
        if variable.startswith(_PREFIX)
        and (name := variable.removeprefix(_PREFIX))
        and not _NOT_SETTINGS.fullmatch(name)
    }


def with_variables(message: str, variables: Mapping[str, str]) -> str:
    """Name the variables behind the settings that a message is about: a stale export is unseen."""
    words = {word.rstrip(".") for word in re.findall(r"[\w.-]+", message)}
    named = [
        variable
        for variable, value in variables.items()
        if words & from_environment({variable: value}).keys()
        or (variable == "CLUSTER_ID" and value in words)
    ]
    return f"{message} (The environment sets {', '.join(named)}.)" if named else message
