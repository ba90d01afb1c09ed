"""Epochs: how one device's `forget` replaces history on all of them."""

from memsync.engine.checkout import owed
from memsync.engine.messages import OVERLAP, REPLACES, message, open_overlaps
from memsync.engine.session import Session
from memsync.notes.blob import INDEX_FILES, Blob, Files
from memsync.notes.renames import find_renames
from memsync.reports import Problem
from memsync.store.layout import epoch_of, with_marker
from memsync.store.merge import merge_snapshots, relocate
from memsync.store.trees import Snapshot, holds_notes


def replaced_commits(session: Session, head: str) -> set[str]:
    """The commits of earlier epochs that a history stands in for."""
    roots = (commit for commit in session.store.commits.walk(head) if not commit.parents)
    return {id for root in roots for id in root.trailers(REPLACES)}


def new_root(session: Session, head: str, snapshot: Snapshot, *, shared: bool) -> str:
    """A commit of a snapshot with no past. A history that no other device has needs no new epoch."""
    store = session.store
    marker = store.marker(snapshot) or {}
    snapshot = with_marker(store.trees, snapshot, {**marker, "epoch": epoch_of(marker) + shared})
    replaced = replaced_commits(session, head) | {commit.id for commit in store.commits.walk(head)}
    text = message(session, "forget all history", snapshot, open_overlaps(session))
    text += "\n" * (f"{OVERLAP}: " in text) + "\n".join(f"{REPLACES}: {id}" for id in sorted(replaced))
    return session.create_commit(snapshot, [], text)


def onto_higher_epoch(session: Session, head: str, theirs: str) -> str:
    """The commit that takes the new history, with only what this device changed since it last synced."""
    store, commits = session.store, session.store.commits
    target, replaced = commits.snapshot(theirs), replaced_commits(session, theirs)
    if store.state.get("recovered"):  # What it changed since cannot be told from what was forgotten.
        back_up_difference(session, session.snapshot, target, "its notes are from before a `memsync forget`")
        return theirs
    if store.state.get("synced") not in (None, *replaced):
        back_up_difference(session, session.snapshot, target, "a `memsync forget` had not seen its last sync")
    base = commits.snapshot(next((commit.id for commit in commits.walk(head) if commit.id in replaced), None))
    vacated = store.meta(target).vacated()
    sides = [relocate(store.trees, side, vacated).snapshot for side in (base, session.snapshot)] + [target]
    for folder in filter(holds_notes, sides[0].changed_folders(sides[1])):
        versions = _keeping_forgotten(*(store.trees.files(side, folder) for side in sides))
        sides = [store.trees.with_files(side, {folder: files}) for side, files in zip(sides, versions, strict=True)]
    merged, overlaps = merge_snapshots(store.trees, *sides)
    merged = with_marker(store.trees, merged, store.marker(target) or {})
    if merged == target:
        return theirs
    return session.create_commit(merged, [theirs], message(session, "merge", merged, overlaps))


def _keeping_forgotten(base: Files, ours: Files, kept: Files) -> tuple[Files, Files, Files]:
    """The three sides of a folder's merge, such that no file which the new history lacks comes back whole.

    An edit or a rename beats a delete. So the base knows of our rename, and our edit meets an empty file.
    """
    gone = {path: blob for path, blob in base.items() if path not in kept and path not in INDEX_FILES}
    edited = [path for path in gone if path in ours and ours[path] != base[path] and b"\0" not in ours[path].data]
    arrived = {path: blob for path, blob in kept.items() if path not in base and path not in ours}
    moves = find_renames([(path, base[path]) for path in edited], arrived)
    emptied = dict.fromkeys(set(edited) - moves.keys(), Blob.of(b""))
    blobs = set(gone.values()) - set(kept.values())
    base = {**{path: blob for path, blob in ours.items() if blob in blobs}, **base}
    base, ours = ({moves.get(path, path): blob for path, blob in side.items()} for side in (base, ours))
    return base, ours, {**kept, **emptied}


def back_up_difference(session: Session, leaving: Snapshot, staying: Snapshot, why: str) -> None:
    """Save the files of one snapshot that another does not have as they are."""
    files = {path: old for path, old, _ in session.store.trees.changes(leaving, staying) if old}
    if files:
        cause = f"{why}, so the notes that differed were saved in {session.back_up('before-forget', files)}"
        session.findings.notice(Problem("backed-up", session.shown(""), cause))


def drop_old_history(session: Session) -> None:
    """Remove the objects of earlier epochs, if any are still here."""
    store = session.store
    if session.writable and session.head and store.state.get("purge"):
        store.drop_history(session.head, [id for ids in owed(session).values() for id in ids.values() if id])
        store.state.set(purge=None)
