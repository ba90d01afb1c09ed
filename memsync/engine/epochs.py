"""Epochs: how one device's `forget` replaces history on all of them."""

from memsync.engine.checkout import owed
from memsync.engine.messages import message, open_overlaps
from memsync.engine.session import Session
from memsync.notes.blob import INDEX_FILES, Blob, Files
from memsync.notes.renames import find_renames
from memsync.reports import Problem
from memsync.store import lineage
from memsync.store.commits import Commits
from memsync.store.layout import epoch_of, with_marker
from memsync.store.lineage import Meeting
from memsync.store.merge import merge_snapshots, relocate
from memsync.store.trees import Snapshot, Trees, holds_notes


def new_root(session: Session, head: str, snapshot: Snapshot, *, shared: bool) -> str:
    """A commit of a snapshot with no past. A history that no other device has needs no new epoch."""
    store = session.store
    marker = store.marker(snapshot) or {}
    snapshot = with_marker(store.trees, snapshot, {**marker, "epoch": epoch_of(marker) + shared})
    trailers = lineage.ending_trailers(store.commits, head, snapshot)
    text = message(session, "forget all history", snapshot, open_overlaps(session), trailers)
    return session.create_commit(snapshot, [], text)


def across_epochs(session: Session, head: str, theirs: str, meeting: Meeting) -> str:
    """The commit that unites two histories without what either has ended, but with the work done on top of that."""
    store, commits = session.store, session.store.commits
    base = _base(commits, meeting.bases) if meeting.bases else lineage.remembered_base(commits, head, theirs)
    ours, incoming = commits.snapshot(head), commits.snapshot(theirs)
    our_epoch, their_epoch = (epoch_of(store.marker(side)) for side in (ours, incoming))
    if meeting.ours_ended:
        base, ours, incoming = _without_forgotten(store.trees, base, ours, incoming, store.meta(incoming).vacated())
    if meeting.theirs_ended:
        base, incoming, ours = _without_forgotten(store.trees, base, incoming, ours, store.meta(ours).vacated())
    merged, overlaps = merge_snapshots(store.trees, base, ours, incoming)
    # The first release follows a replaced history only if the epoch rises.
    epoch = max(our_epoch, their_epoch + meeting.theirs_ended)
    merged = with_marker(store.trees, merged, {**(store.marker(merged) or {}), "epoch": epoch})
    if len(meeting.parents) == 1 and merged == commits.snapshot(meeting.parents[0]):
        return meeting.parents[0]
    session.findings.overlaps.update(overlaps)
    trailers = [f"{lineage.REPLACES}: {id}" for id in meeting.unnamed]
    return session.create_commit(merged, meeting.parents, message(session, "merge", merged, overlaps, trailers))


def _base(commits: Commits, bases: list[str]) -> Snapshot:
    """Several newest common commits, as one snapshot."""
    first, *others = bases
    base = commits.snapshot(first)
    for other in others:
        ancestor = commits.snapshot(commits.merge_base(first, other))
        base = merge_snapshots(commits.trees, ancestor, base, commits.snapshot(other)).snapshot
    return base


def _without_forgotten(
    trees: Trees, base: Snapshot, ended: Snapshot, kept: Snapshot, vacated: dict[str, str]
) -> tuple[Snapshot, Snapshot, Snapshot]:
    base, ended = (relocate(trees, side, vacated).snapshot for side in (base, ended))
    for folder in filter(holds_notes, base.changed_folders(ended)):
        sides = (base, ended, kept)
        versions = _keeping_forgotten(*(trees.files(side, folder) for side in sides))
        base, ended, kept = (trees.with_files(s, {folder: files}) for s, files in zip(sides, versions, strict=True))
    return base, ended, kept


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
