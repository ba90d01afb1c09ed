"""Skipping a round that would do nothing, before the round is even imported.

A full round that wrote nothing, reported nothing and never asked the time leaves a record of every look that it took.
While those have the same answers and the remote is where it was, another round would go the same way.
"""

import marshal
import os
import zlib
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from memsync.disk import atomic, looks
from memsync.layout import Layout
from memsync.round.connection import Connection
from memsync.round.skipped import count_as_round, has_ended_well
from memsync.store.remote.interface import Tip
from memsync.surroundings import Surroundings

if TYPE_CHECKING:
    from memsync.reports import SyncReport

# Whatever a record may have missed is delayed by no more than this.
LIFETIME = 3600.0


class Skipped(NamedTuple):
    """A round that was not needed."""

    remote: str | None

    def report(self) -> "SyncReport":
        """What it would have said. The command line does without this, and so without importing the reports."""
        from memsync.reports import SyncReport

        return SyncReport(remote=self.remote)


class _Record(NamedTuple):
    """`cache/quiet-*.bin`."""

    run: tuple[Any, ...]
    time: float
    would_send: bool
    url: str | None  # It spares reading the settings, unless it holds a password.
    tip: tuple[str, str | None] | None
    remote: str | None  # As a report shows it.
    answers: list[tuple[looks.Look, Any]]


class Gate:
    """The way into an ordinary round. It takes no lock, and writes only in `cache/`."""

    def __init__(self, machine: Surroundings, connection: Connection, *, send: bool) -> None:
        self._machine, self._connection, self._send = machine, connection, send
        self._layout = layout = Layout(machine)
        given = os.fspath(machine.claude_dir or "")
        caller = (layout.home, machine.name, given and os.path.abspath(given), machine.unattended, machine.interactive)
        self._run = (*caller, layout.root, looks.ask("stat", __file__))  # Installing another release changes the last.
        self._path = os.path.join(layout.cache, f"quiet-{zlib.crc32(ascii(caller).encode()):08x}.bin")

    def skip(self) -> Skipped | None:
        """Skip the round, if it is certain to do nothing."""
        with suppress(Exception):  # Whatever is wrong, the full round meets it and says so.
            if record := self._load():
                # Another round may have begun while the remote was asked.
                if self._is_quiet_here(record) and self._is_quiet_there(record) and has_ended_well(self._layout):
                    count_as_round(self._machine, in_step=bool(record.tip))
                    return Skipped(record.remote)
                if record.would_send or not self._send:
                    atomic.remove(self._path)
        return None

    def _load(self) -> _Record | None:
        data = memoryview(atomic.read(self._path) or b"")
        if data[:4] != _checksum(data[4:]) or not data[4:]:
            return None
        fields = marshal.loads(data[4:])
        return _Record(*fields) if fields[0] == self._run else None

    def _is_quiet_here(self, record: _Record) -> bool:
        environ = self._machine.environ
        return (
            (record.would_send or not self._send)
            and 0 <= self._machine.clock() - record.time < LIFETIME
            and has_ended_well(self._layout)
            and all(looks.still_holds(look, answer, environ) for look, answer in record.answers)
        )

    def _is_quiet_there(self, record: _Record) -> bool:
        return record.tip is None or self._connection.is_at(Tip(*record.tip), record.url)

    def leave_record(self, began: float, remote: str | None, answers: list[tuple[looks.Look, Any]]) -> None:
        """Let later rounds be skipped while the looks of one that has done nothing have the same answers."""
        tip = self._connection.tip
        if bool(remote) != bool(tip):
            return
        url = remote if remote == self._connection.url else None
        record = _Record(self._run, began, self._send, url, tip and (tip.branch, tip.head), remote, answers)
        with suppress(ValueError, OSError):
            data = marshal.dumps(tuple(record))
            with open(self._path, "wb") as file:  # No fsync: the checksum catches a torn file.
                file.writelines((_checksum(data), data))


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data, marshal.version).to_bytes(4, "big")
