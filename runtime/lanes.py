"""The same slow work for many things, a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

T = TypeVar("T")

# Enough to keep a disk's threads busy, and few enough that other work does not queue for long.
LANES = 16


async def for_each(items: Collection[T], work: Callable[[T], Awaitable[object]]) -> None:
    """After a failure no more is begun. The first is raised once what was begun has ended."""
    queue = iter(items)
    failures: list[Exception] = []

    async def lane() -> None:
        try:
            for item in queue:
                if failures:
                    return
                await work(item)
        except Exception as error:
            failures.append(error)

    await asyncio.gather(*(lane() for _ in range(min(len(items), LANES))))
    if failures:
        raise failures[0]
