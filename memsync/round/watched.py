"""A full round that is watched, so that the gate may skip the next."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from memsync.config import Machine
from memsync.disk import cache, looks
from memsync.layout import Layout
from memsync.reports import SyncReport
from memsync.round.gate import Gate, Skipped
from memsync.round.skipped import has_ended_well

_BURST_NS = 60 * 10**9


def watched(machine: Machine, gate: Gate, round: Callable[[Machine], SyncReport]) -> SyncReport:
    """Do the full round on the machine that it is given, and leave the gate a record if it did nothing."""
    layout = Layout(machine)
    if not looks.may_watch or _is_in_a_burst(layout):
        return round(machine)
    from memsync.disk.watching import Environment, watched_clock, watching

    began = machine.clock()
    with watching(partial(_is_own, layout)) as watch:
        report = round(replace(machine, environ=Environment(machine.environ), clock=watched_clock(machine.clock)))
    if not watch.spoiled and report == Skipped(report.remote).report() and has_ended_well(layout):
        gate.leave_record(began, report.remote, watch.to_ask_again())
    return report


def _is_in_a_burst(layout: Layout) -> bool:
    """Whether the last round has just moved the branch. So will this one, probably, and watching takes time."""
    with suppress(OSError):
        moved = os.stat(layout.in_store(".git/refs/heads/main")).st_mtime_ns
        ended = os.stat(layout.last_round).st_mtime_ns
        return ended - moved < cache.RACY_NS and time.time_ns() - moved < _BURST_NS
    return False


def _is_own(layout: Layout, path: str) -> bool:
    """The cache only saves time, and every round touches the lock."""
    saved, local = layout.cache, layout.local
    if path.startswith(local):
        return path[len(local) :] in ("", f"{os.sep}lock", f"{os.sep}running")
    return path.startswith(saved) and path[len(saved) : len(saved) + 1] in ("", os.sep)
