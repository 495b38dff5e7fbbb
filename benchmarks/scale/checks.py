"""A figure counts only if the answers were right."""

from collections.abc import Callable
from typing import TypeVar

from ...protocol.errors import error_name
from ...tests.support.waiting import wait_until
from ..topics import WrongAnswer

T = TypeVar("T")

PATIENCE_SECONDS = 240


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise WrongAnswer(f"{what}: {found!s:.300} in place of {wanted!s:.300}")


def succeed(error_code: int, what: str) -> None:
    if error_code:
        raise WrongAnswer(f"{what} gave {error_name(error_code)}")


def eventually(condition: Callable[[], T | None], what: str, poll_seconds: float = 0.01) -> T:
    try:
        return wait_until(condition, what, PATIENCE_SECONDS, poll_seconds)
    except AssertionError as failure:
        raise WrongAnswer(str(failure)) from None
