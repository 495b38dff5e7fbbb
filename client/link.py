"""How one node keeps talking to another."""

import logging
from typing import TypeVar

from ..protocol.schema import Message, Request
from ..runtime.environment import Runtime
from ..runtime.network import Address
from ..runtime.waiting import Lock
from .connection import Connection, Disconnected, LoginFailed
from .security import Security

logger = logging.getLogger(__name__)

M = TypeVar("M", bound=Message)

# Bounded by itself, since nothing can interrupt an attempt to connect.
_CONNECT_TIMEOUT_MS = 2000
_QUIET_MS = 30_000


class Link:
    """One connection, made again whenever it is lost or the address changes."""

    def __init__(self, runtime: Runtime, client_id: str, security: Security) -> None:
        self._runtime = runtime
        self._client_id = client_id
        self._security = security
        self._quiet_until_ms = runtime.clock.monotonic_ms()
        self._connection: Connection | None = None
        self._connecting = Lock()
        self._closes = 0

    async def call(self, address: Address, request: Request[M], timeout_ms: int) -> M:
        """Ask once. Raises `Disconnected`."""
        closes, connection = self._closes, self._connection
        if connection is None or not connection.is_open or connection.address != address:
            connection = await self._connect(address, closes, min(timeout_ms, _CONNECT_TIMEOUT_MS))
        return await connection.call(request, timeout_ms=timeout_ms)

    def close(self) -> None:
        """Hang up, which fails every call in progress. The next call connects again."""
        self._closes += 1
        if self._connection is not None:
            self._connection.abort()

    async def _connect(self, address: Address, closes: int, timeout_ms: int) -> Connection:
        async with self._connecting:
            connection = self._connection
            if closes == self._closes and not (
                connection and connection.is_open and connection.address == address
            ):
                if connection is not None:
                    connection.abort()
                connection = self._connection = await self._open(address, timeout_ms)
                if closes != self._closes:
                    connection.abort()
            if connection is None or closes != self._closes:
                raise Disconnected(f"the call to {address} was given up")
            return connection

    async def _open(self, address: Address, timeout_ms: int) -> Connection:
        clock = self._runtime.clock
        try:
            return await Connection.open(
                address,
                self._runtime.network,
                clock,
                client_id=self._client_id,
                timeout_ms=timeout_ms,
                security=self._security,
            )
        except LoginFailed as error:
            # Our callers retry in silence, and only an operator can mend this.
            if clock.monotonic_ms() >= self._quiet_until_ms:
                self._quiet_until_ms = clock.monotonic_ms() + _QUIET_MS
                logger.warning("%s cannot connect: %s", self._client_id, error)
            raise
