"""The three-way merge of a set-up's folder. Markdown unites as notes do, settings by their parts, and scripts never."""

import json
from contextlib import suppress
from typing import Any

from memsync.notes.blob import Blob, Files, ancestors
from memsync.notes.folder import MergedFolder, follow_renames, merge_text, other_name
from memsync.notes.header import split_note
from memsync.notes.lines import filled, read_lines

LONGEST_HEADER = 1 << 16  # Of a skill, a command or an agent. A longer one is neither checked nor united.
_ABSENT: Any = object()


def merge_setup(base: Files, ours: Files, theirs: Files, *, values: bool, again: bool) -> MergedFolder:
    """Where two versions cannot be united, one stays and the other gets its `other_name`."""
    if ours in (base, theirs) or theirs == base:
        return MergedFolder(dict(theirs if ours == base else ours), [])
    # Two settings with equal values are not one that was renamed.
    old, left, right = (base, ours, theirs) if values else follow_renames(base, ours, theirs)
    files, overlaps = _edited_skills(old, ours, left, right) | _edited_skills(old, theirs, right, left), []
    for path in sorted(left.keys() | right.keys()):
        was, one, other = old.get(path), left.get(path), right.get(path)
        if one is None or other is None:
            if (survivor := one or other) and survivor != was:
                files[path] = survivor
            continue
        if one.id == other.id or (was and was.id in (one.id, other.id)):
            result = other if was and was.id == one.id else one
        elif _can_be_united(path, one, other) and (text := merge_text(was, one, other, again)):
            result = text[0]
            overlaps += [path] if text[1] and (was or not _are_separate_instructions(path, one, other)) else []
        else:
            versions = _merge_value(was, one, other) if values else {one, other}
            # The version that has been set aside before goes there again.
            known = left.keys() | right.keys()
            *aside, result = sorted(versions, key=lambda blob: (other_name(path, blob) not in known, blob.id))
            files |= {other_name(path, blob): blob for blob in aside}
        files[path] = result.with_bit(_merge_bit(was.executable if was else None, one.executable, other.executable))
    folders = {folder for path in files for folder in ancestors(path)}
    for path in sorted(folders & files.keys()):
        files[other_name(path, files[path])] = files[path]
        del files[path]
    return MergedFolder(files, overlaps)


def _can_be_united(path: str, *versions: Blob) -> bool:
    return path.lower().endswith(".md") and all(len(split_note(blob.data)[0]) <= LONGEST_HEADER for blob in versions)


def _are_separate_instructions(path: str, one: Blob, other: Blob) -> bool:
    """Whether two machines each wrote their own `CLAUDE.md`. Neither rewrote the other's, so both simply stay."""
    lines = [set(filled(read_lines(blob.data))) for blob in (one, other)]
    return path in ("CLAUDE.md", "CLAUDE.local.md") and len(lines[0] & lines[1]) * 2 <= min(map(len, lines))


def _edited_skills(base: Files, whole: Files, side: Files, other: Files) -> dict[str, Blob]:
    """The skills that one side edited and the other removed. Each stays whole, since a part of one does not work.

    `side` is `whole` without the files that have followed a rename.
    """
    skills = {path.partition("/")[0] for path in base if path.partition("/")[2].upper() == "SKILL.MD"}
    edited = {path.partition("/")[0] for path, blob in side.items() if blob != base.get(path)}
    kept = skills.intersection(edited).difference(path.partition("/")[0] for path in other)
    return {path: blob for path, blob in whole.items() if path.partition("/")[0] in kept}


def _merge_bit(base: bool | None, ours: bool | None, theirs: bool | None) -> bool | None:
    changed = {bit for bit in (ours, theirs) if bit not in (base, None)}
    return any(changed) if changed else base


def dump_value(value: object) -> bytes:
    """A setting's value as the store keeps it: the same bytes, however each device's file is laid out."""
    return (json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def _merge_value(base: Blob | None, ours: Blob, theirs: Blob) -> set[Blob]:
    """The united value. If both sides set one thing differently there are two, which differ only in that."""
    with suppress(ValueError, RecursionError):
        one, other = (json.loads(blob.data) for blob in sorted((ours, theirs), key=lambda blob: blob.id))
        if isinstance(one, dict) and isinstance(other, dict):
            old = json.loads(base.data) if base else _ABSENT
            return {Blob.of(dump_value(_unite(old, one, other, first))) for first in (True, False)}
    return {ours, theirs}


def _unite(base: Any, one: Any, other: Any, first: bool) -> Any:
    """Objects unite by key and lists by item. Where both sides set one thing differently, `first` chooses `one`."""
    if one == base or other in (base, one):
        return other if one == base else one
    if one is _ABSENT or other is _ABSENT:  # An edit beats a removal, but only with what it changed.
        kept = other if one is _ABSENT else one
        return _unite(base, kept, type(kept)(), first) if isinstance(kept, dict | list) else kept
    if isinstance(one, dict) and isinstance(other, dict):
        old = base if isinstance(base, dict) else {}
        parts = {
            key: _unite(old.get(key, _ABSENT), one.get(key, _ABSENT), other.get(key, _ABSENT), first)
            for key in {**one, **other}
        }
        return {key: value for key, value in parts.items() if value is not _ABSENT}
    if isinstance(one, list) and isinstance(other, list):
        return _unite_lists(base if isinstance(base, list) else [], one, other)
    return one if first else other


def identity(item: object) -> str:
    """The same for equal items of a list, and unlike them it can be hashed."""
    return repr(item) if isinstance(item, str) else json.dumps(item, sort_keys=True)


def _unite_lists(base: list[Any], one: list[Any], other: list[Any]) -> list[Any]:
    before, left, right = (set(map(identity, side)) for side in (base, one, other))
    kept = (left | right) - before | left & right
    items = [item for item in one + [item for item in other if identity(item) not in left] if identity(item) in kept]
    # A side that has them all keeps its order, so that merging again changes nothing.
    complete = [side for side, has in ((one, left), (other, right)) if len(side) == len(items) and kept <= has]
    return min(complete, key=dump_value, default=items)
