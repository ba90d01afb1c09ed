"""Skipping a round that would do nothing, before the round is even imported.

A full round that wrote nothing, reported nothing and never asked the time leaves a record of every look that it took.
While those have the same answers and the remote is where it was, another round would go the same way.
"""

import marshal
import os
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from memsync.config import Machine
from memsync.device import trouble
from memsync.device.log import log
from memsync.disk import atomic, cache, looks, state
from memsync.layout import Layout
from memsync.reports import SyncReport
from memsync.round.connection import Connection
from memsync.store.remote.interface import Tip

# Whatever a record may have missed is delayed by no more than this.
LIFETIME = 3600.0
_BURST_NS = 60 * 10**9


class _Record(NamedTuple):
    """`cache/quiet-*.bin`."""

    run: tuple[Any, ...]
    time: float
    would_send: bool
    url: str | None  # It spares reading the settings, unless it holds a password.
    tip: tuple[str, str | None] | None
    report: dict[str, Any]
    answers: list[tuple[looks.Look, Any]]


class Gate:
    """The way into an ordinary round. It takes no lock, and changes only the last round's time and the log."""

    def __init__(self, machine: Machine, connection: Connection, *, send: bool) -> None:
        self._machine, self._connection, self._send = machine, connection, send
        self._layout = layout = Layout(machine)
        given = os.fspath(machine.claude_dir or "")
        caller = (layout.home, machine.name, given and os.path.abspath(given), machine.unattended, machine.interactive)
        self._run = (*caller, layout.root, looks.ask("stat", __file__))  # Installing another release changes the last.
        self._path = os.path.join(layout.cache, f"quiet-{zlib.crc32(ascii(caller).encode()):08x}.bin")

    def skip(self) -> SyncReport | None:
        """The report of a round, if it is certain to do nothing."""
        with suppress(Exception):  # Whatever is wrong, the full round meets it and says so.
            if record := self._load():
                if self._is_quiet(record):
                    return self._count_as_round(SyncReport(**record.report))
                if record.would_send or not self._send:
                    atomic.remove(self._path)
        return None

    def _load(self) -> _Record | None:
        data = atomic.read(self._path) or b""
        if data[:4] != _checksum(data[4:]) or not data[4:]:
            return None
        fields = marshal.loads(data[4:])
        return _Record(*fields) if fields[0] == self._run else None

    def _is_quiet(self, record: _Record) -> bool:
        environ = self._machine.environ
        return (
            (record.would_send or not self._send)
            and 0 <= self._machine.clock() - record.time < LIFETIME
            and self._has_ended_well()
            and all(looks.still_holds(look, answer, environ) for look, answer in record.answers)
            and (record.tip is None or self._connection.is_at(Tip(*record.tip), record.url))
            and self._has_ended_well()  # Another round may have begun meanwhile.
        )

    def _has_ended_well(self) -> bool:
        """Whether the last round is over, and left the remote with everything and the person with nothing to do."""
        layout = self._layout
        if os.path.exists(os.path.join(layout.local, "running")) or os.path.exists(trouble.failure_path(layout)):
            return False
        last = trouble.last_result(layout)
        return last.time is not None and last.behind is None and not (last.problems or last.remote_problems)

    def _count_as_round(self, report: SyncReport) -> SyncReport:
        layout, now = self._layout, self._machine.clock()
        last = trouble.last_result(layout)
        state.save(trouble.result_path(layout), last._replace(time=now, good=now if report.remote else last.good))
        log(layout, now, [f"{'unattended round' if self._machine.unattended else 'round'}: nothing has changed"])
        return report

    def run(self, round: Callable[[Machine], SyncReport]) -> SyncReport:
        """Do the full round on the machine that it is given, and leave a record if it did nothing."""
        if not looks.may_watch or self._is_in_a_burst():
            return round(self._machine)
        from memsync.disk.watching import Environment, watched_clock, watching

        machine, began = self._machine, self._machine.clock()
        with watching(self._is_own) as watch:
            report = round(replace(machine, environ=Environment(machine.environ), clock=watched_clock(machine.clock)))
        tip = self._connection.tip
        if not (watch.spoiled or report.sent) and bool(report.remote) == bool(tip):
            seen = tip and (tip.branch, tip.head)
            url = report.remote if report.remote == self._connection.url else None
            record = _Record(self._run, began, self._send, url, seen, vars(report), watch.to_ask_again())
            # marshal refuses a report that holds any change, problem or notice.
            with suppress(ValueError, OSError):
                data = marshal.dumps(tuple(record))
                if self._has_ended_well():
                    with open(self._path, "wb") as file:  # No fsync: the checksum catches a torn file.
                        file.writelines((_checksum(data), data))
        return report

    def _is_in_a_burst(self) -> bool:
        """Whether the last round has just moved the branch. So will this one, probably, and watching takes time."""
        with suppress(OSError):
            moved = os.stat(self._layout.in_store(".git/refs/heads/main")).st_mtime_ns
            ended = os.stat(trouble.result_path(self._layout)).st_mtime_ns
            return ended - moved < cache.RACY_NS and time.time_ns() - moved < _BURST_NS
        return False

    def _is_own(self, path: str) -> bool:
        """The cache only saves time, and every round touches the lock."""
        saved, local = self._layout.cache, self._layout.local
        if path.startswith(local):
            return path[len(local) :] in ("", f"{os.sep}lock", f"{os.sep}running")
        return path.startswith(saved) and path[len(saved) : len(saved) + 1] in ("", os.sep)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data, marshal.version).to_bytes(4, "big")
