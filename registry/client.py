"""A blocking client of any registry that has Confluent's REST API.

It speaks only to the URLs that it is given: it follows no redirect, and uses no proxy.
"""

import base64
import json
import re
import ssl
import threading
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from ..runtime.recent import remember
from .errors import RegistryError
from .formats.schema import AVRO, InvalidSchema
from .model import Content, Reference
from .parsing import Parser
from .source import Registered

_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_ANSWER_BYTES_MAX = 16 * 1024 * 1024
_MESSAGE_MAX = 1000
_CACHED_MAX = 1000
_MISS_KEPT_S = 5
_RETRY_PAUSE_S = 0.25


class RegistryFailed(Exception):
    """The message is one line that names the cause. It holds no password."""


class _Unavailable(RegistryFailed):
    """Another instance may answer, or this one later."""


class _Instance(NamedTuple):
    shown: str
    is_https: bool
    host: str
    port: int
    path: str
    user_info: str | None


@dataclass(frozen=True, repr=False)
class RegistrySettings:
    """It names no file, so it can be sent to another machine. Raises `RegistryFailed`."""

    url: str  # Or several, between commas, which are instances of one registry.
    user_info: str | None = field(default=None, kw_only=True)  # USER:PASSWORD
    ca_pem: str | None = field(default=None, kw_only=True)  # In place of the system's authorities.
    timeout_s: float = field(default=10, kw_only=True)

    def __post_init__(self) -> None:
        _instances(self.url)
        if self.user_info is not None and ":" not in self.user_info:
            raise RegistryFailed("the registry's login must be USER:PASSWORD")
        if self.ca_pem is not None:
            _tls(self.ca_pem)

    def __repr__(self) -> str:
        return ",".join(each.shown for each in _instances(self.url))


