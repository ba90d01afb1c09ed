"""Skipping a round that would do nothing, before the round is even imported.

A round that did nothing leaves a list of the paths that it depends on, each with a stamp. While the stamps hold and
the remote is where it was, another round would go the same way.
"""

import errno
import marshal
import os
import time
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from stat import S_IFMT
from typing import Any

from memsync.claude.paths import paths_in_state
from memsync.config import Machine
from memsync.device import trouble
from memsync.device.names import names_in_home
from memsync.device.trouble import log
from memsync.disk import atomic, cache, state
from memsync.disk.listing import rows_of
from memsync.layout import Layout
from memsync.reports import SyncReport
from memsync.round.connection import Connection
from memsync.store.remote.interface import Tip

# Whatever a list may have missed is delayed by no more than this many seconds.
LIFETIME = 3600.0
# How a path is stamped. The last three leave out changes that happen all day, and mean nothing to a round.
_STAMPS: dict[str, Callable[[str], Any]] = {
    "file": lambda path: cache.signature(os.stat(path)),
    "folder": rows_of,
    "presence": lambda path: (S_IFMT((status := os.stat(path)).st_mode), status.st_ino),
    "projects": paths_in_state,
    "stores": names_in_home,
}
# For each of those ways, some paths.
Inputs = Mapping[str, Iterable[str]]


class Gate:
    """The way into an ordinary round. It takes no lock, and writes only in `cache/`."""

    def __init__(self, machine: Machine, connection: Connection, *, send: bool) -> None:
        self._machine, self._connection, self._send = machine, connection, send
        self._layout = layout = Layout(machine)
        self._began, self._began_ns = machine.clock(), time.time_ns()
        given = os.fspath(machine.claude_dir or "")
        caller = (layout.home, machine.name, given and os.path.abspath(given), machine.unattended)
        key = zlib.crc32(machine.environ.get("MEMSYNC_KEY", "").encode(errors="replace"))
        self._run = (*caller, key, layout.root, _stamp("file", __file__))  # An upgrade changes the last.
        self._path = os.path.join(layout.cache, f"quiet-{zlib.crc32(ascii(caller).encode()):08x}.bin")

    def skip(self) -> SyncReport | None:
        """The report of a round that would do nothing, if that is certain."""
        with suppress(Exception):  # Whatever is wrong, the full round meets it and says so.
            run, began, did_send, remote, tip, handoffs, stamps = marshal.loads(atomic.read(self._path) or b"")
            is_current = run == self._run and 0 <= self._machine.clock() - began < LIFETIME
            if not (is_current and (did_send or not self._send) and self._has_ended_well()):
                return None
            is_quiet = all(_stamp(way, path) == stamp for way, path, stamp in stamps)
            if is_quiet and tip:
                is_quiet = self._connection.is_at(Tip(*tip)) and self._connection.handoffs == handoffs
            if is_quiet and self._has_ended_well():  # Another round may have begun while the remote was asked.
                self._count_as_round(in_step=tip is not None)
                return SyncReport(remote=remote)
            atomic.remove(self._path)
        return None

    def remember(self, report: SyncReport, inputs: Callable[[], Inputs]) -> None:
        """Let later rounds be skipped, if this one found nothing to do and nothing changed under it."""
        tip = self._connection.tip
        if report != SyncReport(remote=report.remote) or bool(report.remote) != bool(tip):
            return
        listed = [(way, path) for way, paths in inputs().items() for path in paths]
        stamps = [(way, path, _stamp(way, path)) for way, path in listed]
        changed = {each: _last_change(*each) for each in listed}
        stamps.sort(key=lambda stamp: -changed[stamp[:2]])  # What changed last is the likeliest to end the next check.
        # This also rules out a round that wrote something, since what it writes is among its inputs.
        if max(changed.values()) < self._began_ns - cache.RACY_NS:
            remote = (report.remote, tip and tuple(tip), self._connection.handoffs)
            record = (self._run, self._began, self._send, *remote, stamps)
            with suppress(OSError):
                atomic.write(self._path, marshal.dumps(record))

    def _has_ended_well(self) -> bool:
        """Whether the last round is over, and left the remote with everything and the person with nothing to do."""
        if os.path.exists(self._layout.running) or os.path.exists(self._layout.failure):
            return False
        last = trouble.last_result(self._layout)
        return last.time is not None and not (last.behind or last.problems or last.remote_problems)

    def _count_as_round(self, *, in_step: bool) -> None:
        layout, now = self._layout, self._machine.clock()
        last = trouble.last_result(layout)
        state.save(layout.last_round, last._replace(time=now, good=now if in_step else last.good))
        log(layout, now, [f"{'unattended round' if self._machine.unattended else 'round'}: nothing has changed"])


def _stamp(way: str, path: str) -> bytes:
    try:
        return marshal.dumps(_STAMPS[way](path), 2)  # In this version, equal values give equal bytes.
    except OSError as error:
        return bytes([(error.errno or errno.EIO) % 256])


def _last_change(way: str, path: str) -> int:
    """When a path last changed, in nanoseconds. Only Windows has nothing better than an mtime, which can be set."""
    try:
        rows = rows_of(path) if way == "folder" else []
        times = [*((mtime, ctime) for *_, mtime, ctime, _ in rows), cache.signature(os.stat(path))[1:3]]
    except OSError:
        return 0
    return max(max(pair) if os.name == "nt" else pair[1] for pair in times)
