"""Trying again. The first try nearly always works, so tenacity, which is slow to import, waits for a failure."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def retrying(
    action: Callable[[], T],
    is_passing: Callable[[BaseException], bool],
    pauses: Sequence[float],
    *,
    jitter: bool = False,
) -> T:
    """Do something, and after each passing failure pause and do it again, until the pauses run out.

    With `jitter` each pause is a random part of its length, so that rivals do not meet again.
    """
    try:
        return action()
    except Exception as error:
        if not (pauses and is_passing(error)):
            raise
        failures = [error]
    from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_chain, wait_random

    def attempt() -> T:
        if failures:  # The first try, told to tenacity.
            raise failures.pop()
        return action()

    waits = wait_chain(*(wait_random(0 if jitter else pause, pause) for pause in pauses))
    stop = stop_after_attempt(len(pauses) + 1)
    return Retrying(retry=retry_if_exception(is_passing), wait=waits, stop=stop, reraise=True)(attempt)
