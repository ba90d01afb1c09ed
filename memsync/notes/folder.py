"""The three-way merge of a memory folder. Most merges only choose between files, so the union is imported late."""

import posixpath
import re
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from memsync.notes.blob import INDEX_FILES, MAX_FILE_BYTES, Blob, Files, ancestors, differing, is_note, overlay
from memsync.notes.lines import MAX_INDEX_LINES, MAX_LINES, is_text, is_workable
from memsync.notes.renames import find_renames, keeping_forgotten

_MAX_STEM_BYTES = 160
# Of two versions that cannot be united, the one that does not stay is kept in the store under such a name.
OTHER_SUFFIX = ".memsync-other"
_OTHER = r"(.*)\.[0-9a-f]{8}\.memsync-other"


class MergedFolder(NamedTuple):
    """The merged files, and the paths at which both sides rewrote the same text."""

    files: dict[str, Blob]
    overlaps: list[str]


def merge_folder(base: Files, ours: Files, theirs: Files, *, again: bool = False) -> MergedFolder:
    """Unite two versions of a folder. It makes up no index entry. For `again`, see `union.merge`."""
    if ours in (base, theirs) or theirs == base:
        return MergedFolder(dict(theirs if ours == base else ours), [])
    old, left, right = follow_renames(base, ours, theirs)
    as_list = _index_needs_merging(old, left, right)
    files, overlaps, unmerged = {}, [], {}
    for path in sorted((left.keys() | right.keys()) - set(INDEX_FILES if as_list else ())):
        was, one, other = old.get(path), left.get(path), right.get(path)
        if one == was or other in (was, one):
            result = other if one == was != other else one
        elif one is None or other is None:
            result = one or other
        elif merged := merge_text(was, one, other, again):
            result = merged[0]
            overlaps += [path] if merged[1] else []
        else:
            # The version that has been set aside before goes there again.
            aside, result = sorted((one, other), key=lambda blob: (not _is_aside(path, blob, left, right), blob.id))
            unmerged[path] = aside
        if result is not None:
            files[path] = result
    if as_list:
        from memsync.notes.index_merge import merge_index

        index, reworded = merge_index(base, ours, theirs, files, again=again)
        files.update(index)
        overlaps += reworded
    folders = {folder for path in files for folder in ancestors(path)}
    for path, blob in [*unmerged.items(), *((path, files.pop(path)) for path in sorted(folders & files.keys()))]:
        name = next(name for name in _aside_names(path, blob) if files.get(name, blob) == blob and name not in folders)
        files.setdefault(name, blob)
        overlaps.append(path if path in files else name)
    return MergedFolder(files, sorted(set(overlaps)))


def merge_past_a_forget(base: Files, kept: Files, ours: Files) -> MergedFolder:
    """`merge_folder` of our changes into a folder from which a `forget` may have removed what they started from."""
    base, ours, kept = keeping_forgotten(base, ours, kept)
    return merge_folder(base, kept, ours)


def sweep_base(base: Files, source: Files) -> dict[str, Blob]:
    """The base with which merging `source` in removes no note and no index line."""
    kept = {path: blob for path, blob in base.items() if path in source}
    empty = Blob.of(b"")
    kept.update({path: empty for path in kept if source[path] == empty and is_note(path)})  # Cut to nothing.
    if any(kept[path] != source[path] for path in INDEX_FILES if path in kept):
        if not _indexes_are_workable(base, source):
            return {path: blob for path, blob in kept.items() if path not in INDEX_FILES or blob == source[path]}
        from memsync.notes.index_merge import without_removed_lines

        kept.update(without_removed_lines(base, source))
    return kept


def renamed(base: Files, now: Files) -> dict[str, Blob]:
    """The notes of a base that live on under another name."""
    gone = [(path, blob) for path, blob in base.items() if path not in now and is_note(path)]
    new = {path: blob for path, blob in now.items() if path not in base}
    if not (gone and new):
        return {}
    return {path: base[path] for path in find_renames(gone, new)}


def index_keeping_base(base: Files, disk: Files) -> dict[str, Blob]:
    """The base with which a merge into `disk` brings back the index lines that it has dropped."""
    kept = sweep_base(base, disk)
    return overlay(base, {path: kept.get(path) for path in INDEX_FILES})


def follow_renames(base: Files, ours: Files, theirs: Files) -> tuple[Files, Files, Files]:
    """The three folders, with each file that one side renamed and the other changed under its new name in all."""
    old, sides = dict(base), (dict(ours), dict(theirs))
    moves: list[tuple[str, str, int]] = []
    for number, (mover, other) in enumerate(((ours, theirs), (theirs, ours))):
        gone = base.keys() - mover.keys() - set(INDEX_FILES)
        new = {path: mover[path] for path in mover.keys() - base.keys() - set(INDEX_FILES)}
        edited = [
            (path, side[path]) for path in gone if other.get(path, base[path]) != base[path] for side in (base, other)
        ]
        own = {path: blob for path, blob in new.items() if path not in other}
        if edited and own:
            # A file that the mover renamed as it was is spoken for, however like an edited one it is.
            quiet = {base[path] for path in gone} - {blob for _, blob in edited}
            renames = find_renames(edited, {path: blob for path, blob in own.items() if blob not in quiet})
            moves += [(source, target, 1 - number) for source, target in renames.items()]
    for source, target, follower in sorted(moves):
        old[target], sides[follower][target] = base[source], sides[follower].pop(source)
    return old | _renamed_bases(base, ours, theirs), *sides


