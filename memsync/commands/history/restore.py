"""`restore`. It adds to history and never rewrites it."""

import os
from collections import defaultdict
from contextlib import suppress
from functools import partial

from memsync.commands.paths import store_path
from memsync.config import Machine, StrPath
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.errors import MemsyncError
from memsync.history.checkout import disk_base
from memsync.history.commit import Closed, is_open, publish
from memsync.history.reading import changes_in, find_commit
from memsync.layout import Layout
from memsync.notes.blob import INDEX_FILES, Blob, Files
from memsync.notes.guard import vanished_files
from memsync.notes.index import reconcile_index, with_entries_of
from memsync.notes.renames import find_renames
from memsync.reports import Problem, SyncReport
from memsync.round.options import Options
from memsync.round.steps import Round, run_round
from memsync.setup.carrying import Carrying
from memsync.store.commits import Commit
from memsync.store.merge import relocate
from memsync.store.repository import Store
from memsync.store.trees import is_below, join, kind_of, split
from memsync.wording import quote, some


def restore(machine: Machine, path: StrPath | None = None, *, commit: str | None = None) -> SyncReport:
    """Bring back deleted notes, at or below a path, and sync.

    These are the notes that have just vanished or, if none has, those of the latest deletion. With `commit`
    they are all that it had and that are now missing, and a path that names one file gets that version back.
    """
    with opened(machine, dry_run=True) as (_, store):
        start, named = store.head, commit
        with suppress(MemsyncError):  # It may be one that is still to arrive. `HEAD` is the one that the person saw.
            named = commit and find_commit(store, commit).id

    def bring_back(round: Round) -> None:
        device, store, closed = round.device, round.store, round.projects.is_closed
        top = "" if path is None else store_path(device, store, path)
        source = None if named is None else find_commit(store, named).id
        count = _restore_held(device, store, closed, top)
        count += round.projects.sweeper.put_back(top)
        count += Carrying(device, store, round.projects.survey).put_back(top)
        if source:
            count += _restore_from(device, store, closed, source, top, chosen=True)
        elif start and store.objects.find(start):
            count += _restore_from(device, store, closed, start, top)
        for newest in store.history() if not (count or source) else ():
            if newest.parents and (gone := _deleted_by(device, store, closed, newest, top)):
                count = _restore_from(device, store, closed, newest.parents[0], top, only=gone)
                if count:
                    break
        if not count:
            device.findings.notice(
                Problem("restored", device.shown(top), *_why_nothing(device, store, closed, top, source))
            )

    return run_round(machine, Options(), bring_back)


def confirm_deletion(machine: Machine, path: StrPath) -> SyncReport:
    """Let the deletions that are held at or below one path go to every device, and sync."""
    return run_round(machine, Options(deletions=[Layout(machine).expand(os.fspath(path))]))


def _why_nothing(device: Device, store: Store, closed: Closed, top: str, source: str | None) -> tuple[str, str]:
    """The cause and the remedy. For one file, that names its last version which differs from the present one."""
    (folder, name), commits = split(top), store.commits
    if closed(folder):
        return "its project is ignored here, and has its notes in Claude Code's own folder", ""
    for commit in store.history() if name else ():
        if commit.parents and any(path == top and old for path, old, _ in changes_in(store, commit, top)):
            if source is None:
                cause = "it has not been deleted"
            elif name in commits.trees.files(commits.snapshot(source), folder):
                cause = f"it is already as it was in {source[:10]}"
            else:
                cause = f"{source[:10]} does not have it"
            command = f"memsync restore {quote(device.shown(top))} --from {commit.parents[0][:10]}"
            return cause, f"For its previous version, run `{command}`."
    remedy = "For an earlier version of a note, find it with `memsync log PATH` and pass it to `--from`."
    return "no deleted note was found", remedy


def _deleted(before: Files, after: Files) -> set[str]:
    """The files that vanished, and were not renamed either, with or without an edit."""
    vanished = vanished_files(before, after)
    new = {path: blob for path, blob in after.items() if path not in before}
    return set(vanished) - find_renames([(path, before[path]) for path in vanished if path not in after], new).keys()


