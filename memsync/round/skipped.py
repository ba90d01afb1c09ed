"""What the gate needs of `cache/last.json`. It is read as plain JSON, since `LastRound` would bring in the reports."""

import json
import os
from contextlib import suppress
from typing import Any

from memsync.device.log import log
from memsync.disk import atomic
from memsync.layout import Layout
from memsync.surroundings import Surroundings


def _last_round(layout: Layout) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError, RecursionError):
        return dict(json.loads(atomic.read(layout.last_round) or b""))
    return {}


def has_ended_well(layout: Layout) -> bool:
    """Whether the last round is over, and left the remote with everything and the person with nothing to do."""
    if os.path.exists(layout.running) or os.path.exists(layout.failure):
        return False
    last = _last_round(layout)
    return "time" in last and not any(map(last.get, ("behind", "problems", "remote_problems")))


def count_as_round(machine: Surroundings, *, in_step: bool) -> None:
    """A round that was skipped is the last round all the same."""
    layout, now = Layout(machine), machine.clock()
    times = {"time": now, "good": now} if in_step else {"time": now}
    atomic.write(layout.last_round, json.dumps(_last_round(layout) | times).encode())
    log(layout, now, [f"{'unattended round' if machine.unattended else 'round'}: nothing has changed"])
