"""Moving `HEAD`, and the store's folders with it.

The disk's base is `HEAD`, except for the paths in an *owed* table, which gives the blob that each such file
really started from. A file that could not be written stays owed, and so is never read back as an edit.
"""

import os
from collections.abc import Mapping
from functools import cache, partial

from memsync.disk.names import is_accepted, is_skipped
from memsync.disk.reconcile import Dated, Merge, plant
from memsync.engine.bases import Base
from memsync.engine.session import Session
from memsync.notes.blob import Blob, Files, differing, overlay
from memsync.notes.folder import MergedFolder, index_keeping_base, merge_again, merge_folder
from memsync.reports import Problem
from memsync.store.layout import MARKER
from memsync.store.objects import BLOB
from memsync.store.repository import BRANCH
from memsync.store.trees import META, ROOT, TREE_MODE, Snapshot, holds_notes, join

# By folder and path, a blob id, or None for no file.
Owed = dict[str, dict[str, str | None]]
_DATED_COMMITS = 500
PLANTED_AT_ONCE = 250  # Folders. Their notes are all in memory.


def owed(session: Session) -> Owed:
    """The files whose checkout is still owed."""
    return dict(session.store.state.get("owed", {}))


def disk_base(session: Session, folder: str, table: Owed | None = None) -> dict[str, Blob]:
    """What a folder of the store would hold if nobody had edited it."""
    ids = (owed(session) if table is None else table).get(folder, {})
    return overlay(session.files(folder), {p: session.store.trees.blob(id) if id else None for p, id in ids.items()})


def has_held_deletions(session: Session, folder: str) -> bool:
    """Whether the deletion guard is holding a folder's deletions, and with them its index."""
    return folder in session.state.get("held_deletions", {})


def advance(session: Session, target: str, staged: Mapping[str, Mapping[str, Blob | None]] | None = None) -> None:
    """Check out a commit and move `HEAD` to it. `staged` is what the commit took from the disk."""
    table = owed(session)
    for folder, changes in (staged or {}).items():
        ids = {p: session.store.objects.add(BLOB, blob.data, blob.id) if blob else None for p, blob in changes.items()}
        table[folder] = {**table.get(folder, {}), **ids}
    _check_out(session, target, table)


def resume(session: Session) -> None:
    """Finish the checkout of a run that was killed, and try again what is owed."""
    session.head = session.store.ref(BRANCH)
    pending = session.local("checkout")
    target = pending.get("target")
    if target and pending.get("start") == session.head and session.store.objects.find(target):
        _check_out(session, target, pending.get("owed", {}), merge_again)
        return
    pending.set(start=None, target=None, owed=None)
    if session.head and owed(session):
        advance(session, session.head)


def move_head(session: Session, target: str) -> None:
    """Move `HEAD` and leave the disk as it is."""
    if session.writable:
        session.store.move(BRANCH, session.head, target)
    session.head = target


def _check_out(session: Session, target: str, table: Owed, merge: Merge = merge_folder) -> None:
    store, goal = session.store, session.store.commits.snapshot(target)
    folders = [
        folder
        for folder in sorted({*session.snapshot.changed_folders(goal), *table})
        if disk_base(session, folder, table) != store.trees.files(goal, folder)
    ]
    pending = session.local("checkout")
    if folders and target != session.head and session.writable:
        store.objects.flush()
        pending.set(start=session.head, target=target, owed=table)
    dates = cache(partial(_dates, session, target))
    vacated = store.meta(goal).vacated() if any(folder not in goal.folders for folder in folders) else {}
    planted = _plant(session, goal, folders, lambda blob: dates().get(blob.id))
    left: Owed = {}
    problems, revived = [], []
    for done, folder in enumerate(folders):
        session.progress("Checking out", done, len(folders))
        if folder in planted:
            continue
        base, files = disk_base(session, folder, table), store.trees.files(goal, folder)
        if folder in vacated and not files:
            # Pointers still name it. It is swept and retired like a native folder.
            Base(session, session.layout.in_store(folder), "").save(base)
            session.findings.problems_of(("held", folder), [])
            continue
        if not base and (swept := Base(session, session.layout.in_store(folder), "")).exists():
            base = swept.load({})  # It was vacated, and is in use again before it was retired.
            revived.append(swept)
        if has_held_deletions(session, folder):  # What arrives may lift the hold, and must not leave a wiped index.
            base = index_keeping_base(base, session.scan(session.layout.in_store(folder)).files)
        if holds_notes(folder):
            behind = session.change_folder(folder, base, files, merge=merge, dated=lambda blob: dates().get(blob.id))
        else:
            behind = _change_own_files(session, folder, base, files)
        for path, reason in behind.items():
            old = base.get(path)
            left.setdefault(folder, {})[path] = store.objects.add(BLOB, old.data, old.id) if old else None
            remedy = "The other devices keep it, and every `memsync sync` tries again."
            problems.append(Problem("skipped", session.shown(join(folder, path)), f"not checked out: {reason}", remedy))
    session.findings.problems_of("checkout", problems)
    _report_odd(session, goal)
    if left and session.writable:
        store.objects.flush()
    store.state.set(owed=left)
    if target != session.head:
        move_head(session, target)
    pending.set(start=None, target=None, owed=None)
    for swept in revived:
        swept.forget()


