"""Counts the memory that connections hold, and closes some of them when it is too much."""

from collections.abc import Callable
from typing import Generic, TypeVar

H = TypeVar("H")

# Closing a connection that holds less would gain little.
_SLIGHT_BYTES = 8 * 1024
# A request in hand outlives its connection, mostly by a few turns of the loop. This much of such
# memory counts as free already, so that others are not closed for it too.
_LEAVING_BYTES_MAX = 64 * 1024 * 1024


class Ledger(Generic[H]):
    """Over the ceiling, whoever has gone longest without freeing anything is evicted first.

    A client that keeps up is always among the latest, however many others have stalled. But those
    with up to `modest_bytes` are passed over, unless together they hold a quarter of the ceiling.
    """

    def __init__(
        self, ceiling_bytes: float, evict: Callable[[H], None], modest_bytes: int = 0
    ) -> None:
        self._modest_bytes = modest_bytes
        self.held = 0
        self._ceiling_bytes = ceiling_bytes
        self._evict = evict
        self._large: dict[H, int] = {}  # The next to be evicted comes first.
        self._modest = 0  # What those of them hold that are modest.
        self._evicted: dict[H, int] = {}
        self._leaving = 0
        self._evicting = False

    def charge(self, holder: H, before: int, after: int) -> None:
        """Note what it holds now. With no more than before, it has made progress."""
        self.held += after - before
        if holder in self._evicted:
            self._leaving += after - self._evicted.pop(holder)
            if after:
                self._evicted[holder] = after
            return
        if before > _SLIGHT_BYTES:
            self._modest -= self._if_modest(before)
            if after <= before:
                del self._large[holder]
        if after > _SLIGHT_BYTES:
            self._large[holder] = after
            self._modest += self._if_modest(after)
        if self.held > self._ceiling_bytes and not self._evicting:
            self._make_room()

    def _make_room(self) -> None:
        self._evicting = True
        while self._large:
            if self.held - min(self._leaving, _LEAVING_BYTES_MAX) <= self._ceiling_bytes:
                break
            holder, size = self._next_to_go()
            if size == self.held:  # Alone, it harms nobody.
                break
            self._modest -= self._if_modest(size)
            self._evicted[holder] = self._large.pop(holder)
            self._leaving += size
            self._evict(holder)
        self._evicting = False

    def _next_to_go(self) -> tuple[H, int]:
        oldest = next(iter(self._large.items()))
        if self._modest > self._ceiling_bytes / 4:
            return oldest
        return next((each for each in self._large.items() if each[1] > self._modest_bytes), oldest)

    def _if_modest(self, size: int) -> int:
        return size if size <= self._modest_bytes else 0
