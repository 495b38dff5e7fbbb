"""A client's open connections."""

from collections import defaultdict
from enum import Enum, auto

from ..runtime.clock import Clock
from ..runtime.network import Address, Network
from ..runtime.waiting import Lock
from .connection import Connection
from .security import PLAINTEXT, Security

_CONNECT_TIMEOUT_MS = 5_000


class Lane(Enum):
    """A broker answers a connection's requests in order, so those that wait get their own."""

    PROMPT = auto()
    FETCH = auto()
    REBALANCE = auto()


class Pool:
    def __init__(
        self, network: Network, clock: Clock, client_id: str, security: Security = PLAINTEXT
    ) -> None:
        self.reached: set[Address] = set()  # Every address that has ever answered.
        self._network = network
        self._clock = clock
        self._client_id = client_id
        self._security = security
        self._connections: dict[tuple[Address, Lane], Connection] = {}
        self._opening: defaultdict[tuple[Address, Lane], Lock] = defaultdict(Lock)

    def is_open(self, address: Address) -> bool:
        connection = self._connections.get((address, Lane.PROMPT))
        return connection is not None and connection.is_open

    async def connection(self, address: Address, lane: Lane = Lane.PROMPT) -> Connection:
        async with self._opening[address, lane]:
            connection = self._connections.get((address, lane))
            if connection is None or not connection.is_open:
                connection = self._connections[address, lane] = await Connection.open(
                    address,
                    self._network,
                    self._clock,
                    client_id=self._client_id,
                    timeout_ms=_CONNECT_TIMEOUT_MS,
                    security=self._security,
                )
                self.reached.add(address)
            await connection.stay_logged_in()
            return connection

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()
