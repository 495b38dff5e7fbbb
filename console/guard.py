"""What every request passes first, whether it is for the console or the registry."""

import asyncio
import re
from collections.abc import Collection
from contextlib import AsyncExitStack
from ipaddress import ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..registry.routes import error_response

BODY_BYTES_MAX = 4 * 1024 * 1024
# A request outlives a client that hangs up, so the cap on connections bounds neither of these.
REQUESTS_MAX = 512
BODIES_BYTES_MAX = 8 * BODY_BYTES_MAX
CLEANUP = "ottla.cleanup"  # In a request's scope: a stack that unwinds once it is answered.

_BODY_WITHIN_S = 30
_BODY_STEP_BYTES = 64 * 1024  # The first is free, so large bodies cannot shut out small ones.
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::[0-9]{1,5})?")
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",  # With less, browsers hide the origin of our own forms.
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class _Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Room:
    """What the requests in hand share."""

    def __init__(self, size: int) -> None:
        self._left = size

    def take(self, size: int, cleanup: AsyncExitStack) -> None:
        if size > self._left:
            raise _Refused(503, "The server has too many requests in hand. Try again.")
        self._left -= size
        cleanup.callback(self._give_back, size)

    def _give_back(self, size: int) -> None:
        self._left += size


def is_page(path: str) -> bool:
    return path == "/ui" or path.startswith("/ui/")


class Guard:
    def __init__(self, app: ASGIApp, hosts: Collection[str]) -> None:
        self._app = app
        self._hosts = {"localhost", *hosts}
        self._requests, self._bodies = _Room(REQUESTS_MAX), _Room(BODIES_BYTES_MAX)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with AsyncExitStack() as scope[CLEANUP]:
            await self._serve(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        statuses: list[int] = []

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                statuses.append(message["status"])
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        headers = Headers(scope=scope)
        try:
            self._check_host(headers.get("host", "").lower())
            _check_origin(scope, headers)
            self._requests.take(1, scope[CLEANUP])
            body = await _read_body(headers, receive, self._bodies, scope[CLEANUP])
        except _Refused as refusal:
            await _answer(refusal, scope)(scope, receive, send_with_headers)
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        try:
            await self._app(scope, receive_again, send_with_headers)
        except asyncio.CancelledError:  # Uvicorn is stopping, and would log a traceback.
            if not statuses:
                stopping = _answer(_Refused(503, "The server is stopping."), scope)
                await stopping(scope, receive, send_with_headers)

    def _check_host(self, host: str) -> None:
        """Another site can point a name of its own at this server. It cannot do so with an IP."""
        if not (match := _HOST.fullmatch(host)):
            raise _Refused(400, "The Host header is missing, or is not HOST:PORT.")
        if (name := match[1] or match[2]) not in self._hosts and not _is_ip(name):
            raise _Refused(
                403,
                f"This server does not answer to the name {name}. To allow it, start it with "
                f"--allow-host {name}, or under ottla serve with --web-allow-host {name}",
            )


def _is_ip(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def _check_origin(scope: Scope, headers: Headers) -> None:
    host, origin = headers["host"].lower(), headers.get("origin")
    own = {f"https://{host}", f"{scope['scheme']}://{host}"}  # A proxy may have taken TLS off.
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    is_link = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
    if (origin is not None and origin.lower() not in own) or (is_foreign and not is_link):
        raise _Refused(403, "This request came from a page of another origin.")


async def _read_body(
    headers: Headers, receive: Receive, room: _Room, cleanup: AsyncExitStack
) -> bytes:
    too_large = _Refused(413, f"A request's body has at most {BODY_BYTES_MAX:,} bytes.")
    if int(headers.get("content-length", 0)) > BODY_BYTES_MAX:
        raise too_large
    body, granted = bytearray(), _BODY_STEP_BYTES
    try:
        async with asyncio.timeout(_BODY_WITHIN_S):
            while (message := await receive())["type"] == "http.request":
                body += message.get("body", b"")
                if len(body) > BODY_BYTES_MAX:
                    raise too_large
                while len(body) > granted:
                    room.take(_BODY_STEP_BYTES, cleanup)
                    granted += _BODY_STEP_BYTES
                if not message.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        pass
    raise _Refused(408, f"The request's body did not come within {_BODY_WITHIN_S} s.")


def _answer(refusal: _Refused, scope: Scope) -> Response:
    if is_page(scope["path"]):
        return PlainTextResponse(str(refusal), refusal.status)
    return error_response(refusal.status, refusal.status, str(refusal))
