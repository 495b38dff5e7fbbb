"""Bounds the memory that requests hold, from their first byte until they are answered."""

from typing import Protocol

from .ledger import Ledger

# Above what a client with default settings sends, which must never queue behind a stalled giant.
ORDINARY_REQUEST_BYTES = 2 * 1024 * 1024
MARGIN_BYTES = 16 * 1024 * 1024  # A connection is paused only after a read.
# A waiting consumer holds less, and frees nothing for a while through no fault of its own.
_MODEST_BYTES = 256 * 1024


class Holder(Protocol):
    def update_reading(self) -> None: ...

    def evict(self) -> None: ...


class RequestMemory:
    """Over the limit, only one connection at a time may go on reading a large request.

    Stopping them all would deadlock, since none could then finish and free its bytes. Beyond the
    limit and that one request, pausing has not been enough, and connections are closed.
    """

    def __init__(self, bytes_max: int, request_bytes_max: int) -> None:
        self._bytes_max = bytes_max if bytes_max > 0 else float("inf")
        ceiling_bytes = self._bytes_max + request_bytes_max + MARGIN_BYTES
        self._ledger = Ledger[Holder](ceiling_bytes, lambda holder: holder.evict(), _MODEST_BYTES)
        self._favoured: Holder | None = None
        self._favoured_ms = 0  # For how long others have waited for it.
        self._waiting: dict[Holder, None] = {}

    def charge(self, holder: Holder, before: int, after: int) -> None:
        self._ledger.charge(holder, before, after)
        if after < before:
            self._pass_on(holder)

    def may_grow(self, holder: Holder, request_bytes: int) -> bool:
        if request_bytes <= ORDINARY_REQUEST_BYTES or self._ledger.held <= self._bytes_max:
            return True
        if self._favoured is None:
            self._favoured, self._favoured_ms = holder, 0
        if holder is not self._favoured:
            self._waiting[holder] = None
        return holder is self._favoured

    def sweep(self, elapsed_ms: int, turn_ms_max: int) -> None:
        """End a turn that has kept others waiting for too long, even if bytes still drip in."""
        if self._waiting and (favoured := self._favoured) is not None:
            self._favoured_ms += elapsed_ms
            if self._favoured_ms > turn_ms_max:
                favoured.evict()
                self._pass_on(favoured)

    def _pass_on(self, holder: Holder) -> None:
        self._waiting.pop(holder, None)
        if holder is self._favoured:
            self._favoured = None
        while self._waiting and (self._favoured is None or self._ledger.held <= self._bytes_max):
            first = next(iter(self._waiting))
            del self._waiting[first]
            first.update_reading()
