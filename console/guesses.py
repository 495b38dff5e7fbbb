"""A bound on wrong passwords.

They are counted by the address that they come from, so nobody can shut a user out from elsewhere.
The same one again is no new guess, so a program with an old password does not use up the tries of
one beside it that has the new.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import ceil
from typing import NamedTuple

from ..client.connection import WrongPassword
from ..client.mistakes import Mistake
from ..runtime.recent import remember

WINDOW_S = 60
FOR_A_USER_MAX = 10
FOR_ALL_USERS_MAX = 100

_ADDRESSES_MAX = 1000
_REGULARS_MAX = 10_000


class TooManyGuesses(Mistake):
    def __init__(self, wait_s: int) -> None:
        super().__init__(f"too many wrong passwords came from your address; wait {wait_s} s")
        self.headers = {"Retry-After": str(wait_s)}


class Login(NamedTuple):
    """The user and the password are digests, which are short and give nothing away."""

    address: str
    user: str
    password: str


class Guesses:
    def __init__(self, now_s: Callable[[], float]) -> None:
        self._now_s = now_s
        self._wrong: dict[str, dict[Login, float]] = {}  # By address. Each level is oldest first.
        self._regulars: dict[tuple[str, str], None] = {}  # Who has logged in, and from where.

    @contextmanager
    def checking(self, login: Login) -> Iterator[None]:
        """Around whatever tells a right password from a wrong one. Raises `TooManyGuesses`."""
        recent = self._recent(login.address)
        if is_new := login not in recent:
            self._admit(login, recent)
            recent[login] = self._now_s()  # Already, or many at once would all pass.
        try:
            yield
        except WrongPassword:
            recent.setdefault(login, self._now_s())
            raise
        except BaseException:  # The cluster gave no verdict.
            if is_new:
                recent.pop(login, None)
            raise
        recent.pop(login, None)
        remember(self._regulars, login[:2], None, most=_REGULARS_MAX)

    def _recent(self, address: str) -> dict[Login, float]:
        recent = remember(self._wrong, address, self._wrong.get(address, {}), most=_ADDRESSES_MAX)
        since_s = self._now_s() - WINDOW_S
        for login in [each for each, at_s in recent.items() if at_s <= since_s]:
            del recent[login]
        return recent

    def _admit(self, login: Login, recent: dict[Login, float]) -> None:
        bounds = [([at_s for it, at_s in recent.items() if it.user == login.user], FOR_A_USER_MAX)]
        if login[:2] not in self._regulars:  # Behind a proxy, they share a guesser's address.
            bounds.append((list(recent.values()), FOR_ALL_USERS_MAX))
        if full := [times[-most] for times, most in bounds if len(times) >= most]:
            raise TooManyGuesses(ceil(max(full) + WINDOW_S - self._now_s()))