class RegistryClient:
    """A `SchemaSource` that several threads may use. Each method may raise `RegistryFailed`.

    It waits out a restart for `retry_s`. A registry that has never answered is taken for a wrong
    address and fails at once, unless it `is_known` to be there.
    """

    def __init__(
        self, settings: RegistrySettings, *, retry_s: float = 0, is_known: bool = False
    ) -> None:
        self.settings = settings
        self._instances = _instances(settings.url)
        has_https = any(each.is_https for each in self._instances)
        self._tls = _tls(settings.ca_pem) if has_https else None
        self._retry_s = retry_s
        self._is_known = is_known
        self._preferred = 0
        self._parser = Parser()
        # By id or guid: what was found, and until when that holds.
        self._cache: dict[int | str, tuple[Registered | str | None, float]] = {}
        self._caching = threading.Lock()

    def by_id(self, schema_id: int) -> Registered | None:
        """Raises `InvalidSchema` for one that Ottla cannot read."""
        return self._by_name(schema_id)

    def by_guid(self, guid: str) -> Registered | None:
        """Not every registry tells its id, which is then 0."""
        return self._by_name(guid)

    def by_subject(self, subject: str, version: int | None = None) -> Registered | None:
        found = self._ask(_version_path(subject, version))
        return None if found is None else self._parsed(found, self._field(found, "id", int))

    def register(
        self, subject: str, schema_type: str, text: str, references: Iterable[Reference] = ()
    ) -> Registered:
        """A schema that the subject already has keeps its id."""
        listed = [each._asdict() for each in references]
        body = {"schema": text, "schemaType": schema_type, "references": listed}
        answer = self._ask(f"/subjects/{_quoted(subject)}/versions", body)
        return self._parsed(body, self._field(answer, "id", int))

    def _by_name(self, name: int | str) -> Registered | None:
        found, until = self._cache.get(name, (None, float("-inf")))
        if time.monotonic() > until:
            kind = "ids" if isinstance(name, int) else "guids"
            answer = self._ask(f"/schemas/{kind}/{_quoted(str(name))}")
            try:
                if answer is None:
                    found = None
                else:
                    schema_id = name if isinstance(name, int) else self._field(answer, "id", int, 0)
                    found = self._parsed(answer, schema_id)
            except InvalidSchema as error:
                found = str(error)
            # A schema never changes, but one that is missing may be on its way.
            kept_s = float("inf") if isinstance(found, Registered) else _MISS_KEPT_S
            with self._caching:
                remember(self._cache, name, (found, time.monotonic() + kept_s), most=_CACHED_MAX)
        if isinstance(found, str):
            raise InvalidSchema(found)
        return found

    def _parsed(self, answer: Any, schema_id: int) -> Registered:
        if not 0 <= schema_id < 2**31:
            raise self._strange("id")
        content = self._content(answer)
        try:
            return Registered(schema_id, self._parser.parse(content, self._content_of))
        except RegistryError as error:
            raise RegistryFailed(error.message) from None
        except ImportError as error:
            advice = "install Ottla's web extra: pip install -e '.[web]' in its checkout"
            raise RegistryFailed(f"{content.type} needs {error.name}; {advice}") from None

    def _content_of(self, subject: str, version: int) -> Content | None:
        answer = self._ask(_version_path(subject, version) + "?deleted=true")
        return None if answer is None else self._content(answer)

    def _content(self, answer: Any) -> Content:
        kinds = ("name", str), ("subject", str), ("version", int)
        references = tuple(
            Reference(*(self._field(each, *kind) for kind in kinds))
            for each in self._field(answer, "references", list, [])
        )
        text = self._field(answer, "schema", str)
        return Content(text, self._field(answer, "schemaType", str, AVRO), references)

    def _field(self, answer: Any, name: str, kind: type, default: Any = None) -> Any:
        found = answer.get(name) if isinstance(answer, dict) else None
        if type(found := default if found is None else found) is not kind:
            raise self._strange(name)
        return found

    def _strange(self, name: str) -> RegistryFailed:
        return RegistryFailed(f"the answer of the registry at {self.settings} has no valid {name}")

    def _ask(self, path: str, body: object = None) -> Any:
        """None means that the registry lacks it."""
        deadline = time.monotonic() + self._retry_s * self._is_known
        while True:
            reasons: list[str] = []
            first, count = self._preferred, len(self._instances)
            for at in (each % count for each in range(first, first + count)):
                try:
                    answer = self._ask_one(self._instances[at], path, body)
                except _Unavailable as error:
                    reasons.append(str(error))
                else:
                    self._preferred, self._is_known = at, True
                    return answer
            if time.monotonic() >= deadline:
                raise RegistryFailed("; ".join(reasons))
            time.sleep(_RETRY_PAUSE_S)

    def _ask_one(self, instance: _Instance, path: str, body: object) -> Any:
        who = f"the registry at {instance.shown}"
        user_info = instance.user_info or self.settings.user_info
        try:
            status, data = self._exchange(instance, user_info, path, body)
        except ssl.SSLCertVerificationError as error:
            raise _Unavailable(f"{who} is not trusted: {error.verify_message}") from None
        except ssl.SSLError as error:
            raise _Unavailable(f"TLS with {who} failed ({error.reason}); is it http://?") from None
        except TimeoutError:
            raise _Unavailable(f"{who} gave no answer in {self.settings.timeout_s:g} s") from None
        except HTTPException:
            raise _Unavailable(f"{who} gave no whole answer in HTTP") from None
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise _Unavailable(f"cannot connect to {who}: {reason}") from None
        try:
            answer = json.loads(data)
        except (ValueError, RecursionError):
            answer = None
        fields = answer if isinstance(answer, dict) else {}
        code = fields.get("error_code")
        if status == 200 and fields:
            return fields
        # A plain 404 is a wrong URL, which must not make every record seem to lack its schema.
        is_lacking = code in range(40401, 40500) or (code == 404 and "/schemas/guids/" in path)
        if status == 404 and is_lacking and body is None:
            return None
        if status == 401:
            advice = "refused the login" if user_info else "needs a login: set basic.auth.user.info"
            raise RegistryFailed(f"{who} {advice}")
        if status // 100 == 3:
            raise RegistryFailed(f"{who} redirects, which is not followed; give the final URL")
        failure = _Unavailable if status >= 500 or status in (408, 429) else RegistryFailed
        if code is None or code == 404:
            raise failure(f"{instance.shown} answers HTTP {status}, and not as a schema registry")
        said = " ".join(_without_login(str(fields.get("message")), user_info).split())
        raise failure(f"{who} answers HTTP {status}: {said[:_MESSAGE_MAX]}")

    def _exchange(
        self, instance: _Instance, user_info: str | None, path: str, body: object
    ) -> tuple[int, bytes]:
        timeout_s = self.settings.timeout_s
        headers = {"Accept": f"{_MEDIA_TYPE}, application/json", "Content-Type": _MEDIA_TYPE}
        if user_info:
            headers["Authorization"] = f"Basic {_token(user_info)}"
        address = instance.host, instance.port
        connection = (
            HTTPSConnection(*address, timeout=timeout_s, context=self._tls)
            if instance.is_https
            else HTTPConnection(*address, timeout=timeout_s)
        )
        deadline = time.monotonic() + timeout_s
        with closing(connection):
            method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
            connection.request(method, instance.path + path, data, headers)
            with connection.getresponse() as response:
                return response.status, _read(response, instance, deadline)


