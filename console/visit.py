"""One request for a page: who asks, what they typed, and the ways to answer."""

import asyncio
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from ..client.cluster import Cluster
from ..client.errors import UnknownTopic, is_retriable
from ..client.inputs import INT32_MAX
from ..client.mistakes import Mistake
from ..protocol.errors import ApiError, Error
from ..registry.errors import RegistryError, Unavailable
from ..registry.service import Registry
from ..runtime.recent import remember
from .rendering import render
from .visitors import Visitor, Visitors

SCANS_AT_ONCE = 4
TAILS_AT_ONCE = 2

_SMALL_FORM_BYTES = 16 * 1024
_FIELDS_MAX = 100
_NOTICES_MAX = 256
_STATUSES: dict[int, int] = {
    Error.TOPIC_AUTHORIZATION_FAILED: 403,
    Error.GROUP_AUTHORIZATION_FAILED: 403,
    Error.CLUSTER_AUTHORIZATION_FAILED: 403,
    Error.GROUP_ID_NOT_FOUND: 404,
}

REFUSALS = Mistake, ApiError, RegistryError  # A form comes back with one, and with what was typed.


class NotFound(Mistake):
    pass


class Notice(NamedTuple):
    text: str
    link: str | None = None


@dataclass
class Site:
    """What all visits share."""

    visitors: Visitors
    registry: Registry
    # A link carries only the key of one, so that no link can put words into our mouth.
    notices: dict[str, Notice] = field(default_factory=dict)
    scanning: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(SCANS_AT_ONCE))
    tailing: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(TAILS_AT_ONCE))


class Fields(dict[str, str]):
    """Of a query or a form. One that is missing is empty."""

    def __missing__(self, _: str) -> str:
        return ""

    @classmethod
    def parse(cls, data: bytes) -> "Fields":
        try:
            pairs = parse_qsl(data.decode(), True, errors="strict", max_num_fields=_FIELDS_MAX)
        except ValueError:
            raise Mistake(
                f"a form or query must be UTF-8, in at most {_FIELDS_MAX} fields"
            ) from None
        return cls(pairs)

    def number(self, name: str, label: str, least: int = 0, most: int = INT32_MAX) -> int | None:
        if not (text := self[name].strip()):
            return None
        if not re.fullmatch(r"[0-9]{1,19}", text) or not least <= int(text) <= most:
            raise Mistake(f"{label} must be a whole number from {least} to {most:,}")
        return int(text)

    def text(self, name: str) -> str:
        """A browser sends each line end of a text area as two characters."""
        return self[name].replace("\r\n", "\n")

    def lines(self, name: str) -> list[str]:
        return [line for line in self.text(name).split("\n") if line.strip()]


class Visit:
    def __init__(self, site: Site, request: Request) -> None:
        self.site = site
        self.request = request
        self.is_post = request.method == "POST"
        self.query, self.form = Fields(), Fields()
        # Browsers keep cookies by host alone, and two consoles may share one.
        self.cookie = f"ottla-session-{request.scope['server'][1]}"
        self.token = request.cookies.get(self.cookie, "")
        self.known = site.visitors.of_session(self.token, request)

    async def read(self) -> None:
        self.query = Fields.parse(self.request.scope["query_string"])
        if self.is_post:
            body = await self.request.body()
            if len(body) <= _SMALL_FORM_BYTES:
                self.form = Fields.parse(body)
            elif self.known:  # A login is small, and nothing else is for strangers.
                self.form = await asyncio.to_thread(Fields.parse, body)

    @property
    def visitor(self) -> Visitor:
        assert self.known, "only the pages that need a login ask"
        return self.known

    @property
    def cluster(self) -> Cluster:
        return self.visitor.cluster

    @property
    def page_number(self) -> int:
        return self.query.number("page", "the page", 1) or 1

    def matching(self, name: str) -> bool:
        return self.query["q"].strip().casefold() in name.casefold()

    def here(self, **changes: object) -> str:
        """This page's own address, with some of its query changed, or taken out by None."""
        query = {k: v for k, v in (self.query | {"done": None} | changes).items() if v is not None}
        path = self.request.scope["raw_path"].decode()
        return f"{path}?{urlencode(query)}" if query else path

    def page(
        self, template: str, error: Exception | None = None, status: int = 0, /, **context: Any
    ) -> Response:
        """Without a `status`, it has the error's."""
        status = status or (status_of(error) if error else 200)
        shared = {
            "status": status,
            "visit": self,
            "query": self.query,
            "form": self.form,
            "access": self.site.visitors.access,
            "notice": self.site.notices.pop(self.query["done"], None),
            "error": error and str(error),
        }
        return HTMLResponse(render(template, shared | context), status)

    def ask_first(
        self,
        title: str,
        consequence: str,
        *,
        verb: str,
        back: str,
        section: str,
        typed: str | None = None,
        keep: Mapping[str, str] | None = None,
    ) -> Response | None:
        """Return the question, or None once it is answered. `typed` is a name to type out."""
        answer = self.form.get("confirm")
        if answer is not None and answer.strip() == (typed or "yes"):
            return None
        error = None if answer is None else Mistake(f"type {typed or 'yes'} to confirm")
        words = {"title": title, "consequence": consequence, "verb": verb, "typed": typed}
        return self.page(
            "confirm.html", error, back=back, section=section, keep=keep or {}, **words
        )

    def done(self, target: str, text: str, link: str | None = None) -> Response:
        key = secrets.token_urlsafe(9)
        remember(self.site.notices, key, Notice(text, link), most=_NOTICES_MAX)
        return RedirectResponse(f"{target}{'&' if '?' in target else '?'}done={key}", 303)


def status_of(error: Exception) -> int:
    if isinstance(error, Unavailable):
        return 503
    if isinstance(error, RegistryError):
        # Neither of these is the visitor's doing.
        return 502 if error.status in (401, 500) else error.status
    if isinstance(error, NotFound | UnknownTopic):
        return 404
    if isinstance(error, ApiError):
        return _STATUSES.get(error.code, 503 if is_retriable(error) else 400)
    return 400 if isinstance(error, Mistake) else 503
