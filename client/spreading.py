"""Waits for a change to reach every broker, so that the user's next command meets it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from ..protocol.errors import ApiError
from .cluster import Cluster
from .connection import Connection, Disconnected
from .errors import Unreachable

_PATIENCE_MS = 5000
_POLL_MS = 20


async def until_spread(cluster: Cluster, knows: Callable[[Connection], Awaitable[bool]]) -> None:
    """The change is committed, so nothing here is a failure.

    It may have taken away our own right to look, or another may have undone it since.
    """
    deadline_ms = cluster.clock.monotonic_ms() + _PATIENCE_MS
    for node_id in list(cluster.brokers):
        with suppress(ApiError, Disconnected, Unreachable):
            broker = await cluster.broker(node_id)
            while not await knows(broker) and cluster.clock.monotonic_ms() < deadline_ms:
                await cluster.clock.sleep(_POLL_MS)
