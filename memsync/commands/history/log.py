"""`log` and `diff`: reading history. Both are offline and read-only."""

import difflib
from collections.abc import Iterator
from itertools import islice

from memsync.commands.paths import store_path
from memsync.config import Machine, StrPath
from memsync.device.device import Device
from memsync.device.findings import change
from memsync.device.opening import opened
from memsync.history.commit import store_folders
from memsync.history.reading import FileChange, changes_in, find_commit
from memsync.notes.blob import Blob, differing
from memsync.notes.secrets import blank_secrets
from memsync.reports import FileDiff, LogEntry
from memsync.round.steps import Options, Round
from memsync.store.commits import Commit
from memsync.store.repository import Store
from memsync.store.trees import join


def log(machine: Machine, path: StrPath | None = None, *, limit: int | None = None) -> list[LogEntry]:
    """Which device changed what, newest first: in all memory, or at or below a path."""
    with opened(machine, dry_run=True) as (device, store):
        top = "" if path is None else store_path(device, store, path)
        found = ((commit, changes_in(store, commit, top)) for commit in store.history())
        # A merge that only put two sides together has nothing to tell.
        shown = ((c, changes) for c, changes in found if changes or not (top or c.parents[1:]))
        return [_entry(commit, changes) for commit, changes in islice(shown, limit)]


def _entry(commit: Commit, changes: list[FileChange]) -> LogEntry:
    summary = commit.message.partition("\n")[0].removeprefix(f"{commit.author}: ")
    return LogEntry(commit.id, commit.author, commit.time, summary, tuple(change(*item) for item in changes))


def diff(machine: Machine, commit: str | None = None) -> list[FileDiff]:
    """What a commit changed or, with none, what is not yet committed. Secret-like text is blanked."""
    with opened(machine, dry_run=True) as (device, store):
        found = None if commit is None else find_commit(store, commit)
        changes = changes_in(store, found, own=False) if found else _uncommitted(device, store)
        return [FileDiff(path, change(path, old, new).action, _patch(path, old, new)) for path, old, new in changes]


def _uncommitted(device: Device, store: Store) -> Iterator[FileChange]:
    committed = store.commits.snapshot(store.head)
    Round(device, store, Options(fetch=False)).run()  # So that what is still to be swept shows too.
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
