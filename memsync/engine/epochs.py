"""Epochs: how one device's `forget` replaces history on all of them."""

from memsync.engine.checkout import owed
from memsync.engine.messages import OVERLAP, REPLACES, message, open_overlaps
from memsync.engine.session import Session
from memsync.notes.blob import INDEX_FILES, Blob
from memsync.reports import Problem
from memsync.store.layout import epoch_of, with_marker
from memsync.store.merge import merge_snapshots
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
    # An edit or a rename beats a delete, which would bring a forgotten file back whole. So the base knows of
    # the rename, and the edit meets an empty file.
    emptied, renamed = {}, {}
    for folder in filter(holds_notes, base.changed_folders(session.snapshot)):
        old, ours, kept = (store.trees.files(side, folder) for side in (base, session.snapshot, target))
        forgotten = {path: blob for path, blob in old.items() if path not in kept and path not in INDEX_FILES}
        edited = [p for p in forgotten if p in ours and ours[p] != old[p] and b"\0" not in ours[p].data]
        emptied[folder] = {**kept, **dict.fromkeys(edited, Blob.of(b""))}
        blobs = set(forgotten.values()) - set(kept.values())
        renamed[folder] = {**{path: blob for path, blob in ours.items() if blob in blobs}, **old}
    base = store.trees.with_files(base, renamed)
    merged, overlaps = merge_snapshots(store.trees, base, session.snapshot, store.trees.with_files(target, emptied))
    merged = with_marker(store.trees, merged, store.marker(target) or {})
    if merged == target:
        return theirs
    return session.create_commit(merged, [theirs], message(session, "merge", merged, overlaps))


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
