"""Requests from this broker to any broker, itself included."""

from collections.abc import Callable
from typing import TypeVar, cast

from ..client.connection import Disconnected
from ..client.link import Link
from ..client.security import Security
from ..kraft.metadata.image import BrokerRegistration, MetadataImage
from ..protocol.schema import Message, Request
from ..runtime.environment import Runtime
from ..runtime.waiting import Signal
from .handler import ANONYMOUS, Caller
from .router import Router

M = TypeVar("M", bound=Message)

TIMEOUT_MS = 5000
_CONNECTIONS_MAX = 32  # To one broker.


class Peers:
    """A connection serves one request at a time, so calls that overlap get one each."""

    def __init__(
        self,
        runtime: Runtime,
        image: MetadataImage,
        node_id: int,
        client_id: str,
        security: Callable[[BrokerRegistration], Security],
        own_router: Callable[[], Router | None],
    ) -> None:
        self._runtime = runtime
        self._image = image
        self._node_id = node_id
        self._client_id = client_id
        self._security = security
        self._own_router = own_router
        # By broker and listener, with the calls that each has in flight.
        self._links: dict[tuple[int, str], dict[Link, int]] = {}

    async def call(self, broker_id: int, request: Request[M]) -> M:
        """Ask once. Raises `Disconnected` or `ApiError`."""
        if broker_id == self._node_id:
            return await self._answer(request)
        if (broker := self._image.brokers.get(broker_id)) is None:
            raise Disconnected(f"broker {broker_id} is not registered")
        security = self._security(broker)
        links = self._links.setdefault((broker_id, security.listener), {})
        if all(links.values()) and len(links) < _CONNECTIONS_MAX:
            links[Link(self._runtime, self._client_id, security)] = 0
        link = min(links, key=links.__getitem__)
        links[link] += 1
        try:
            return await link.call(broker.address_on(security.listener), request, TIMEOUT_MS)
        finally:
            links[link] -= 1

    def close(self) -> None:
        for links in self._links.values():
            for link in links:
                link.close()

    async def _answer(self, request: Request[M]) -> M:
        """Not by socket: behind a published port we may be unable to reach our own address."""
        if (router := self._own_router()) is None:
            raise Disconnected("this broker is still starting")
        route = router.route(request.KEY, version := request.VERSIONS[-1])
        ourselves = Caller(
            principal=ANONYMOUS,
            host="",
            listener="",
            client_id=self._client_id,
            version=version,
            authorizer=None,
            hung_up=Signal(),
        )
        return cast(M, await route.function(request, ourselves, *route.services))
