"""How a node asks the active controller: by request, even when both are in one process."""

from typing import TypeVar

from ..client.connection import Disconnected
from ..client.link import Link
from ..kraft.quorum.quorum import Quorum
from ..protocol.errors import ApiError, Error
from ..protocol.schema import Message, Request
from ..runtime.environment import Runtime

M = TypeVar("M", bound=Message)

_RETRY_MS = 50


class ControllerChannel:
    """One connection, which follows the quorum's leader."""

    def __init__(self, runtime: Runtime, quorum: Quorum, client_id: str, timeout_ms: int) -> None:
        self._clock = runtime.clock
        self._quorum = quorum
        self._timeout_ms = timeout_ms
        self._link = Link(runtime, client_id, quorum.config.security)
        quorum.on_new_leader.append(self._link.close)  # The old one may never answer.

    async def call(self, request: Request[M], timeout_ms: int | None = None) -> M:
        """Ask until there is an answer or the time is up, so a request may be carried out twice."""
        clock, quorum = self._clock, self._quorum
        deadline_ms = clock.monotonic_ms() + (timeout_ms or self._timeout_ms)
        while (left_ms := deadline_ms - clock.monotonic_ms()) > 0:
            if (address := quorum.leader_address) is None:
                await clock.wait((quorum.changed,), left_ms)
                continue
            try:
                response = await self._link.call(address, request, left_ms)
                if getattr(response, "error_code", Error.NONE) != Error.NOT_CONTROLLER:
                    return response
            except Disconnected:
                pass
            await clock.until(
                lambda a=address: quorum.leader_address != a, quorum.changed, _RETRY_MS
            )
        raise ApiError(Error.REQUEST_TIMED_OUT, "No controller answered in time.")

    def close(self) -> None:
        self._link.close()
