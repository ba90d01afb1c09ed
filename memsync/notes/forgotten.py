"""Merging so that a file which a `forget` left out does not come back with an edit to it."""

from memsync.notes.blob import INDEX_FILES, Blob, Files
from memsync.notes.renames import find_renames


def keeping_forgotten(base: Files, ours: Files, kept: Files) -> tuple[Files, Files, Files]:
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
