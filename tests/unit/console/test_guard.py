"""What the requests in hand may hold, whether or not their clients still wait."""

import asyncio

import httpx
import pytest
from starlette.responses import Response

from ottla.console.guard import BODIES_BYTES_MAX, BODY_BYTES_MAX, REQUESTS_MAX, Guard

LARGE, SMALL = b"x" * BODY_BYTES_MAX, b"x" * 1000


@pytest.mark.parametrize(
    ("body", "most", "small_one_gets"),
    [(LARGE, BODIES_BYTES_MAX // BODY_BYTES_MAX, 200), (SMALL, REQUESTS_MAX, 503)],
    ids=["bytes", "requests"],
)
def test_it_refuses_more_until_they_are_answered(body, most, small_one_gets):
    async def story():
        done, entered = asyncio.Event(), asyncio.Semaphore(0)

        async def app(scope, receive, send):
            if scope["path"] == "/slow":
                entered.release()
                await done.wait()
            await Response()(scope, receive, send)

        transport = httpx.ASGITransport(Guard(app, []))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            slow = [asyncio.create_task(http.post("/slow", content=body)) for _ in range(most)]
            for _ in slow:
                await entered.acquire()
            assert (await http.post("/", content=body)).json()["error_code"] == 503
            assert (await http.post("/", content=SMALL)).status_code == small_one_gets
            done.set()
            assert {each.status_code for each in await asyncio.gather(*slow)} == {200}
            assert (await http.post("/", content=body)).status_code == 200

    asyncio.run(asyncio.wait_for(story(), 60))
