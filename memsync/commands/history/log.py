"""`log` and `diff`: reading history. Both are offline and read-only."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile, zip_longest

from memsync.commands.names import called
from memsync.commands.paths import store_path
from memsync.commands.reports import FileDiff, LogEntry
from memsync.config import Machine, StrPath
from memsync.device.device import Device
from memsync.device.findings import change
from memsync.device.opening import opened
from memsync.errors import MemsyncError
from memsync.history.commit import store_folders
from memsync.history.reading import FileChange, author_of, changes_in, find_commit
from memsync.notes.blob import Blob, differing, is_note
from memsync.notes.header import field
from memsync.notes.secrets import blank_secrets
from memsync.progress import counted
from memsync.reports import Change
from memsync.round.steps import preview
from memsync.store.commits import Commit
from memsync.store.repository import Store
from memsync.store.trees import is_below, join, split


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
        top = "" if path is None else store_path(device, store, path)
        commits = store.history()
        if since is not None:  # `order` is never before `time`, and falls along the walk whatever the clocks did.
            commits = (c for c in takewhile(lambda c: c.order >= since, commits) if c.time >= since)
        found = ((commit, changes_in(store, commit, top)) for commit in commits)
        shown = ((commit, changes) for commit, changes in found if changes)
        return [entry_of(store, commit, changes, described) for commit, changes in islice(shown, limit)]


def entry_of(store: Store, commit: Commit, changes: Sequence[FileChange], described: int | None = None) -> LogEntry:
    """A commit as `log` gives it."""
    summary = commit.message.partition("\n")[0].removeprefix(f"{commit.author}: ")
    descriptions = [
        _description(store, *item) for item in counted(store.objects.progress, "Reading", changes[:described])
    ]
    logged = (
        LoggedChange(item[0], change(*item).action, about or "") for item, about in zip_longest(changes, descriptions)
    )
    return LogEntry(commit.id, author_of(store, commit), commit.time, summary, tuple(logged))


def _description(store: Store, path: str, old: Blob | None, new: Blob | None) -> str:
    note = (new or old) if is_note(split(path)[1]) else None
    found = note and field(store.objects.read(note.id), "description")  # Its blob would keep every note in memory.
    return blank_secrets(" ".join(found.split())) if found else ""


def diff(machine: Machine, commit: str | None = None, path: StrPath | None = None) -> list[FileDiff]:
    """What a commit changed or, with none, what is not yet committed: everywhere, or at or below a path.

    Secret-like text is blanked.
    """
    with opened(machine, dry_run=True) as (device, store):
        top = "" if path is None else store_path(device, store, path)
        if commit is not None:
            return diffs_of(changes_in(store, find_commit(store, commit), top, own=False))
        return diffs_of(item for item in _uncommitted(device, store) if is_below(item[0], top))


def diffs_of(changes: Iterable[FileChange]) -> list[FileDiff]:
    """Some changes as `diff` gives them."""
    return [FileDiff(path, change(path, old, new).action, _patch(path, old, new)) for path, old, new in changes]


def is_commit(machine: Machine, text: str) -> bool:
    """Whether an argument that may be a COMMIT or a PATH is the first. A note can be called `cafe`."""
    if not re.fullmatch(r"(?:HEAD|[0-9a-fA-F]{4,40})(?:[~^].*)?", text):
        return False
    with opened(machine, dry_run=True) as (device, store):
        with suppress(MemsyncError):
            find_commit(store, text)
            return True
        return not called(device, store, text)


def _uncommitted(device: Device, store: Store) -> Iterator[FileChange]:
    committed = store.commits.snapshot(store.head)
    preview(device, store)  # So that what is still to be swept shows too.
    for folder in sorted({*store_folders(device, store), *store.snapshot.folders} - {"meta"}):
        old, scan = store.trees.files(committed, folder), device.scan(folder)
        for path in differing(old, scan.files):
            if not scan.hidden(path):
                yield join(folder, path), old.get(path), scan.files.get(path)


def _patch(path: str, old: Blob | None, new: Blob | None) -> str:
    sides = [blob.data if blob else b"" for blob in (old, new)]
    names = [f"{mark}/{path}" if blob else "/dev/null" for mark, blob in (("a", old), ("b", new))]
    if any(b"\0" in side for side in sides):
        return f"Binary files {names[0]} and {names[1]} differ\n"
    before, after = ([line.decode(errors="replace") for line in side.splitlines()] for side in sides)
    lines = list(difflib.unified_diff(before, after, names[0], names[1], lineterm=""))
    return blank_secrets("\n".join(lines or [f"{path}: no line differs, only line ends or an empty file"])) + "\n"
