"""`undo`, `restore` and `allow`. Each adds to history and never rewrites it."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from memsync.config import Machine, StrPath
from memsync.engine.checkout import disk_base
from memsync.engine.commit import Consent, publish
from memsync.engine.findings import quote
from memsync.engine.guard import is_mass_deletion, vanished_files
from memsync.engine.history import changes_in, find_commit, history
from memsync.engine.paths import is_below, store_path
from memsync.engine.round import Options, Round, run_round
from memsync.engine.session import Session, open_session
from memsync.errors import MemsyncError
from memsync.notes.blob import INDEX_FILES, Blob, Files
from memsync.notes.index import reconcile_index, with_entries_of
from memsync.notes.renames import find_renames
from memsync.reports import Problem, SyncReport
from memsync.store.commits import Commit
from memsync.store.merge import merge_snapshots
from memsync.store.trees import META, Snapshot, holds_notes, join, split


def undo(machine: Machine, commit: str | None = None) -> SyncReport:
    """Reverse what a commit did to the notes, keeping later work, and sync. By default, the last such commit."""
    # Chosen before the round, which commits and fetches more.
    with open_session(machine, writable=False) as session:
        mistake = find_commit(session, commit) if commit is not None else _last_change(session)
        if not mistake.parents:
            raise MemsyncError("usage", mistake.id[:10], "history starts there", "`memsync log` lists the commits.")

    def reverse(round: Round) -> None:
        session, commits = round.session, round.session.store.commits
        find_commit(session, mistake.id)  # A `forget` may just have arrived.
        after, before = commits.snapshot(mistake.id), commits.snapshot(mistake.parents[0])
        folders = {folder: tree for folder, tree in before.folders.items() if _is_open(session, folder)}
        folders.update({folder: tree for folder, tree in after.folders.items() if not _is_open(session, folder)})
        merged, overlaps = merge_snapshots(commits.trees, after, session.snapshot, Snapshot(folders, after.rest))
        summary, pending = mistake.message.partition("\n")[0], list(session.findings.committed)
        paths = [path for path, _, _ in commits.trees.changes(session.snapshot, merged)]
        if publish(session, merged, f"undo {mistake.id[:10]} in", overlaps):
            cause, remedy = f'reversed "{summary}", in {_some(paths)}', "`memsync undo` reverses this in turn."
        else:
            cause, remedy = "none of its changes to notes is left to reverse", ""
        session.findings.notice(Problem("undone", mistake.id[:10], cause, remedy))
        if pending and commit is None:
            cause = "what was not yet committed was kept"
            remedy = "To take that back too, find its commit with `memsync log` and run `memsync undo COMMIT`."
            session.findings.notice(Problem("kept", _some(pending), cause, remedy))

    return run_round(machine, Options(), reverse)


def _is_open(session: Session, folder: str) -> bool:
    """Whether a folder has notes that this device may change. An ignored project's would be sent."""
    return holds_notes(folder) and folder not in session.detached


def _some(paths: Collection[str]) -> str:
    return ", ".join(sorted(paths)[:5]) + (f" and {len(paths) - 5} more" if len(paths) > 5 else "")


def _last_change(session: Session) -> Commit:
    last = next((c for c in history(session) if len(c.parents) == 1 and changes_in(session, c)), None)
    if last is None:
        raise MemsyncError("usage", "undo", "no commit has changed a note", "`memsync log` lists the commits.")
    commits = session.store.commits
    after, before = commits.snapshot(last.id), commits.snapshot(last.parents[0])
    changed = after.changed_folders(before)
    sides = ((commits.trees.files(after, f), commits.trees.files(before, f)) for f in filter(holds_notes, changed))
    if META in changed and session.store.meta(after).links != session.store.meta(before).links:
        remedy = "`memsync unlink DIR` parts projects, and `memsync link DIR KEY` joins them."
        raise MemsyncError("usage", last.id[:10], "the last commit joined or parted projects", remedy)
    if META in changed and any(is_mass_deletion(*pair) for pair in sides):
        cause = "the last commit adopted projects, so reversing it would delete their notes on every device"
        remedy = f"`memsync uninstall` puts memory back. If you do mean it, run `memsync undo {last.id[:10]}`."
        raise MemsyncError("usage", last.id[:10], cause, remedy)
    return last


def restore(machine: Machine, path: StrPath | None = None, *, commit: str | None = None) -> SyncReport:
    """Bring back deleted notes, at or below a path, and sync.

    These are the notes that have just vanished or, if none has, those of the latest deletion. With `commit`
    they are all that it had and that are now missing, and a path that names one file gets that version back.
    """
    with open_session(machine, writable=False) as session:
        top = "" if path is None else store_path(session, path)
        source = None if commit is None else find_commit(session, commit).id
        start = next((newest.id for newest in history(session)), None)

    def bring_back(round: Round) -> None:
        session = round.session
        count = _restore_held(session, top)
        if source:
            count += _restore_from(session, find_commit(session, source).id, top, chosen=True)
        elif start and session.store.objects.find(start):
            count += _restore_from(session, start, top)
        for newest in history(session) if not (count or source) else ():
            if newest.parents and (gone := _deleted_by(session, newest, top)):
                count = _restore_from(session, newest.parents[0], top, only=gone)
                if count:
                    break
        if not count:
            session.findings.notice(Problem("restored", session.shown(top), *_why_nothing(session, top, source)))

    return run_round(machine, Options(), bring_back)