def _read(response: HTTPResponse, instance: _Instance, deadline: float) -> bytes:
    data = bytearray()
    while piece := response.read1(64 * 1024):
        data += piece
        if len(data) > _ANSWER_BYTES_MAX:
            raise RegistryFailed(
                f"{instance.shown} answers with over {_ANSWER_BYTES_MAX >> 20} MiB"
            )
        if time.monotonic() > deadline:
            raise TimeoutError
    if response.length:
        raise HTTPException
    return bytes(data)


def _instances(urls: str) -> list[_Instance]:
    """No message repeats a URL that does not parse, since its password cannot be told apart."""
    wrong = RegistryFailed(
        "a registry's URL is http://HOST:PORT or https://HOST:PORT"
        + "; a USER:PASSWORD@ in it must be percent-encoded" * ("@" in urls)
    )
    instances: list[_Instance] = []
    for url in urls.replace(",", " ").split() or [""]:
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            raise wrong from None
        is_plain = re.fullmatch(r"[\w./%~:+=-]*", parts.path, re.ASCII) and url.isprintable()
        if parts.scheme not in ("http", "https") or not parts.hostname or not is_plain:
            raise wrong
        if parts.query or parts.fragment:
            raise wrong
        user_info, _, place = parts.netloc.rpartition("@")
        is_https, path = parts.scheme == "https", parts.path.rstrip("/")
        port = (443 if is_https else 80) if port is None else port
        shown = f"{parts.scheme}://{place}{path}"
        instances.append(_Instance(shown, is_https, parts.hostname, port, path, unquote(user_info)))
    return instances


def _tls(ca_pem: str | None) -> ssl.SSLContext:
    try:
        if ca_pem != "":
            return ssl.create_default_context(cadata=ca_pem)
    except (ssl.SSLError, TypeError, ValueError):
        pass
    raise RegistryFailed("the registry's CA is not a certificate in PEM")


def _token(user_info: str) -> str:
    return base64.b64encode(user_info.encode(errors="surrogateescape")).decode()


def _without_login(text: str, user_info: str | None) -> str:
    """A gateway may quote the request."""
    for secret in (_token(user_info), user_info) if user_info else ():
        text = text.replace(secret, "…")
    return text


def _version_path(subject: str, version: int | None) -> str:
    return f"/subjects/{_quoted(subject)}/versions/{'latest' if version is None else version}"


def _quoted(name: str) -> str:
    return quote(name, safe="", errors="replace")
