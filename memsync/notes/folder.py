"""The three-way merge of a memory folder."""

from typing import NamedTuple

from memsync.notes.blob import INDEX_FILES, Blob, Files, is_note
from memsync.notes.union import merge


class MergedFolder(NamedTuple):
    """The merged files, and the paths at which both sides rewrote the same text."""

    files: dict[str, Blob]
    overlaps: list[str]


def merge_folder(base: Files, ours: Files, theirs: Files) -> MergedFolder:
    """Unite two versions of a folder. It writes no index entry that neither side had."""
    files, overlaps = {}, []
    for path in sorted(ours.keys() | theirs.keys()):
        old, left, right = base.get(path), ours.get(path), theirs.get(path)
        if left == old:
            result = right
        elif right in (old, left):
            result = left
        elif left and right:
            merged = merge(old.data if old else None, left.data, right.data)
            result = Blob.of(merged.data)
            if merged.overlap and is_note(path):
                overlaps.append(path)
        else:
            result = left or right
        if result:
            files[path] = result
    return MergedFolder(files, overlaps)


def sweep_base(base: Files, source: Files) -> dict[str, Blob]:
    """The base with which merging `source` in removes no note and no index line."""
    kept = {path: blob for path, blob in base.items() if path in source}
    for path in INDEX_FILES:
        if path in kept and kept[path] != source[path]:
            lines = set(source[path].data.splitlines())
            still = [line for line in kept[path].data.splitlines(keepends=True) if line.rstrip(b"\r\n") in lines]
            kept[path] = Blob.of(b"".join(still))
    return kept