def _why_nothing(session: Session, top: str, source: str | None) -> tuple[str, str]:
    """The cause and the remedy. For one file, that names its last version which differs from the present one."""
    (folder, name), commits = split(top), session.store.commits
    if folder in session.detached:
        return "its project is ignored here, and has its notes in its native folder", ""
    for commit in history(session) if name else ():
        if commit.parents and any(path == top and old for path, old, _ in changes_in(session, commit, top)):
            if source is None:
                cause = "it has not been deleted"
            elif name in commits.trees.files(commits.snapshot(source), folder):
                cause = f"it is already as it was in {source[:10]}"
            else:
                cause = f"{source[:10]} does not have it"
            command = f"memsync restore {quote(session.shown(top))} --from {commit.parents[0][:10]}"
            return cause, f"For its previous version, run `{command}`."
    remedy = "For an earlier version of a note, find it with `memsync log PATH` and pass it to `--from`."
    return "no deleted note was found", remedy


def _deleted(before: Files, after: Files) -> set[str]:
    """The files that vanished, and were not renamed either, with or without an edit."""
    vanished = vanished_files(before, after)
    new = {path: blob for path, blob in after.items() if path not in before}
    return set(vanished) - find_renames([(path, before[path]) for path in vanished if path not in after], new).keys()


def _deleted_by(session: Session, commit: Commit, top: str) -> set[str]:
    vacated, folder = session.meta.vacated(), split(top)[0] or top
    # Paths are given as they are now: a link may have moved the folder since.
    changes = [
        (join(vacated.get(split(path)[0], split(path)[0]), split(path)[1]), old, new)
        for source in (folder, *(old for old, owner in vacated.items() if owner == folder))
        for path, old, new in changes_in(session, commit, source)
    ]
    before = {path: old for path, old, _ in changes if old}
    after = {path: new for path, _, new in changes if new}
    renamed = {top} if top in before and top not in after else set()  # Asked for by name, so it comes back.
    deleted = _deleted(before, after) | renamed
    for path in vanished_files(before, after):
        # An edited rename is a guess, and this may be the very note that is wanted.
        if path not in deleted and is_below(path, top) and _is_missing(session, path):
            remedy = f"To bring it back, run `memsync restore {quote(session.shown(path))}`."
            session.findings.notice(Problem("renamed", session.shown(path), "it seems to have been renamed", remedy))
    return {path for path in deleted if is_below(path, top)}


def _is_missing(session: Session, path: str) -> bool:
    folder, name = split(path)
    return _is_open(session, folder) and name not in session.files(folder)


def _restore_held(session: Session, top: str) -> int:
    """Put back on disk what the deletion guard kept in `HEAD`."""
    count = 0
    for folder, vanished in session.state.get("held_deletions", {}).items():
        committed, disk = disk_base(session, folder), session.scan(session.layout.in_store(folder)).files
        missing = set(vanished_files(committed, disk)) if _is_open(session, folder) else ()
        paths = [path for path in vanished if path in missing and is_below(join(folder, path), top)]
        if paths:
            # With no base, an index that Claude Code has rebuilt meanwhile unites with the committed one.
            wanted = {path: committed[path] for path in (*paths, *INDEX_FILES) if path in committed}
            emptied = {path: disk[path] for path in paths if path in disk and not disk[path].data}
            session.change_folder(folder, emptied, wanted)
            _say_restored(session, folder, paths)
        count += len(paths)
    return count


def _restore_from(
    session: Session, commit: str, top: str, *, chosen: bool = False, only: set[str] | None = None
) -> int:
    """A commit that the person has `chosen` also replaces a file named by `top`, and outweighs a likely rename."""
    from memsync.store.merge import relocate

    trees = session.store.trees
    then = relocate(trees, session.store.commits.snapshot(commit), session.meta.vacated()).snapshot
    returning: dict[str, dict[str, Blob]] = defaultdict(dict)
    for folder in filter(partial(_is_open, session), then.changed_folders(session.snapshot)):
        old, now = trees.files(then, folder), session.files(folder)
        missing = set(vanished_files(old, now)) if chosen else _deleted(old, now)
        for path, blob in old.items():
            whole = join(folder, path)
            named = whole == top and blob != now.get(path) and (chosen or path not in now)
            if named or (path in missing and is_below(whole, top) and (only is None or whole in only)):
                returning[folder][path] = blob
    restored = {}
    for folder, files in returning.items():
        old, now = trees.files(then, folder), session.files(folder)
        restored[folder] = reconcile_index(with_entries_of({**now, **files}, old, files.keys() - now.keys()), [now])
        _say_restored(session, folder, list(files))
    publish(session, trees.with_files(session.snapshot, restored), "restore")
    return sum(map(len, returning.values()))


def _say_restored(session: Session, folder: str, paths: list[str]) -> None:
    session.findings.notice(Problem("restored", session.shown(folder), f"brought back {_some(paths)}"))


def allow(machine: Machine, path: StrPath) -> SyncReport:
    """Commit a note, or the notes in a folder, although they hold secret-like text. The next round sends them."""
    with open_session(machine, writable=False) as session:
        top = store_path(session, path)
        folder, name = split(top)
        if not holds_notes(folder):
            raise MemsyncError("usage", session.shown(top), "it is not a note or a project", "Name the held note.")
        Round(session, Options(fetch=False)).run()
        scan, shown = session.scan(session.layout.in_store(folder)), session.shown(top)
        paths = [join(folder, found) for found in scan.files if is_below(found, name)]
        if not paths:
            cause = scan.hidden(name) or "there is no such note"
            raise MemsyncError("usage", shown, cause, "`memsync status` lists what is held, and why.")
    report = run_round(machine, Options(fetch=False, consent=Consent(secrets=paths)))
    return replace(report, problems=tuple(p for p in report.problems if p.kind == "busy" or is_below(p.subject, shown)))
