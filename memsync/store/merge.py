"""Merging snapshots. It works on git objects only."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from memsync.disk.names import MAX_DEPTH
from memsync.keys.meta import Meta, dump_record, merge_records, parse_record
from memsync.notes.blob import Blob, Files, differing, is_note, overlay
from memsync.notes.folder import common_part, merge_folder, sweep_base
from memsync.notes.index import reconcile_index
from memsync.store.layout import MARKER, epoch_of, format_of, raised, read_links, says_encrypted
from memsync.store.trees import (
    GLOBAL,
    META,
    ROOT,
    TREE_MODE,
    Contents,
    Entry,
    Place,
    Snapshot,
    Trees,
    holds_notes,
    is_memory,
    join,
    kind_of,
)

_Odd = Mapping[Place, Entry]
# Gives the shared commits from which either side's own commits start. Few merges need them.
Forks = Callable[[], Iterable[Snapshot]]


class MergedSnapshot(NamedTuple):
    """A snapshot, and the paths in it at which both sides rewrote the same text."""

    snapshot: Snapshot
    overlaps: list[str]


def relocate(trees: Trees, snapshot: Snapshot, vacated: Mapping[str, str]) -> MergedSnapshot:
    """Move the notes of folders that links have vacated into their owners' folders."""
    overlaps = []
    for folder, owner in vacated.items():
        if folder in snapshot.folders:
            sides = [trees.files(snapshot, owner), trees.files(snapshot, folder)]
            merged = merge_folder({}, *sides)
            snapshot = trees.with_files(snapshot, {owner: reconcile_index(merged.files, sides)})
            snapshot = trees.with_contents(snapshot, {folder: Contents({}, {})})
            overlaps += [join(owner, path) for path in merged.overlaps]
    return MergedSnapshot(snapshot, overlaps)


def _parted(snapshot: Snapshot, old: Meta, new: Meta) -> Snapshot:
    """Give each key that has left a group since `old` its copy of the group's folder, as `unlink` did."""
    copies = {
        new.folder(key): snapshot.folders[old.folder(key)]
        for link in old.links
        for key in (link.first, link.second)
        if old.folder(key) in snapshot.folders and old.owner(key) not in new.group(key)
    }
    return Snapshot({**copies, **snapshot.folders}, snapshot.rest)


def without_removals(trees: Trees, base: Snapshot, side: Snapshot) -> Snapshot:
    """The base with which merging a side in removes no file and no index line."""
    kept = {}
    for folder in base.changed_folders(side):
        old, new = trees.contents(base, folder), trees.contents(side, folder)
        odd = {place: entry for place, entry in old.odd.items() if place in new.odd}
        kept[folder] = Contents(sweep_base(old.files, new.files), odd)
    return trees.with_contents(base, kept)


def merge_snapshots(
    trees: Trees, base: Snapshot, ours: Snapshot, theirs: Snapshot, forks: Forks = tuple
) -> MergedSnapshot:
    """The three-way merge. Links apply to all three sides first, so that edits follow a move."""
    united, _ = _merge_folders(trees, base, ours, theirs, [ROOT, META], forks)
    links = read_links(trees, united)
    vacated = links.vacated()
    base, theirs = (_parted(side, read_links(trees, side), links) for side in (base, theirs))
    ours = _parted(united, read_links(trees, ours), links)
    base = relocate(trees, base, vacated).snapshot
    ours, our_overlaps = relocate(trees, ours, vacated)
    theirs, their_overlaps = relocate(trees, theirs, vacated)
    merged, overlaps = _merge_folders(
        trees, base, ours, theirs, list(filter(holds_notes, base.changed_folders(theirs))), forks
    )
    return MergedSnapshot(merged, sorted({*our_overlaps, *their_overlaps, *overlaps}))


