"""The other nodes of the quorum: where they are, and whether they are of our cluster."""

import logging
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from ...client.connection import Disconnected
from ...client.link import Link
from ...client.security import Security
from ...protocol.errors import ApiError, Error, error_name
from ...protocol.ids import Uuid
from ...protocol.schema import Message, Request
from ...runtime.environment import Runtime
from ...runtime.faults import Fatal
from ...runtime.network import Address
from ...runtime.recent import remember
from .voters import ReplicaKey, Voter, VoterSet

logger = logging.getLogger(__name__)

M = TypeVar("M", bound=Message)

_TROUBLES_MAX = 100


class QuorumConfig(NamedTuple):
    node_id: int
    cluster_id: str
    directory_id: Uuid
    voters: Mapping[int, Address]  # Those of the settings, if any. The log may overrule them.
    own_endpoints: Mapping[str, Address]  # Where others reach a controller. A broker has none.
    own_address: Address | None  # Where a controller reaches itself.
    has_fixed_port: bool
    bootstrap_servers: tuple[Address, ...]
    listener_name: str
    security: Security
    election_timeout_ms: int
    fetch_timeout_ms: int
    request_timeout_ms: int
    retry_backoff_ms: int
    fetch_bytes_max: int
    snapshot_bytes_max: int

    @property
    def key(self) -> ReplicaKey:
        return ReplicaKey(self.node_id, self.directory_id)

    @property
    def founds_alone(self) -> bool:
        """Whether this node, on an empty directory, would be a quorum by itself."""
        return list(self.voters) == [self.node_id]

    @property
    def own(self) -> Voter:
        """This controller, as the log should describe it."""
        return Voter(self.key, self.own_endpoints)


class Peers:
    """A node's address may be in the log, in the settings, and in what others say of a leader.

    Any of them can be out of date, so each is tried until it fails. That is safe since a request
    that reaches the wrong node is refused.
    """

    def __init__(self, runtime: Runtime, config: QuorumConfig, voters: VoterSet) -> None:
        self.voters = voters
        self.troubles: dict[Address, str] = {}  # Why each last failed. The oldest failure first.
        self._runtime = runtime
        self._config = config
        self._strangers: set[Address] = set()
        self._leader: dict[int, Address] = {}  # The last that we were told of.

    def link(self) -> Link:
        return Link(self._runtime, f"raft-client-{self._config.node_id}", self._config.security)

    def address_of(self, node_id: int) -> Address | None:
        config, voter = self._config, self.voters.get(node_id)
        if node_id == config.node_id:
            return config.own_address
        recorded = voter and voter.address(config.listener_name)
        known = [self._leader.get(node_id), recorded, config.voters.get(node_id)]
        for address in known:
            if address is not None and address not in self.troubles:
                return address
        return next((address for address in self.troubles if address in known), None)

    def advertised(self, node_id: int) -> Address | None:
        """Where to tell others that a node is."""
        config = self._config
        if not self.voters.is_dynamic and node_id in config.voters:
            return config.voters[node_id]
        if node_id == config.node_id:
            return config.own_endpoints.get(config.listener_name)
        return self.address_of(node_id)

    @property
    def voter_addresses(self) -> list[Address]:
        """Or the bootstrap servers, while we know no voters."""
        found = filter(None, map(self.advertised, self.voters))
        return list(found) or list(self._config.bootstrap_servers)

    def informants(self) -> list[int | Address]:
        """Whom to ask who leads. All the voters that we know of may have been replaced."""
        config = self._config
        nodes = dict.fromkeys([*self.voters, *self._leader, *config.voters, config.node_id])
        covered = {config.own_address, *map(self.advertised, nodes)}
        del nodes[config.node_id]
        return [*nodes, *(each for each in config.bootstrap_servers if each not in covered)]

    def learn(self, leader: int, address: Address, *, despite_settings: bool = False) -> None:
        if despite_settings or self.voters.is_dynamic or leader not in self.voters:
            self._leader = {leader: address}

    def doubt(self, address: Address, reason: str) -> None:
        """Try any other address of that node first."""
        remember(self.troubles, address, reason, most=_TROUBLES_MAX)

    async def ask(self, link: Link, node_id: int, request: Request[M]) -> M:
        if (address := self.address_of(node_id)) is None:
            raise Disconnected(f"the address of node {node_id} is not known")
        return await self.call(link, address, request)

    async def call(self, link: Link, address: Address, request: Request[M]) -> M:
        """Ask once. A refusal of the whole request raises `Disconnected`, as no answer does."""
        try:
            response = await self._call(link, address, request)
        except Disconnected as error:
            self.doubt(address, str(error))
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
        quorum = self.voter_addresses  # Another cluster may have taken over a former voter's.
        if 2 * len(self._strangers.intersection(quorum)) > len(quorum):
            raise Fatal(
                f"this node's cluster id is {config.cluster_id}, and the quorum's is another. "
                "Give it the right id and an empty data directory."
            )
