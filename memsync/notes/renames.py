"""Finding the notes that were renamed, and keeping a forgotten one from coming back with a rename or an edit."""

import posixpath
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from memsync.notes.blob import INDEX_FILES, Blob, Files
from memsync.notes.header import pick, split_note
from memsync.notes.lines import is_text, is_wordy, read_lines

_STOCK = 20  # A line that more new files than this share says nothing about any of them.
_TELLING = 20  # Fewer characters than this can be shared by chance.


def find_renames(gone: Iterable[tuple[str, Blob]], new: Files) -> dict[str, str]:
    """The new path of each vanished file that has one. A file may be given in several versions."""
    versions = sorted(set(gone), key=lambda version: (version[0], version[1].id))
    if not versions or not new:
        return {}
    renames: dict[str, str] = {}
    copies: dict[Blob, dict[str, None]] = {}
    for path in sorted(new):
        copies.setdefault(new[path], {})[path] = None
    for path, blob in versions:
        if path not in renames and (options := copies.get(blob)):
            namesakes = (
                option for option in islice(options, _STOCK) if posixpath.basename(option) == posixpath.basename(path)
            )
            renames[path] = next(namesakes, next(iter(options)))
            del options[renames[path]]
    versions = [(path, blob) for path, blob in versions if path not in renames]
    taken = set(renames.values())
    if versions:
        for _, old, path in sorted(_likenesses(versions, {path: new[path] for path in new.keys() - taken})):
            if old not in renames and path not in taken:
                renames[old] = path
                taken.add(path)
    return renames


def _likenesses(versions: list[tuple[str, Blob]], new: Files) -> list[tuple[float, str, str]]:
    """How far apart each old and new file are, for those where the new has half of the old."""
    said = {path: _statements(blob) for path, blob in new.items()}
    holders: dict[str, list[str]] = {}
    for path, statements in said.items():
        for statement in statements:
            holders.setdefault(statement, []).append(path)
    found = []
    for old, blob in versions if new else ():
        statements = _statements(blob)
        counts, sizes, size = Counter[str](), Counter[str](), sum(map(len, statements))
        for statement in statements:
            paths = holders.get(statement, [])
            for path in paths if len(paths) <= _STOCK else ():
                counts[path] += 1
                sizes[path] += len(statement)
        for path, count in counts.items():
            share = max(count / len(statements), sizes[path] / size if sizes[path] >= _TELLING else 0)
            if share > 0.5 and posixpath.splitext(old)[1].lower() == posixpath.splitext(path)[1].lower():
                found.append((-share - count / len(said[path]), old, path))
    return found


def _statements(blob: Blob) -> set[str]:
    """What a note says. Its type and stamps are left out, because unrelated notes share them."""
    if not is_text(blob.data):
        return set()
    lines = [*pick(blob.data, ["name", "description"]).values(), *read_lines(split_note(blob.data)[1])]
    return {line.strip() for line in set(lines) if is_wordy(line)}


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
