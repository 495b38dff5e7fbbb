"""Threads that wait for a device. An executor's futures and locks cost more CPU than an fsync."""

import asyncio
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from .faults import Fatal

T = TypeVar("T")

Job = Callable[[], None]


class Threads:
    """They start when they are needed, and end when this is dropped."""

    def __init__(self, count_max: int, name: str) -> None:
        self._count_max = count_max
        self._name = name
        self._count = self._unfinished = 0
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        weakref.finalize(self, self._jobs.put, None)

    def run(
        self, call: Callable[..., T], *arguments: object, then: Job | None = None
    ) -> "asyncio.Future[T]":
        """Cancelling does not stop a call that has begun. `then` runs on the loop regardless."""
        future: asyncio.Future[T] = _Outcome()
        if self._count < min(self._unfinished + 1, self._count_max):
            threading.Thread(target=_work, args=[self._jobs], name=self._name, daemon=True).start()
            self._count += 1
        self._unfinished += 1
        self._jobs.put(partial(self._call, future, partial(call, *arguments), then))
        return future

    def _call(
        self, future: "asyncio.Future[Any]", call: Callable[[], Any], then: Job | None
    ) -> None:
        outcome = None, None
        if then is not None or not future.cancelled():
            outcome = _outcome_of(call)
        with suppress(RuntimeError):  # The loop has closed.
            future.get_loop().call_soon_threadsafe(self._finish, future, *outcome, then)
        del future, outcome  # A failure's traceback leads back to this frame.

    def _finish(
        self,
        future: "asyncio.Future[Any]",
        result: Any,
        failure: Exception | None,
        then: Job | None,
    ) -> None:
        self._unfinished -= 1
        if then is not None:
            then()
        if future.cancelled():
            if isinstance(failure, Fatal):
                raise failure  # The kernel reports a failed fsync once. This stops the node.
        elif failure is None:
            future.set_result(result)
        else:
            future.set_exception(failure)


class _Outcome(asyncio.Future[Any]):
    def cancel(self, msg: Any = None) -> bool:
        # A task that is cancelled between our failure and its own next turn never sees it.
        if self.done() and not self.cancelled() and isinstance(self.exception(), Fatal):
            self.get_loop().call_soon(self.result)
        return super().cancel(msg)


def _outcome_of(call: Callable[[], T]) -> tuple[T | None, Exception | None]:
    try:
        return call(), None
    except Exception as error:
        return None, error


def _work(jobs: "SimpleQueue[Job | None]") -> None:
    while job := jobs.get():
        job()
        del job  # It must not keep its data while we wait for the next.
    jobs.put(None)