def _renamed_bases(base: Files, ours: Files, theirs: Files) -> dict[str, Blob]:
    """A base for each name that is new on both sides, where either side has renamed a file to it."""
    shared = [path for path in (ours.keys() & theirs.keys()) - {*base, *INDEX_FILES} if ours[path] != theirs[path]]
    sources = {*differing(base, ours), *differing(base, theirs)}.intersection(base) - set(INDEX_FILES) if shared else ()
    if not sources:
        return {}
    versions = [(path, base[path]) for path in sources]
    left, right = (
        set(find_renames(versions, {path: side[path] for path in shared}).items()) for side in (ours, theirs)
    )
    bases = {target: common_part(base[source], ours[target], theirs[target]) for source, target in sorted(left | right)}
    # Only if both made this same rename has a side removed what its file lacks. Otherwise it may be in another file.
    agreed = {target: base[source] for source, target in left & right if source not in ours and source not in theirs}
    return {target: blob for target, blob in bases.items() if blob.data} | agreed


def common_parts(folder: Files, other: Files) -> dict[str, Blob]:
    """`common_part` for each file that two folders have, and have something of in common."""
    parts = {path: common_part(blob, other[path]) for path, blob in folder.items() if path in other}
    return {path: blob for path, blob in parts.items() if blob.data or folder[path] == other[path]}


def common_part(version: Blob, *others: Blob) -> Blob:
    """A version with only the lines that the others have too: a base with which a merge removes none of theirs."""
    if all(other == version for other in others):
        return version
    if not all(is_text(blob.data) for blob in (version, *others)):
        return Blob.of(b"")
    lines = set.intersection(*(set(other.data.splitlines()) for other in others))
    return Blob.of(b"".join(line for line in version.data.splitlines(True) if line.rstrip(b"\r\n") in lines))


def _index_needs_merging(base: Files, ours: Files, theirs: Files) -> bool:
    """Whether both sides changed the index, or an edit has saved a note whose entry went with it."""
    old, left, right = ([side.get(path) for path in INDEX_FILES] for side in (base, ours, theirs))
    if left == right:
        return False
    if old in (left, right):
        both_changed = set(differing(base, ours)).intersection(differing(base, theirs))
        if not any(is_note(path) and (path in ours) != (path in theirs) for path in both_changed):
            return False
    return _indexes_are_workable(base, ours, theirs)


def _indexes_are_workable(*folders: Files) -> bool:
    blobs = [folder[path] for folder in folders for path in INDEX_FILES if path in folder]
    return all(is_workable(blob.data, MAX_INDEX_LINES) for blob in blobs)


def merge_text(base: Blob | None, ours: Blob, theirs: Blob, again: bool) -> tuple[Blob, bool] | None:
    """The union of two versions of a file and whether it is an overlap, or None if they cannot be united."""
    from memsync.notes.union import merge

    if not all(is_workable(side.data, MAX_LINES) for side in (ours, theirs)):
        return None
    old = base.data if base and is_workable(base.data, MAX_LINES) else None
    # With no base, texts that share most of their lines are two versions of one: it was deleted, and came back twice.
    data, overlap = merge(old, ours.data, theirs.data, again=again or old is None)
    if len(data) > MAX_FILE_BYTES:  # It could not be synced, so both versions are kept instead.
        return None
    return next((side for side in (ours, theirs) if side.data == data), None) or Blob.of(data), overlap


def _is_aside(path: str, blob: Blob, ours: Files, theirs: Files) -> bool:
    name = next(_aside_names(path, blob))
    return blob in (ours.get(name), theirs.get(name))


def _aside_names(path: str, blob: Blob) -> Iterator[str]:
    """Names for a file that cannot keep its own: `plan-1a2b3c4d.png` and, should that be taken, others like it."""
    folder, name = posixpath.split(path)
    stem, extension = posixpath.splitext(name)
    if len(extension) > 16:
        stem, extension = name, ""
    stem = stem.encode(errors="replace")[:_MAX_STEM_BYTES].decode(errors="ignore")
    for number in count(1):
        yield posixpath.join(folder, f"{stem}-{blob.id[:8]}{f'-{number}' if number > 1 else ''}{extension}")


def other_name(path: str, blob: Blob) -> str:
    """Where the store keeps the version of a file that did not stay."""
    return f"{path}.{blob.id[:8]}{OTHER_SUFFIX}"


def original_of(path: str) -> str | None:
    """The reverse of `other_name`. None for any other path."""
    match = re.fullmatch(_OTHER, path) if path.endswith(OTHER_SUFFIX) else None
    return match[1] if match else None


def without_others(files: Files) -> dict[str, Blob]:
    """A folder with only the versions that stayed."""
    return overlay(files, {path: None for path in files if original_of(path)})
