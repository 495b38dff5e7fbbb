"""The other nodes of the quorum: where they are, and whether they are of our cluster."""

import logging
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from ...client.connection import Disconnected
from ...client.link import Link
from ...client.security import Security
from ...protocol.errors import ApiError, Error, error_name
from ...protocol.schema import Message, Request
from ...runtime.environment import Runtime
from ...runtime.faults import Fatal
from ...runtime.network import Address

logger = logging.getLogger(__name__)

M = TypeVar("M", bound=Message)


class QuorumConfig(NamedTuple):
    node_id: int
    cluster_id: str
    voters: Mapping[int, Address]  # An observer may know none, and only `bootstrap_servers`.
    own_address: Address | None  # Where a voter reaches itself.
    bootstrap_servers: tuple[Address, ...]
    listener_name: str
    security: Security
    election_timeout_ms: int
    fetch_timeout_ms: int
    request_timeout_ms: int
    retry_backoff_ms: int
    fetch_bytes_max: int
    snapshot_bytes_max: int


class Peers:
    def __init__(self, runtime: Runtime, config: QuorumConfig) -> None:
        self.addresses = dict(config.voters)
        if config.own_address is not None:
            self.addresses[config.node_id] = config.own_address
        self.troubles: dict[Address, str] = {}  # Why the last request to each one failed.
        self._runtime = runtime
        self._config = config
        self._strangers: set[Address] = set()

    def link(self) -> Link:
        return Link(self._runtime, f"raft-client-{self._config.node_id}", self._config.security)

    def learn(self, endpoints: Iterable[tuple[int, Address]]) -> None:
        if not self._config.voters:
            self.addresses.update(endpoints)

    async def call(self, link: Link, address: Address, request: Request[M]) -> M:
        """Ask once. A refusal of the whole request raises `Disconnected`, as no answer does."""
        try:
            response = await self._call(link, address, request)
        except Disconnected as error:
            self.troubles[address] = str(error)
            raise
        self.troubles.pop(address, None)
        return response

    async def _call(self, link: Link, address: Address, request: Request[M]) -> M:
        try:
            response = await link.call(address, request, self._config.request_timeout_ms)
        except ApiError as error:
            raise Disconnected(f"{error}, so it is no controller's listener") from None
        code = getattr(response, "error_code", Error.NONE)
        if code == Error.INCONSISTENT_CLUSTER_ID:
            self._met_stranger(address)
        else:
            self._strangers.discard(address)
        if code:
            raise Disconnected(f"{address} answered {error_name(code)}")
        return response

    def _met_stranger(self, address: Address) -> None:
        config = self._config
        if address not in self._strangers:
            logger.warning("%s is not in this node's cluster, %s", address, config.cluster_id)
        self._strangers.add(address)
        if 2 * len(self._strangers) > len(config.voters or config.bootstrap_servers):
            raise Fatal(
                f"this node's cluster id is {config.cluster_id}, and the quorum's is another. "
                "Give it the right id and an empty data directory."
            )
