"""Dicts that keep only their latest entries, so that no peer can make one grow without end."""

from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")


def remember(entries: dict[_K, _V], key: _K, value: _V, *, most: int) -> _V:
    """Make this the newest entry, forget the oldest if there are too many, and return `value`."""
    entries.pop(key, None)  # A dict keeps the order in which its keys came.
    entries[key] = value
    if len(entries) > most:
        del entries[next(iter(entries))]
    return value