def _merge_folders(
    trees: Trees, base: Snapshot, ours: Snapshot, theirs: Snapshot, folders: Sequence[str], forks: Forks
) -> MergedSnapshot:
    incoming, edited = set(base.changed_folders(theirs)), set(base.changed_folders(ours))
    taken, merged, overlaps = dict(ours.folders), {}, []
    for folder in sorted(incoming.intersection(folders, ours.changed_folders(theirs))):
        if folder not in edited and folder != ROOT:
            taken.pop(folder, None)
            taken.update({folder: theirs.folders[folder]} if folder in theirs.folders else {})
            continue
        old, left, right = (trees.contents(side, folder) for side in (base, ours, theirs))
        if holds_notes(folder):
            found = _missing_bases(old.files, left.files, right.files, _possible_origins(trees, base, forks, folder))
            united, clashes = kind_of(folder).merge({**found, **old.files}, left.files, right.files)
            files = kind_of(folder).indexed(united, [left.files, right.files, old.files])
            overlaps += [join(folder, path) for path in clashes]
        else:
            files = _merge_own_files(folder, old.files, left.files, right.files)
        merged[folder] = Contents(files, _merge_odd(trees, old.odd, left.odd, right.odd))
    return MergedSnapshot(trees.with_contents(Snapshot(taken, ours.rest), merged), overlaps)


def _possible_origins(trees: Trees, base: Snapshot, forks: Forks, folder: str) -> Iterator[Files]:
    """Where both sides may have got a note that the base lacks: by promoting it, or by editing it as it was deleted."""
    if folder == GLOBAL:
        yield from (trees.files(base, project) for project in filter(is_memory, base.folders))
    yield from (trees.files(fork, folder) for fork in forks())


def _missing_bases(base: Files, ours: Files, theirs: Files, origins: Iterable[Files]) -> dict[str, Blob]:
    """A base for each such note. It has only what both sides have kept, so a wrong guess removes nothing."""
    names = [name for name in differing(ours, theirs) if name in ours and name in theirs and name not in base]
    bases: dict[str, list[Blob]] = {name: [] for name in names if is_note(name)}
    for files in origins if bases else ():
        for name in bases.keys() & files.keys():
            bases[name].append(common_part(files[name], ours[name], theirs[name]))
    return {name: max(parts, key=lambda blob: (len(blob.data), blob.id)) for name, parts in bases.items() if parts}


def _merge_own_files(folder: str, base: Files, ours: Files, theirs: Files) -> dict[str, Blob]:
    """Records merge field by field, never by line. Any other file is merged like a note."""
    settled = {}
    for path in set(differing(base, ours)).intersection(differing(base, theirs), differing(ours, theirs)):
        if (folder == META or path == MARKER) and path.endswith(".json") and path in ours and path in theirs:
            old, left, right = ((path in side and parse_record(side[path].data)) or {} for side in (base, ours, theirs))
            record = merge_records(old, left, right)
            if path == MARKER:  # The first release replaces a remote whose epoch is lower than its own.
                record["epoch"] = max(epoch_of(left), epoch_of(right))
                is_encrypted = says_encrypted(left) or says_encrypted(right)
                record = raised(record, max(format_of(left), format_of(right)), encrypted=is_encrypted)
            settled[path] = Blob.of(dump_record(record))
    return merge_folder(base, overlay(ours, settled), overlay(theirs, settled)).files


def _merge_odd(trees: Trees, base: _Odd, ours: _Odd, theirs: _Odd, depth: int = 0) -> dict[Place, Entry]:
    """What was added with plain git and is never checked out. Folders unite; of two files, one goes aside."""
    merged = {}
    for place in ours.keys() | theirs.keys():
        old, sides = base.get(place), {side.get(place) for side in (ours, theirs)}
        changed = sorted(filter(None, sides - {old} or sides))
        if len(changed) == 2 and all(mode == TREE_MODE for mode, _ in changed) and depth < MAX_DEPTH:
            was, one, other = (_entries(trees, entry) for entry in (old, *changed))
            merged[place] = (TREE_MODE, trees.write_entries(_merge_odd(trees, was, one, other, depth + 1)))
        elif changed:
            merged[place] = changed[0]
            merged.update({(*place[:-1], f"{place[-1]}-{id[:8]}"): (mode, id) for mode, id in changed[1:]})
    return merged


def _entries(trees: Trees, entry: Entry | None) -> _Odd:
    return (
        {(name,): inner for name, inner in trees.entries(entry[1]).items()} if entry and entry[0] == TREE_MODE else {}
    )
