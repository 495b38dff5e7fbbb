"""Keeps costly requests from taking a whole turn of the loop, however many connections send them.

Cost is counted in entries, as the codec counts them. Cheap requests never come here.
"""

from ..runtime.clock import Clock
from ..runtime.waiting import Lock

CHEAP_ENTRIES = 256
ENTRIES_PER_TURN = 20_000  # Some tens of milliseconds of work.
_RESTLESS_MS = 20
_REST_MS_MAX = 250


class Turns:
    def __init__(self, clock: Clock, entries_max: int) -> None:
        self._per_turn = min(ENTRIES_PER_TURN, entries_max)
        self.entries_free = self._per_turn  # A request with more must `wait`.
        # Kinds of request that must too: they may look cheap, but the last answer was not.
        self.crowded: set[str] = set()
        self._clock = clock
        self._queue = Lock()
        self._waiting = 0
        self._began_ms = 0
        self._renewing = False

    def spend(self, entries: int, *, on: str | None = None) -> None:
        """`on` is the kind of request, where it was the answer that had so many."""
        self._renew_soon()
        left = self.entries_free - entries
        self.entries_free = max(left, min(CHEAP_ENTRIES, self._per_turn))
        if left <= 0 and on is not None:
            self.crowded.add(on)

    def crowd(self, kind: str) -> None:
        self._renew_soon()
        self.crowded.add(kind)

    async def wait(self) -> None:
        """Return to one caller at a time, after a rest in proportion to what the last one took."""
        queued = self._waiting > 0
        self._waiting += 1
        try:
            async with self._queue:
                took_ms = self._clock.monotonic_ms() - self._began_ms if queued else 0
                rest_ms = min(took_ms // 4, _REST_MS_MAX) if took_ms > _RESTLESS_MS else 0
                await self._clock.sleep(rest_ms)
                self._began_ms = self._clock.monotonic_ms()
        finally:
            self._waiting -= 1

    def _renew_soon(self) -> None:
        if not self._renewing:
            self._renewing = True
            self._clock.call_later(0, self._renew)

    def _renew(self) -> None:
        self.crowded.clear()
        self.entries_free, self._renewing = self._per_turn, False
