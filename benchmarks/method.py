"""What makes the comparison fair: warming up, and taking turns."""

import sys
from collections.abc import Callable, Iterable
from typing import TypeVar

from ..tests.support.servers import Server
from .loads import Load

T = TypeVar("T")

_RISE_MIN = 1.05
# A JIT that shares two cores gains in steps, and can rest for several rounds between them.
_FLAT_ROUNDS = 8


def warm_up(name: str, server: Server, load: Load, seconds: float, rounds_max: int) -> bool:
    """Run the load until its rate stops rising. Returns False if the rounds ran out first."""
    rates: list[float] = []
    for _ in range(rounds_max):
        result = load.run(server, seconds, warming=True)
        rates.append(result.records / result.seconds)
        progress(f"  warming {name}: {rates[-1]:,.0f} records/s")
        earlier, latest = rates[:-_FLAT_ROUNDS], rates[-_FLAT_ROUNDS:]
        if earlier and max(latest) < max(earlier) * _RISE_MIN:
            return True
    return False


def take_turns(names: Iterable[str], rounds: int, run: Callable[[str], T]) -> dict[str, list[T]]:
    """Give each broker one turn a round. The order swaps, so that drift favours none of them."""
    results: dict[str, list[T]] = {name: [] for name in names}
    order = list(results)
    for number in range(1, rounds + 1):
        for name in order:
            progress(f"  round {number} of {rounds}: {name}")
            results[name].append(run(name))
        order.reverse()
    return results


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