def _deleted_by(device: Device, store: Store, closed: Closed, commit: Commit, top: str) -> set[str]:
    vacated, folder = store.meta.vacated(), split(top)[0] or top
    # Paths are given as they are now: a link may have moved the folder since.
    changes = [
        (join(vacated.get(split(path)[0], split(path)[0]), split(path)[1]), old, new)
        for source in (folder, *(old for old, owner in vacated.items() if owner == folder))
        for path, old, new in changes_in(store, commit, source)
    ]
    before = {path: old for path, old, _ in changes if old}
    after = {path: new for path, _, new in changes if new}
    renamed = {top} if top in before and top not in after else set()  # Asked for by name, so it comes back.
    deleted = _deleted(before, after) | renamed
    for path in vanished_files(before, after):
        # An edited rename is a guess, and this may be the very note that is wanted.
        if path not in deleted and is_below(path, top) and _is_missing(store, closed, path):
            remedy = f"To bring it back, run `memsync restore {quote(device.shown(path))}`."
            device.findings.notice(Problem("renamed", device.shown(path), "it seems to have been renamed", remedy))
    return {path for path in deleted if is_below(path, top)}


def _is_missing(store: Store, closed: Closed, path: str) -> bool:
    folder, name = split(path)
    return is_open(closed, folder) and name not in store.files(folder)


def _restore_held(device: Device, store: Store, closed: Closed, top: str) -> int:
    """Put back on disk what the deletion guard kept in `HEAD`."""
    count = 0
    for folder, vanished in device.state.value.held_deletions.items():
        committed, disk = disk_base(store, device.sync.value.owed, folder), device.scan(folder).files
        missing = set(vanished_files(committed, disk)) if is_open(closed, folder) else ()
        paths = [path for path in vanished if path in missing and is_below(join(folder, path), top)]
        if paths:
            # With no base, an index that Claude Code has rebuilt meanwhile unites with the committed one.
            wanted = {path: committed[path] for path in (*paths, *INDEX_FILES) if path in committed}
            emptied = {path: disk[path] for path in paths if path in disk and not disk[path].data}
            device.change(folder, emptied, wanted)
            _say_restored(device, folder, paths)
        count += len(paths)
    return count


def _restore_from(
    device: Device,
    store: Store,
    closed: Closed,
    commit: str,
    top: str,
    *,
    chosen: bool = False,
    only: set[str] | None = None,
) -> int:
    """A commit that the person has `chosen` also replaces a file named by `top`, and outweighs a likely rename."""
    trees = store.trees
    then = relocate(trees, store.commits.snapshot(commit), store.meta.vacated()).snapshot
    returning: dict[str, dict[str, Blob]] = defaultdict(dict)
    for folder in filter(partial(is_open, closed), then.changed_folders(store.snapshot)):
        old, now = trees.files(then, folder), store.files(folder)
        missing = set(vanished_files(old, now)) if chosen else _deleted(old, now)
        for path, blob in old.items():
            whole = join(folder, path)
            named = whole == top and blob != now.get(path) and (chosen or path not in now)
            if named or (path in missing and is_below(whole, top) and (only is None or whole in only)):
                returning[folder][path] = blob
    restored = {}
    for folder, files in returning.items():
        old, now = trees.files(then, folder), store.files(folder)
        restored[folder] = {**now, **files}
        if kind_of(folder).has_index:
            restored[folder] = reconcile_index(with_entries_of(restored[folder], old, files.keys() - now.keys()), [now])
        _say_restored(device, folder, list(files))
    publish(device, store, trees.with_files(store.snapshot, restored), "restore")
    return sum(map(len, returning.values()))


def _say_restored(device: Device, folder: str, paths: list[str]) -> None:
    device.findings.notice(Problem("restored", device.shown(folder), f"brought back {some(paths)}"))
