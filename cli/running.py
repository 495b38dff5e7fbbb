"""Runs a client command: its event loop, its cluster, signals, and how failures are told."""

import asyncio
import io
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from typing import NoReturn, TypeVar

import typer
import uvloop

from ..client.cluster import RETRY_MS, Cluster
from ..client.connection import Disconnected
from ..client.errors import Unreachable
from ..protocol.errors import ApiError, Malformed
from ..runtime.clock import Clock
from ..runtime.network import SystemNetwork
from ..runtime.tasks import Tasks
from .errors import CommandFailed
from .identity import identity_of
from .output import note, printable
from .target import Target

T = TypeVar("T")

_EXPECTED = (CommandFailed, ApiError, Disconnected, Unreachable, Malformed)


def run_client(
    target: Target,
    command: Callable[[Cluster], Awaitable[None]],
    *,
    retry_ms: int = RETRY_MS,
    progress: Callable[[], str] = lambda: "",
) -> None:
    """Run `command`. If it ends early, one line gives the cause and what `progress` says.

    Ctrl-C or SIGTERM cancels it, and it may still tidy up. A second signal ends the process.
    """
    security, client_id = identity_of(target)
    if sys.stdout is None:
        raise CommandFailed("stdout is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signals: list[int] = []
    faults: list[BaseException] = []
    say_once = cache(note)

    async def supervised() -> None:
        cluster = Cluster(
            *(target.servers, SystemNetwork(), Clock(), Tasks(on_fault)),
            client_id=client_id,
            retry_ms=retry_ms,
            security=security,
        )
        cluster.on_delay = lambda error: say_once(printable(f"Retrying: {error}"))
        try:
            await command(cluster)
        finally:
            await cluster.close()

    def on_fault(error: BaseException) -> None:
        faults.append(error)
        task.cancel()

    def on_signal(number: int) -> None:
        if signals:
            os._exit(128 + number)
        signals.append(number)
        task.cancel()

    def fail(cause: str, status: int = 1) -> NoReturn:
        line = printable("; ".join(filter(None, [cause, progress()])))
        if status == 1:
            raise CommandFailed(line)
        note(f"ottla: {line}")
        raise typer.Exit(status)

    loop = uvloop.new_event_loop()
    task = loop.create_task(supervised())
    for number in signal.SIGINT, signal.SIGTERM:
        loop.add_signal_handler(number, on_signal, number)
    try:
        loop.run_until_complete(task)
        sys.stdout.flush()
    except asyncio.CancelledError:
        if faults:
            raise faults[0] from None
        fail("interrupted", 128 + signals[0])
    except _EXPECTED as error:
        fail(str(error))
    except OSError as error:  # Sockets and input have their own exceptions, so this is stdout.
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        closed = isinstance(error, BrokenPipeError)
        fail(f"cannot write to stdout: {error.strerror}", 128 + signal.SIGPIPE if closed else 1)


def in_thread(work: Callable[[], T]) -> "asyncio.Future[T]":
    """Run a read or write that may block for ever. An executor would wait for it at exit."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[T] = loop.create_future()

    def finish(settle: Callable[..., None], outcome: object) -> None:
        if not future.done():
            settle(outcome)

    def run() -> None:
        try:
            settle, outcome = future.set_result, work()
        except Exception as error:
            settle, outcome = future.set_exception, error
        with suppress(RuntimeError):  # The loop is closed.
            loop.call_soon_threadsafe(finish, settle, outcome)

    threading.Thread(target=run, daemon=True).start()
    return future


async def with_grace(
    work: Awaitable[None], grace_s: float, on_cancel: Callable[[], object] = lambda: None
) -> None:
    """If cancelled, give `work` a moment to end, so that what it has done can be counted."""
    future = asyncio.ensure_future(work)
    try:
        await asyncio.shield(future)
    except asyncio.CancelledError:
        on_cancel()
        await asyncio.wait([future], timeout=grace_s)
        future.cancel()
        await asyncio.gather(future, return_exceptions=True)  # The interruption is what we report.
        raise