def _plant(session: Session, goal: Snapshot, folders: list[str], dated: Dated) -> set[str]:
    """Make the folders that are new here all at once, which is much quicker. Returns those that were made."""
    new = [folder for folder in folders if holds_notes(folder) and folder not in session.snapshot.folders]
    planted: set[str] = set()
    for start in range(0, len(new) if session.writable else 0, PLANTED_AT_ONCE):
        paths = {session.layout.in_store(folder): folder for folder in new[start : start + PLANTED_AT_ONCE]}
        wanted = {path: session.store.trees.files(goal, folder) for path, folder in paths.items()}
        planted.update(paths[path] for path in plant(wanted, session.now(), dated))
    session.touched.update(planted)
    return planted


def repair_own_files(session: Session, *, marker_is_intact: bool) -> None:
    """Put back what is missing or damaged on disk of `memsync.json` and `meta/`, from which a lost `.git` restarts."""
    if not marker_is_intact and (marker := session.files(ROOT).get(MARKER)):
        _change_own_files(session, ROOT, {}, {MARKER: marker})
    scan = session.scan(session.layout.in_store(META))
    settled = (scan.stamp, session.snapshot.folders.get(META))
    if not scan.stamp or session.cache.get("settled", META) != settled:
        damaged = {path: blob for path, blob in session.files(META).items() if scan.files.get(path) != blob}
        _change_own_files(session, META, {}, damaged)
        session.cache.put("settled", META, None if damaged else settled)


def _change_own_files(session: Session, folder: str, base: Files, target: Files) -> dict[str, str]:
    path, merge = session.layout.in_store(folder), partial(_replace_own_files, session)
    return session.reconcile(path, base, target, merge=merge, deep=folder != ROOT).behind


def _replace_own_files(session: Session, base: Files, disk: Files, target: Files) -> MergedFolder:
    """JSON cannot be merged by line, so an edit made by hand is saved and replaced."""
    paths = differing(base, target)
    edited = {p: disk[p] for p in paths if p in disk and disk[p] not in (base.get(p), target.get(p))}
    if edited:
        saved = session.back_up("store", edited)
        cause = f"it was damaged, or edited and not committed; that version is in {saved}"
        session.findings.notice(Problem("replaced", ", ".join(edited), cause))
    return MergedFolder(overlay(disk, {path: target.get(path) for path in paths}), [])


def _report_odd(session: Session, goal: Snapshot) -> None:
    """Say once, as it arrives, what is in the tree and will never be checked out."""
    trees = session.store.trees
    for folder in session.snapshot.changed_folders(goal):
        old = trees.contents(session.snapshot, folder).odd
        for place, entry in trees.contents(goal, folder).odd.items():
            is_litter = is_skipped(place[-1]) and place[-1].lower() not in (".", "..", ".git")
            is_own_folder = folder == ROOT and entry[0] == TREE_MODE and is_accepted(place[-1])
            harmless = is_litter or is_own_folder
            if old.get(place) != entry and not harmless:
                subject = os.path.join(session.shown(folder), *place)
                cause = "not checked out: it is a link, or its name is unsafe"
                session.findings.problem(Problem("unsafe", subject, cause, "Remove it from the remote with git."))


def _dates(session: Session, target: str) -> dict[str, float]:
    """When each arriving blob was first committed, as far back as is cheap to look."""
    commits, dates = session.store.commits, dict[str, float]()
    arriving = commits.since(target, [session.head])[-_DATED_COMMITS:]
    for position, commit in enumerate(arriving):
        parents = [commits[parent].tree for parent in commit.parents if position]
        for _, id in commits.trees.changed_files(commit.tree, parents):
            dates.setdefault(id, commit.time)
    return dates
