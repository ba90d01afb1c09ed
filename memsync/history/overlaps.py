"""Which overlaps are open. That depends on history alone, so every device gives the same answer."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from memsync.disk import state
from memsync.history.messages import KEPT_BOTH, OVERLAP
from memsync.history.sides import Named, Side, carrying, lines_of, named_by
from memsync.notes.blob import Blob, Files
from memsync.notes.clashes import follow
from memsync.store.commits import Commit
from memsync.store.repository import Store
from memsync.store.trees import Snapshot, holds_notes, join, split


class Open(NamedTuple):
    """An overlap as the note has it now. `ids` are of all the commits' overlaps that have come to this one."""

    ids: tuple[str, ...]
    path: str
    sides: tuple[Side, Side]


class _Known(NamedTuple):
    """All that some commits say of overlaps."""

    named: tuple[Named, ...] = ()
    kept_both: tuple[str, ...] = ()


def _read(store: Store, commits: Iterable[Commit], known: _Known) -> _Known:
    named, kept_both = list(known.named), set(known.kept_both)
    for commit in commits:
        kept_both.update(commit.trailers(KEPT_BOTH))
        for path in sorted({line.partition(" ")[2] for line in commit.trailers(OVERLAP)}):
            named += named_by(store, commit, path) if holds_notes(split(path)[0]) else ()
    return _Known(tuple(named), tuple(sorted(kept_both)))


def _known(store: Store) -> _Known:
    """What all of history says. Only the commits since the last time are read."""
    if store.head is None:
        return _Known()
    last, data = store.cache.get("overlaps", "named") or (None, None)
    if last and not (store.objects.find(last) and store.commits.contains(store.head, last)):
        last, data = None, None
    known = _read(store, store.commits.since(store.head, [last]), state.parse(data, _Known))
    store.cache.put("overlaps", "named", (store.head, state.dump(known)))
    return known


def kept_both(store: Store) -> tuple[str, ...]:
    """The id of everything that a person chose to leave as it is."""
    return _known(store).kept_both


def find_open(store: Store, snapshot: Snapshot | None = None) -> list[Open]:
    """The overlaps whose wordings are both in their note, unless someone chose to keep both."""
    return _still_open(store, _known(store), snapshot or store.snapshot)


def _still_open(store: Store, known: _Known, snapshot: Snapshot) -> list[Open]:
    vacated = store.meta_of(snapshot).vacated()
    ids: dict[tuple[str, tuple[Side, Side]], set[str]] = {}
    for named in known.named:
        folder = vacated.get(split(named.path)[0], split(named.path)[0])
        files = store.trees.files(snapshot, folder)
        for name in _present_names(store, named, files):
            if sides := _sides_in(store, named, files[name], files):
                ids.setdefault((join(folder, name), sides), set()).add(named.id)
                break
    found = [Open(tuple(sorted(own)), *place) for place, own in ids.items() if own.isdisjoint(known.kept_both)]
    return sorted(found, key=lambda each: (each.path, sorted(side.places for side in each.sides), each.ids))


def _present_names(store: Store, named: Named, files: Files) -> Iterator[str]:
    """The note's name or, if that is gone, those that it may have been renamed to."""
    folder, name = split(named.path)
    if name in files:
        yield name
    elif named.sides[0].places:
        then = store.trees.files(store.commits.snapshot(named.commit), folder)
        sign = max(named.sides[0].text, key=len).encode(errors="surrogateescape")
        yield from (other for other in sorted(files.keys() - then.keys()) if sign in files[other].data)


def _sides_in(store: Store, named: Named, note: Blob, files: Files) -> tuple[Side, Side] | None:
    one, other = named.sides
    if one.file:
        return named.sides if one.file in files and other.file in files else None
    if note.id == named.blob:
        return named.sides
    if one.places:
        clash = follow((one.wording, other.wording), lines_of(store.trees.blob(named.blob)), lines_of(note))
        return (Side(one.device, *clash[0]), Side(other.device, *clash[1])) if clash else None
    return None


def carried_trailers(store: Store, snapshot: Snapshot, replaced: Iterable[Commit]) -> list[str]:
    """The trailers with which a commit of a snapshot says all that the commits it replaces said of overlaps."""
    known = _read(store, replaced, _Known())
    trailers = [f"{KEPT_BOTH}: {id}" for id in known.kept_both if id not in {named.id for named in known.named}]
    for overlap in _still_open(store, known, snapshot):
        folder, name = split(overlap.path)
        blob = store.trees.files(snapshot, folder)[name]
        trailers += [f"{OVERLAP}: {blob.id} {overlap.path}", *carrying(overlap.path, blob, overlap.sides)]
    return list(dict.fromkeys(trailers))


def open_overlaps(store: Store) -> list[str]:
    """The paths in the store of the notes that still hold an overlap."""
    if store.head is None:
        return []
    commits, folders = store.commits, store.snapshot.folders
    # The last head, the tree there of each folder that ever had an overlap, and the answer.
    last, watched, paths = store.cache.get("overlaps", "paths") or (None, {}, [])
    if last == store.head:
        return list(paths)
    if last and not (store.objects.find(last) and commits.contains(store.head, last)):
        last, watched, paths = None, {}, []
    new = commits.since(store.head, [last])
    named = {split(line.partition(" ")[2])[0] for commit in new for line in commit.trailers(OVERLAP)}
    is_changed = any(folders.get(folder) != tree for folder, tree in watched.items())
    if named or is_changed or any(commit.trailers(KEPT_BOTH) for commit in new):
        paths = sorted({overlap.path for overlap in find_open(store)})
        named.update(store.meta.vacated().get(folder, folder) for folder in {*watched, *named})
    store.cache.put("overlaps", "paths", (store.head, {f: folders.get(f) for f in {*watched, *named}}, paths))
    return list(paths)
