"""`restore`. It adds to history and never rewrites it."""

import os
from functools import partial

from memsync.commands.paths import store_path
from memsync.config import Machine, StrPath
from memsync.device.opening import opened
from memsync.history.checkout import disk_base
from memsync.history.commit import is_open, publish
from memsync.history.reading import as_seen, changes_in, find_commit
from memsync.layout import Layout
from memsync.notes.blob import INDEX_FILES, Files
from memsync.notes.guard import vanished_files
from memsync.notes.index import reconcile_index, with_entries_of
from memsync.notes.renames import find_renames
from memsync.reports import Problem, SyncReport
from memsync.round.options import Options
from memsync.round.steps import Round, run_round
from memsync.setup.carrying import Carrying
from memsync.store.commits import Commit
from memsync.store.merge import relocate
from memsync.store.trees import is_below, join, kind_of, split
from memsync.wording import quote, some


def restore(machine: Machine, path: StrPath | None = None, *, commit: str | None = None) -> SyncReport:
    """Bring back deleted notes, at or below a path, and sync.

    These are the notes that have just vanished or, if none has, those of the latest deletion. With `commit`
    they are all that it had and that are now missing, and a path that names one file gets that version back.
    """
    with opened(machine, dry_run=True) as (_, store):
        start, named = store.head, as_seen(store, commit)

    def bring_back(round: Round) -> None:
        top = "" if path is None else store_path(round.device, round.store, path)
        _Restoring(round, top).run(None if named is None else find_commit(round.store, named).id, start)

    return run_round(machine, Options(), bring_back)


def confirm_deletion(machine: Machine, path: StrPath) -> SyncReport:
    """Let the deletions that are held at or below one path go to every device, and sync."""
    return run_round(machine, Options(deletions=[Layout(machine).expand(os.fspath(path))]))


def _deleted(before: Files, after: Files) -> set[str]:
    """The files that vanished, and were not renamed either, with or without an edit."""
    vanished = vanished_files(before, after)
    new = {path: blob for path, blob in after.items() if path not in before}
    return set(vanished) - find_renames([(path, before[path]) for path in vanished if path not in after], new).keys()


class _Restoring:
    """One `restore`, at or below the path `top`. Each way of bringing files back returns how many it found."""

    def __init__(self, round: Round, top: str) -> None:
        self._device, self._store, self._projects, self._top = round.device, round.store, round.projects, top
        self._is_open = partial(is_open, round.projects.is_closed)

    def run(self, source: str | None, start: str | None) -> None:
        """`source` is the commit that the person named, and `start` was `HEAD` before the round."""
        device, store, top = self._device, self._store, self._top
        count = self._from_held()
        count += self._projects.sweeper.put_back(top)
        count += Carrying(device, store, self._projects.survey).put_back(top)
        if source:
            count += self._from_commit(source, chosen=True)
        elif start and store.objects.find(start):
            count += self._from_commit(start)
        if not (count or source):
            count = self._from_latest_deletion()
        if not count:
            device.findings.notice(Problem("restored", device.shown(top), *self._why_nothing(source)))

    def _from_held(self) -> int:
        """Put back on disk what the deletion guard kept in `HEAD`."""
        device, count = self._device, 0
        for folder, vanished in device.state.value.held_deletions.items():
            committed, disk = disk_base(self._store, device.sync.value.owed, folder), device.scan(folder).files
            missing = set(vanished_files(committed, disk)) if self._is_open(folder) else ()
            paths = [path for path in vanished if path in missing and is_below(join(folder, path), self._top)]
            if paths:
                # With no base, an index that Claude Code has rebuilt meanwhile unites with the committed one.
                wanted = {path: committed[path] for path in (*paths, *INDEX_FILES) if path in committed}
                emptied = {path: disk[path] for path in paths if path in disk and not disk[path].data}
                device.change(folder, emptied, wanted)
                self._say_restored(folder, paths)
            count += len(paths)
        return count

    def _from_commit(self, commit: str, *, chosen: bool = False, only: set[str] | None = None) -> int:
        """A commit that the person has `chosen` also replaces a file named by `top`, and outweighs a likely rename."""
        store, trees, top = self._store, self._store.trees, self._top
        then = relocate(trees, store.commits.snapshot(commit), store.meta.vacated()).snapshot
        restored, count = {}, 0
        for folder in filter(self._is_open, then.changed_folders(store.snapshot)):
            old, now, returning = trees.files(then, folder), store.files(folder), {}
            missing = set(vanished_files(old, now)) if chosen else _deleted(old, now)
            for path, blob in old.items():
                whole = join(folder, path)
                named = whole == top and blob != now.get(path) and (chosen or path not in now)
                if named or (path in missing and is_below(whole, top) and (only is None or whole in only)):
                    returning[path] = blob
            if returning:
                files: Files = {**now, **returning}
                if kind_of(folder).has_index:
                    files = reconcile_index(with_entries_of(files, old, returning.keys() - now.keys()), [now])
                restored[folder] = files
                self._say_restored(folder, list(returning))
                count += len(returning)
        publish(self._device, store, trees.with_files(store.snapshot, restored), "restore")
        return count

    def _from_latest_deletion(self) -> int:
        for commit in self._store.history():
            gone = self._deleted_by(commit) if commit.parents else None
            if gone and (count := self._from_commit(commit.parents[0], only=gone)):
                return count
        return 0

    def _deleted_by(self, commit: Commit) -> set[str]:
        device, store, top = self._device, self._store, self._top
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
            if path not in deleted and is_below(path, top) and self._is_missing(*split(path)):
                remedy = f"To bring it back, run `memsync restore {quote(device.shown(path))}`."
                device.findings.notice(Problem("renamed", device.shown(path), "it seems to have been renamed", remedy))
        return {path for path in deleted if is_below(path, top)}

    def _is_missing(self, folder: str, name: str) -> bool:
        return self._is_open(folder) and name not in self._store.files(folder)

    def _say_restored(self, folder: str, paths: list[str]) -> None:
        self._device.findings.notice(Problem("restored", self._device.shown(folder), f"brought back {some(paths)}"))

    def _why_nothing(self, source: str | None) -> tuple[str, str]:
        """The cause and the remedy. For one file, that names its last version which differs from the present one."""
        store, top = self._store, self._top
        folder, name = split(top)
        if self._projects.is_closed(folder):
            return "its project is ignored here, and has its notes in Claude Code's own folder", ""
        for commit in store.history() if name else ():
            if commit.parents and any(path == top and old for path, old, _ in changes_in(store, commit, top)):
                if source is None:
                    cause = "it has not been deleted"
                elif name in store.trees.files(store.commits.snapshot(source), folder):
                    cause = f"it is already as it was in {source[:10]}"
                else:
                    cause = f"{source[:10]} does not have it"
                command = f"memsync restore {quote(self._device.shown(top))} --from {commit.parents[0][:10]}"
                return cause, f"For its previous version, run `{command}`."
        remedy = "For an earlier version of a note, find it with `memsync log PATH` and pass it to `--from`."
        return "no deleted note was found", remedy
