"""Starting a store's history: for the first time, or again after its `.git` was damaged or lost."""

import os
from collections.abc import Mapping
from itertools import islice

from memsync.disk import atomic, state
from memsync.engine.checkout import advance, repair_own_files, resume
from memsync.engine.commit import store_folders
from memsync.engine.messages import message
from memsync.engine.session import Session
from memsync.errors import DamagedError
from memsync.notes.blob import Blob, Files
from memsync.notes.folder import common_part
from memsync.reports import Problem
from memsync.store.layout import MARKER, check_format, read_records, with_marker, with_records
from memsync.store.lineage import RESTARTS
from memsync.store.repository import BRANCH, Store
from memsync.store.trees import EMPTY, GLOBAL, META, Snapshot, holds_notes

_SEARCHED_COMMITS = 2000


def prepare(session: Session) -> None:
    """Make the store ready for a round, finishing whatever a killed run left."""
    store, where = session.store, session.shown("")
    on_disk = state.load(session.layout.in_store(MARKER))
    check_format(on_disk, where)
    if session.writable:
        if not os.path.isdir(store.path):  # The bases speak of notes that it no longer has.
            for name in atomic.names_in(bases := os.path.join(session.layout.local, "bases")):
                atomic.remove(os.path.join(bases, name))
        store.create()
    if os.path.exists(os.path.join(store.git_dir, "HEAD")):
        store.check_idle()
    if session.writable:
        store.wait_for_git(crashed=session.crashed)
        store.check_objects()
    if session.state.get("has_met_remote") and not store.state.get("tip") and store.ref(BRANCH):
        raise DamagedError(store.git_dir, "the record of what has been checked out is lost")
    resume(session)
    if session.head is None:
        scans = (session.scan(session.layout.in_store(folder)) for folder in store_folders(session))
        session.state.set(has_met_remote=None)
        records = read_records(session.scan(session.layout.in_store(META)).files)
        # Notes with none of our files beside them are new: a pointer has outlived the store.
        recovered = bool(session.config.remote and (on_disk or records)) and any(scan.paths for scan in scans)
        store.state.set(recovered=recovered, synced=None, tip=None)
        snapshot = with_records(store.trees, with_marker(store.trees, EMPTY, on_disk), records)
        trailers = [f"{RESTARTS}: from the notes on disk"] if recovered else []
        advance(
            session, session.create_commit(snapshot, [], message(session, "start the store", snapshot, (), trailers))
        )
    check_format(store.marker(session.snapshot) or {}, where)
    if session.writable:
        atomic.make_folder(session.layout.in_store(GLOBAL))
        repair_own_files(session, marker_is_intact=on_disk == store.marker(session.snapshot))


def set_aside(session: Session, damage: DamagedError) -> None:
    """Move a damaged `.git` to `backups/`. The notes on disk stay, and `prepare` starts from them."""
    session.store.objects.close()
    session.cache.clear()
    session.local("checkout").set(start=None, target=None, owed=None)
    atomic.move_folder(session.store.git_dir, saved := session.backup_path("damaged-git"))
    session.store, session.head = Store(session.layout.store, session.cache, writable=True), None
    cause = f"{damage.problem.cause}, so its history was moved to {session.layout.shorten(saved)} and rebuilt"
    session.findings.notice(Problem("repaired", session.shown(""), cause, "Your notes were not touched."))


def best_match(session: Session, theirs: str) -> Snapshot:
    """A merge base for notes that lost their history: of each, the version in `theirs` that it best matches.

    It holds only lines that the disk has too, so what the disk lacks is never read as removed.
    """
    ours = {folder: session.files(folder) for folder in _differing(session, theirs)}
    return session.store.trees.with_files(EMPTY, _matches(session, theirs, ours))


def held_matches(session: Session, theirs: str) -> dict[str, dict[str, Blob]]:
    """The same for the checkout of files that are held: a secret that was allowed in the lost history is new again."""
    held = {}
    for folder in _differing(session, theirs):
        disk, committed = session.scan(session.layout.in_store(folder)).files, session.files(folder)
        if files := {path: blob for path, blob in disk.items() if path not in committed}:
            held[folder] = files
    return _matches(session, theirs, held)


def _differing(session: Session, theirs: str) -> list[str]:
    return list(filter(holds_notes, session.snapshot.changed_folders(session.store.commits.snapshot(theirs))))


def _matches(session: Session, theirs: str, ours: Mapping[str, Files]) -> dict[str, dict[str, Blob]]:
    commits, trees, folders = session.store.commits, session.store.trees, list(ours)
    versions: dict[tuple[str, str], dict[Blob, None]] = {}
    seen = set()
    for commit in islice(commits.walk(theirs), _SEARCHED_COMMITS) if folders else ():
        snapshot = commits.snapshot(commit.id)
        for folder in folders:
            if (folder, snapshot.folders.get(folder)) not in seen:
                seen.add((folder, snapshot.folders.get(folder)))
                for path, blob in trees.files(snapshot, folder).items():
                    if path in ours[folder]:
                        versions.setdefault((folder, path), {})[blob] = None
    base = {folder: dict[str, Blob]() for folder in folders}
    for (folder, path), candidates in versions.items():
        base[folder][path] = _best_base(ours[folder][path], list(candidates))
    return base


def _best_base(ours: Blob, candidates: list[Blob]) -> Blob:
    if ours in candidates:
        return ours
    lines = set(ours.data.splitlines())
    nearest = min(reversed(candidates), key=lambda blob: len(lines.symmetric_difference(blob.data.splitlines())))
    return common_part(nearest, ours)
