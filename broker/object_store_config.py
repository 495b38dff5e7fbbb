"""The settings of the remote tier's store, checked without a word to the store."""

import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from ..protocol.settings.broker import BROKER_SETTINGS
from ..protocol.settings.definition import InvalidSetting, Type, show
from ..protocol.settings.layers import Settings
from ..runtime.object_store import StoreConfig

TIERING = "remote.log.storage.system.enable"
_OURS = "ottla.remote.storage."
STORE_URL = _OURS + "url"
_ENDPOINT = _OURS + "endpoint"
_URL_FORMS = "s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX or file:///FOLDER"

# Each option's scheme, and the form of its value. obstore's name for it has `_` for `.`.
_OPTIONS = {
    "region": ("s3", r"[\w.-]+", "a region's name"),
    "access.key.id": ("s3", r"[!-~]+", "ASCII with no spaces"),
    "secret.access.key": ("s3", r".+", "one line"),
    "service.account.key": ("gs", r"(?s)\{.*\}", "the JSON in a key file, not the file's path"),
    "account.name": ("az", r"[a-z0-9]+", "lower-case letters and digits"),
    "account.key": ("az", r"[A-Za-z0-9+/]+=*", "in base 64"),
}
# Kafka's plug-ins, and the one value that names what is built in.
_PLUG_INS = {
    "remote.log.storage.manager.class.name": None,
    "remote.log.metadata.manager.class.name": (
        "org.apache.kafka.server.log.remote.metadata.storage.TopicBasedRemoteLogMetadataManager"
    ),
}


def read_object_store(settings: Settings, data_dirs: Sequence[Path]) -> StoreConfig | None:
    """Raises `InvalidSetting`. A node that is only a controller has no store."""
    # DescribeConfigs shows these two, whether or not they are in use.
    for name in STORE_URL, _ENDPOINT:
        if re.match(r"(?!file:/).*[@?]", settings[name] or "", re.DOTALL):
            raise InvalidSetting(f"{name} has '@' or '?' in it. Keys go in settings of their own.")
    if show(settings[TIERING]) != "true" or "broker" not in settings["process.roles"]:
        return None
    for name, built_in in _PLUG_INS.items():
        if settings[name] and settings[name] != built_in:
            raise InvalidSetting(
                f"{name} is set, and Ottla cannot load Kafka's plug-ins or read what they stored. "
                f"Its own remote tier needs only {STORE_URL}."
            )
    if not settings[STORE_URL]:
        raise InvalidSetting(f"{TIERING} is true, so set {STORE_URL} to {_URL_FORMS}")
    scheme, bucket, path = _parse_url(settings[STORE_URL], data_dirs)
    endpoint, options = _endpoint(settings, scheme), _options(settings, scheme)
    if scheme != "file" and find_spec("obstore") is None:
        raise InvalidSetting(
            f"{scheme}:// needs obstore; install Ottla's tiered extra: "
            "pip install -e '.[tiered]' in its checkout"
        )
    by_secrecy: dict[bool, dict[str, str]] = {False: {}, True: {}}
    for name, value in options.items():
        is_secret = BROKER_SETTINGS[_OURS + name].type is Type.PASSWORD
        by_secrecy[is_secret][name.replace(".", "_")] = value
    timeout_ms = settings[_OURS + "timeout.ms"]
    return StoreConfig(
        scheme, bucket, path, timeout_ms, endpoint, by_secrecy[False], by_secrecy[True]
    )


def _parse_url(url: str, data_dirs: Sequence[Path]) -> tuple[str, str, str]:
    setting = BROKER_SETTINGS[STORE_URL]
    if folder := re.fullmatch(r"file://(/.+)", url):
        try:
            path = Path(unquote(folder[1], errors="strict"))
            if "\0" in str(path):
                raise ValueError("it has a null character")
        except ValueError as error:
            raise setting.invalid(url, str(error)) from None
        if any(path.is_relative_to(each) for each in data_dirs):
            raise setting.invalid(url, "it must lie outside the data directories")
        return "file", "", str(path)
    if not (found := re.fullmatch(r"(s3|gs|az)://([\w.-]+)(/.*)?", url, re.ASCII)):
        raise setting.invalid(url, f"it must be {_URL_FORMS}")
    parts = [part for part in (found[3] or "").split("/") if part]
    if not all(re.fullmatch(r"(?!\.\.?$)[\w.=-]+", part, re.ASCII) for part in parts):
        raise setting.invalid(url, "a prefix is folders named in letters, digits and _ . = -")
    return found[1], found[2], "/".join(parts)


def _endpoint(settings: Settings, scheme: str) -> str | None:
    if not (endpoint := settings[_ENDPOINT]):
        return None
    if scheme == "file":
        raise InvalidSetting(f"{_ENDPOINT} is set, and {STORE_URL} is a folder")
    form = r"https?://(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?(?:/[\w./-]*)?"
    if not (found := re.fullmatch(form, endpoint, re.ASCII)) or int(found[1] or 0) > 0xFFFF:
        reason = "it must be https://HOST[:PORT] or http://HOST[:PORT]"
        raise BROKER_SETTINGS[_ENDPOINT].invalid(endpoint, reason)
    return endpoint.rstrip("/")


def _options(settings: Settings, scheme: str) -> dict[str, str]:
    given = {name: value for name in _OPTIONS if (value := settings[_OURS + name])}
    for name, value in given.items():
        meant_for, form, described = _OPTIONS[name]
        if meant_for != scheme:
            raise InvalidSetting(
                f"{_OURS}{name} is for {meant_for}://, and {STORE_URL} is {scheme}://"
            )
        if not re.fullmatch(form, value, re.ASCII):
            raise BROKER_SETTINGS[_OURS + name].invalid(value, f"it must be {described}")
    if ("access.key.id" in given) != ("secret.access.key" in given):
        raise InvalidSetting(
            f"set both of {_OURS}access.key.id and {_OURS}secret.access.key, or neither"
        )
    if scheme == "az" and "account.name" not in given:
        raise InvalidSetting(f"az:// needs {_OURS}account.name")
    return given
