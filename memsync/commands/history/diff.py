"""`diff`: what a commit changed, or what has changed since. It is offline and read-only."""

from collections.abc import Iterable, Iterator

from memsync.commands.paths import store_path
from memsync.commands.reports import FileDiff
from memsync.config import Machine, StrPath
from memsync.device.device import Device
from memsync.device.findings import change
from memsync.device.opening import opened
from memsync.history.commit import is_settled, store_folders
from memsync.history.reading import FileChange, changes_in, find_commit
from memsync.notes.blob import Blob, differing
from memsync.notes.diff import unified
from memsync.notes.secrets import blank_secrets
from memsync.round.steps import preview
from memsync.store.repository import Store
from memsync.store.trees import is_below, join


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


def _uncommitted(device: Device, store: Store) -> Iterator[FileChange]:
    committed = store.commits.snapshot(store.head)
    preview(device, store)  # So that what is still to be swept shows too.
    for folder in sorted({*store_folders(device, store), *store.snapshot.folders} - {"meta"}):
        if is_settled(device, committed, folder, scan := device.scan(folder)):
            continue
        old = store.trees.files(committed, folder)
        for path in differing(old, scan.files):
            if not scan.hidden(path):
                yield join(folder, path), old.get(path), scan.files.get(path)


def _patch(path: str, old: Blob | None, new: Blob | None) -> str:
    sides = [blob.data if blob else b"" for blob in (old, new)]
    names = [f"{mark}/{path}" if blob else "/dev/null" for mark, blob in (("a", old), ("b", new))]
    if any(b"\0" in side for side in sides):
        return f"Binary files {names[0]} and {names[1]} differ\n"
    before, after = ([line.decode(errors="replace") for line in side.splitlines()] for side in sides)
    lines = [f"--- {names[0]}", f"+++ {names[1]}", *hunks] if (hunks := unified(before, after)) else []
    return blank_secrets("\n".join(lines or [f"{path}: no line differs, only line ends or an empty file"])) + "\n"
