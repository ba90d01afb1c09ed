"""Pure: what to change in one folder of a pair, given the other and their base."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from memsync.disk.state import NOTHING
from memsync.notes.blob import INDEX_FILES, Blob, Files, is_note, overlay
from memsync.notes.folder import common_parts, index_keeping_base, renamed
from memsync.notes.guard import is_mass_deletion, vanished_files
from memsync.notes.kinds import FolderKind
from memsync.pairs.pair import Outward, Pair, Side

_EMPTY = Blob.of(b"")


class Direction(Enum):
    """Which folder is changed."""

    IN = "in"
    OUT = "out"


class Base(NamedTuple):
    """What both folders last had, as it looked outside, and the paths that the deletion guard holds."""

    files: Files = NOTHING
    held: tuple[str, ...] = ()


class Plan(NamedTuple):
    """Make the change from `before` to `after` in one folder, and then the base goes from `old` to `new`."""

    pair: Pair
    direction: Direction
    before: Files
    after: Files
    old: Base
    new: Base
    # What is passed over, with the reason.
    left: Mapping[str, str] = NOTHING
    # The edited files that are about to be replaced, and must be saved first.
    edited: Files = NOTHING
    # What the outside has and the pair leaves alone. It is no edit, so it saves nothing from being removed.
    unread: Mapping[str, str] = NOTHING

    @property
    def folder(self) -> str:
        """The folder that is changed."""
        return self.pair.inside if self.direction is Direction.IN else self.pair.outside


def plan(
    pair: Pair, direction: Direction, base: Base, outside: Side, inside: Side, *, allow_deletes: bool = False
) -> Plan:
    """What takes one folder's changes to the other."""
    if direction is Direction.IN:
        return _take_in(pair, base, outside, inside, allow_deletes)
    if pair.outward is Outward.REPLACE:
        return _replace(pair, base, outside, inside)
    return _give_out(pair, base, outside, inside)


def _take_in(pair: Pair, base: Base, outside: Side, inside: Side, allow_deletes: bool) -> Plan:
    strays = pair.view.strays(base.files, outside.files)
    now = overlay(outside.files, dict.fromkeys(strays))
    now |= {path: blob for path, blob in base.files.items() if outside.hidden(path)}
    before, held = base.files, tuple[str, ...]()
    if pair.kind.is_native:
        before = _without_wiped(before, base.held, now)
    if not allow_deletes and (held := held_deletions(base._replace(files=before), now, pair.kind.folder)):
        now = overlay(now, {path: before.get(path) for path in (*held, *INDEX_FILES)})
    before, after = pair.view.take_change(inside.files, before, now)
    return Plan(pair, Direction.IN, before, after, base, Base(now, held), left=strays)


def _without_wiped(base: Files, held: tuple[str, ...], now: Files) -> Files:
    """A native folder's base, less what Claude Code or a cleaning has taken away and nobody has deleted."""
    left = [path for path in base if is_note(path) and now.get(path, _EMPTY) != _EMPTY]
    if any(map(is_note, base.keys() - set(held))) and not left and not renamed(base, now):
        return {}
    if is_mass_deletion(base, now):  # In a folder that was wiped and filled again, a familiar name is another note.
        base = {**{path: blob for path, blob in base.items() if path not in now}, **common_parts(base, now)}
    return {path: blob for path, blob in base.items() if path not in INDEX_FILES or now.get(path, _EMPTY) != _EMPTY}


def held_deletions(base: Base, now: Files, kind: FolderKind) -> tuple[str, ...]:
    """The deletion guard. What was held stays held, or one new note would release a wiped folder's."""
    vanished = vanished_files(base.files, now)
    is_held = kind.is_mass_deletion(base.files, now) or not set(base.held).isdisjoint(vanished)
    return tuple(vanished) if is_held else ()


def _give_out(pair: Pair, base: Base, outside: Side, inside: Side) -> Plan:
    unknown = [path for path in {*base.files, *outside.files} if inside.hidden(path)]
    after = overlay(pair.view.show(inside.files), {path: base.files.get(path) for path in unknown})
    before = base.files
    if pair.kind.is_native:
        now = {**{path: blob for path, blob in before.items() if outside.hidden(path)}, **outside.files}
        before = _without_wiped(before, base.held, now)
    if base.held and after != before:  # What arrives may lift the hold, and must not leave a wiped index.
        before = index_keeping_base(before, outside.files)
    return Plan(pair, Direction.OUT, before, after, base, base._replace(files=after), unread=outside.unread)


def _replace(pair: Pair, base: Base, outside: Side, inside: Side) -> Plan:
    shown, ours = pair.view.show(inside.files), dict[str, Blob | None]()
    before, after, left, edited = {}, {}, {}, {}
    for path in sorted(base.files.keys() | shown.keys()):
        was, found, wanted = base.files.get(path), outside.files.get(path), shown.get(path)
        if reason := outside.hidden(path):
            left[path], ours[path] = reason, was
        elif found and found != wanted and not was:
            left[path], ours[path] = "a file of yours has this name", None
        elif found != wanted and not (found and wanted and was == wanted and pair.view.is_unedited(wanted, found)):
            before[path], after[path] = found, wanted
            if found and (found != was or pair.kind.is_last_copy):
                edited[path] = found
    new = Base(overlay(shown, ours))
    return Plan(pair, Direction.OUT, overlay({}, before), overlay({}, after), base, new, left, edited)


def unfinished(pair: Pair, direction: Direction, base: Base, proposed: Base, outside: Side, inside: Side) -> Plan:
    """The plan of a run that was killed on its way to the base `proposed`, whatever the source holds by now."""
    if pair.outward is Outward.REPLACE:  # Nothing needs merging: it is enough to know which files it wrote.
        written = {p: blob for p, blob in proposed.files.items() if p not in base.files or outside.files.get(p) == blob}
        return Plan(pair, direction, {}, {}, base, Base({**base.files, **written}))
    if direction is Direction.IN:
        return _take_in(pair, base, Side(proposed.files), inside, allow_deletes=True)._replace(new=proposed)
    return Plan(pair, direction, base.files, proposed.files, base, proposed, unread=outside.unread)


def with_held_put_back(base: Base, outside: Files) -> Base:
    """The base with which giving out writes again the files whose deletion is held."""
    return Base(overlay(index_keeping_base(base.files, outside), {path: outside.get(path) for path in base.held}))
