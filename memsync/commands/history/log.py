"""`log`: reading history. It is offline and read-only."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile, zip_longest

from memsync.commands.names import called
from memsync.commands.reports import LogEntry
from memsync.config import Machine, StrPath
from memsync.device.findings import change
from memsync.device.opening import opened
from memsync.errors import MemsyncError
from memsync.history.devices import Names
from memsync.history.reading import FileChange, changes_in, find_commit
from memsync.notes.blob import Blob, is_note
from memsync.notes.header import field
from memsync.notes.secrets import blank_secrets
from memsync.progress import counted
from memsync.reports import Change
from memsync.store.commits import Commit
from memsync.store.repository import Store
from memsync.store.trees import split


@dataclass(frozen=True)
class LoggedChange(Change):
    """A change, with the description that the note then had."""

    description: str = ""


def log(
    machine: Machine,
    path: StrPath | None = None,
    *,
    limit: int | None = None,
    since: float | None = None,
    described: int | None = None,
) -> list[LogEntry]:
    """Which device changed what, newest first: in all memory, or at or below a path. `since` is a Unix time.

    With `described`, only that many of each commit's changes get a description, which spares reading the other notes.
    """
    with opened(machine, dry_run=True) as (device, store):
        top, commits, names = "", store.history(), Names(store.meta)
        if path is not None:
            from memsync.commands.paths import store_path  # It imports all that finds and places projects.

            top = store_path(device, store, path)
        if since is not None:  # `order` is never before `time`, and falls along the walk whatever the clocks did.
            commits = (c for c in takewhile(lambda c: c.order >= since, commits) if c.time >= since)
        found = ((commit, changes_in(store, commit, top)) for commit in commits)
        shown = ((commit, changes) for commit, changes in found if changes)
        return [entry_of(store, names, commit, changes, described) for commit, changes in islice(shown, limit)]


def entry_of(
    store: Store, names: Names, commit: Commit, changes: Sequence[FileChange], described: int | None = None
) -> LogEntry:
    """A commit as `log` gives it."""
    summary = commit.message.partition("\n")[0].removeprefix(f"{commit.author}: ")
    descriptions = [
        _description(store, *item) for item in counted(store.objects.progress, "Reading", changes[:described])
    ]
    logged = (
        LoggedChange(item[0], change(*item).action, about or "") for item, about in zip_longest(changes, descriptions)
    )
    return LogEntry(commit.id, names.of(commit.device, commit.author), commit.time, summary, tuple(logged))


def _description(store: Store, path: str, old: Blob | None, new: Blob | None) -> str:
    note = (new or old) if is_note(split(path)[1]) else None
    found = note and field(store.objects.read(note.id), "description")  # Its blob would keep every note in memory.
    return blank_secrets(" ".join(found.split())) if found else ""


def is_commit(machine: Machine, text: str) -> bool:
    """Whether an argument that may be a COMMIT or a PATH is the first. A note can be called `cafe`."""
    if not re.fullmatch(r"(?:HEAD|[0-9a-fA-F]{4,40})(?:[~^].*)?", text):
        return False
    with opened(machine, dry_run=True) as (device, store):
        with suppress(MemsyncError):
            find_commit(store, text)
            return True
        return not called(device, store, text)
