"""Which schema registry a command uses, if any, and as whom."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from ..client.security import TRUSTED, pem_in, sasl_user
from ..protocol.settings.definition import InvalidSetting
from ..runtime.certificates import Certificates, TlsSettings, Unusable
from .errors import CommandFailed
from .output import printable
from .target import Target

if TYPE_CHECKING:
    from ..registry.client import RegistrySettings

PANEL = "Schemas"
NEEDS_REGISTRY = "needs a schema registry: give --registry URL"

_VARIABLE = "OTTLA_SCHEMA_REGISTRY_URL"
_PREFIX = "schema.registry."
_URL, _LOGIN, _SOURCE = f"{_PREFIX}url", "basic.auth.user.info", "basic.auth.credentials.source"
_TRUSTED = tuple(_PREFIX + name for name in TRUSTED)

REGISTRY_SETTINGS = (_URL, _LOGIN, _PREFIX + _LOGIN, _SOURCE, _PREFIX + _SOURCE, *_TRUSTED)

RegistryUrl = Annotated[
    str | None,
    typer.Option(
        "--registry",
        metavar="URL,...",
        help=f"A schema registry, or '' for none. By default, {_VARIABLE}.",
        rich_help_panel=PANEL,
    ),
]


def registry_of(target: Target, url: str | None) -> "RegistrySettings | None":
    """Flags beat the variable, which beats the file."""
    if url is None and _URL not in target.flagged:
        url = os.environ.get(_VARIABLE) or None
    if not (url := target.settings.get(_URL) if url is None else url):
        return None
    from ..registry.client import RegistryFailed, RegistrySettings

    try:
        return RegistrySettings(url, user_info=_login(target.settings), ca_pem=_ca(target.settings))
    except (RegistryFailed, InvalidSetting, Unusable) as error:
        raise CommandFailed(printable(str(error))) from None


def without_registry(settings: Mapping[str, str]) -> dict[str, str]:
    """Spark would show the registry's login in its plans, as an option of its Kafka source."""
    ours = _PREFIX, "basic.auth.", "bearer.auth."
    return {name: value for name, value in settings.items() if not name.startswith(ours)}


def _login(settings: Mapping[str, str]) -> str | None:
    def setting(name: str) -> str | None:
        return settings.get(name) or settings.get(_PREFIX + name) or None

    source = (setting(_SOURCE) or "USER_INFO").upper()
    if source == "SASL_INHERIT":
        user = sasl_user(settings)
        return f"{user.name}:{user.password}"
    if source not in ("USER_INFO", "URL"):
        raise CommandFailed(f"{_SOURCE} must be USER_INFO, URL or SASL_INHERIT")
    return setting(_LOGIN)


def _ca(settings: Mapping[str, str]) -> str | None:
    if (source := pem_in(settings, _TRUSTED)) is None:
        return None
    Certificates(TlsSettings(trusted=source))  # It says what is wrong, and how to convert a store.
    return source.certificates()
