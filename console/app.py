"""Puts the console's pages and the registry's routes together."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ..client.connection import Disconnected, WrongPassword
from ..client.errors import Unreachable
from ..client.mistakes import Mistake
from ..protocol.errors import Malformed
from ..registry.routes import error_response, registry_router
from ..registry.service import Registry
from .guard import is_page
from .pages import groups, login, messages, overview, produce, schemas, topics
from .rendering import url
from .visit import REFUSALS, NotFound, Site, Visit
from .visitors import Visitors

logger = logging.getLogger("ottla")

Page = Callable[[Visit], Awaitable[Response]]

_PAGE_WITHIN_S = 45
_GET, _POST, _BOTH = ["GET"], ["POST"], ["GET", "POST"]
_STATIC = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
_OPEN = login.log_in, login.log_out
_PAGES: list[tuple[str, list[str], Page]] = [
    ("", _GET, overview.overview),
    ("/login", _BOTH, login.log_in),
    ("/logout", _POST, login.log_out),
    ("/topics", _GET, topics.listing),
    ("/new-topic", _BOTH, topics.create),
    ("/topics/{topic}", _GET, messages.browse),
    ("/topics/{topic}/tail", _GET, messages.tail),
    ("/topics/{topic}/records/{partition}/{offset}", _GET, messages.one_record),
    ("/topics/{topic}/produce", _BOTH, produce.produce),
    ("/topics/{topic}/partitions", _GET, topics.partitions),
    ("/topics/{topic}/settings", _GET, topics.settings),
    ("/topics/{topic}/setting", _BOTH, topics.change_setting),
    ("/topics/{topic}/delete", _BOTH, topics.delete),
    ("/groups", _GET, groups.listing),
    ("/group", _GET, groups.one_group),
    ("/group/reset", _BOTH, groups.reset),
    ("/group/delete", _BOTH, groups.delete),
    ("/schemas", _GET, schemas.listing),
    ("/schemas/register", _BOTH, schemas.register),
    ("/schemas/level", _POST, schemas.set_level),
    ("/subject", _GET, schemas.one_subject),
    ("/subject/delete", _BOTH, schemas.delete),
]


def build_app(visitors: Visitors) -> ASGIApp:
    site = Site(visitors, Registry())
    pages, api = _console(site), _registry(site)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        chosen: ASGIApp = pages if is_page(scope["path"]) else api
        is_browser = "text/html" in Request(scope).headers.get("accept", "")
        if scope["path"] == "/ui/" or (scope["path"] == "/" and is_browser):
            chosen = RedirectResponse(url(), 303)
        await chosen(scope, receive, send)

    return app


def _registry(site: Site) -> FastAPI:
    async def refuse(_: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        return error_response(error.status_code, error.status_code, error.detail, error.headers)

    api = FastAPI(openapi_url=None, redirect_slashes=False)
    api.include_router(registry_router(site.registry, site.visitors.cluster_for))
    api.add_exception_handler(HTTPException, refuse)
    return api


def _console(site: Site) -> Starlette:
    async def no_page(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        visit, wrong_method = Visit(site, request), error.status_code == 405
        problem = (
            f"this page takes no {request.method}" if wrong_method else "there is no such page"
        )
        response = visit.page("error.html", NotFound(problem), error.status_code)
        response.headers.update(error.headers or {})
        return response

    routes = [Route(f"/ui{path}", _endpoint(site, page), methods=it) for path, it, page in _PAGES]
    routes += [Route(url("static", name), _static(name, kind)) for name, kind in _STATIC.items()]
    pages = Starlette(routes=routes, exception_handlers={HTTPException: no_page})
    pages.router.redirect_slashes = False
    return pages


def _static(name: str, media_type: str) -> Callable[[Request], Awaitable[Response]]:
    content = (Path(__file__).parent / "static" / name).read_bytes()

    async def endpoint(_: Request) -> Response:
        return Response(content, headers={"cache-control": "max-age=600"}, media_type=media_type)

    return endpoint


def _endpoint(site: Site, page: Page) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        visit = Visit(site, request)
        try:
            await visit.read()
            if visit.known is None and page not in _OPEN:
                return login.to_login(visit)
            async with asyncio.timeout(_PAGE_WITHIN_S):
                if visit.known and page not in _OPEN:
                    await site.visitors.check_again(visit.known)
                return await page(visit)
        except TimeoutError:
            late = Disconnected(f"no answer came within {_PAGE_WITHIN_S} s")
            return visit.page("error.html", late)
        except (*REFUSALS, Disconnected, Unreachable, Malformed) as error:
            is_wrong = any(isinstance(each, WrongPassword) for each in (error, error.__cause__))
            if is_wrong and visit.known and visit.known.user:  # It has changed since the login.
                await site.visitors.end_session(visit.token)
                return login.to_login(visit)
            return visit.page("error.html", error)
        except Exception:
            logger.exception("The page %s failed", request.scope["path"])
            bug = Mistake("this is a bug in Ottla, and its log has more")
            return visit.page("error.html", bug, 500)

    return endpoint
