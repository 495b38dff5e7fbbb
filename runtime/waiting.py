"""What code waits on. Nothing outside the runtime imports asyncio itself."""

import asyncio
from asyncio import Future, Lock
from asyncio import to_thread as in_thread
from typing import Any

__all__ = ["Future", "Lock", "Signal", "in_thread", "let_others_run", "new_future", "settle"]


def new_future() -> Future[Any]:
    return asyncio.get_running_loop().create_future()


def settle(future: Future[Any], result: Any = None) -> None:
    """Give a future its result, unless it has one or its waiter has gone."""
    if not future.done():
        future.set_result(result)


async def let_others_run() -> None:
    """End this slice of a long job."""
    await asyncio.sleep(0)


class Signal:
    """Says that something changed. Waiters resume on a later loop turn, so nothing re-enters.

    Wait with `Clock.wait` or `Clock.until`.
    """

    __slots__ = ("waiters",)

    def __init__(self) -> None:
        self.waiters: dict[Future[bool], None] = {}

    def notify(self) -> None:
        for waiter in self.waiters:
            settle(waiter, True)
        self.waiters.clear()
