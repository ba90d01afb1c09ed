"""How long a server may take."""

import math
import time
from contextlib import suppress

from memsync.config import Machine
from memsync.store.remote.failures import stalled

PIECE = 1 << 16
# A person may have to type a passphrase: this many times the limit.
PROMPT_FACTOR = 6
_TIMEOUT = 20.0
_TRICKLE_FACTOR = 15
_BYTES_PER_SECOND = 1000


def time_limit(machine: Machine) -> float:
    """For how many seconds a server may be silent."""
    with suppress(ValueError):
        if 0 < (seconds := float(machine.environ.get("MEMSYNC_TIMEOUT", ""))) < math.inf:
            return min(seconds, 86400)
    return _TIMEOUT


def answer_limit(limit: float, sent: int) -> float:
    """The wait for an answer. Megabytes of the request may still be in buffers, on their way up a slow line."""
    return limit * (1 + min(sent, 4 << 20) / (1 << 19))


class Pace:
    """An answer may trickle, or be only keep-alives, for some times the limit. After that it must keep a pace."""

    def __init__(self, limit: float) -> None:
        self._patience = limit * _TRICKLE_FACTOR
        self._deadline: float | None = None

    def report(self, size: int, direction: str = "read") -> None:
        """Count some bytes, as dulwich reports them. Whatever is written starts the wait again."""
        if direction == "write":
            self._deadline = None
            return
        self._deadline = (self._deadline or time.monotonic() + self._patience) + size / _BYTES_PER_SECOND
        if time.monotonic() > self._deadline:
            raise stalled(self._patience)
