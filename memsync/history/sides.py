"""Working out from history what the two sides of an overlap wrote, and which devices they were."""

import hashlib
import posixpath
import re
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

from memsync.notes.blob import Blob
from memsync.notes.clashes import Clash, Lines, Wording, find_clashes, header_clash, survivors, wording_at
from memsync.notes.header_merge import header_length
from memsync.notes.lines import MAX_LINES, filled, is_workable, read_lines, write_lines
from memsync.notes.renames import find_renames
from memsync.store.commits import Commit
from memsync.store.repository import Store
from memsync.store.trees import split

_SEARCHED_COMMITS, _SEARCHED_VERSIONS = 500, 10
_CARRIED = re.compile(r"(\w+) (\S*):([\d,]+) (\S*):([\d,]+) (.+)")
SIDES = "Sides"


class Side(NamedTuple):
    """A device's id, and its wording: some lines of the note or, where nothing could be merged, a whole `file`."""

    device: str = ""
    places: tuple[int, ...] = ()
    text: tuple[str, ...] = ()
    file: str = ""

    @property
    def wording(self) -> Wording:
        """Its lines."""
        return Wording(self.places, self.text)


class Named(NamedTuple):
    """An overlap, as the commit that names it had the note."""

    commit: str
    path: str
    blob: str
    sides: tuple[Side, Side]

    @property
    def id(self) -> str:
        """The same on every device."""
        where = sorted(side.places for side in self.sides)
        return hashlib.sha256(f"{self.blob} {where} {self.path}".encode(errors="replace")).hexdigest()[:12]


def carrying(path: str, blob: Blob, sides: tuple[Side, Side]) -> list[str]:
    """The trailer with which a commit that replaces history keeps an overlap's sides. It holds none of their text."""
    if sides[0].places == sides[1].places:
        return []
    one, other = (f"{side.device}:{','.join(str(place + 1) for place in side.places)}" for side in sides)
    return [f"{SIDES}: {blob.id} {one} {other} {path}"]


def named_by(store: Store, commit: Commit, path: str) -> list[Named]:
    """The overlaps in a file that a commit names. If their sides cannot be told, that is one with empty sides."""
    if (blob := _file(store, commit.id, path)) is None:
        return []
    found = _carried(commit, path, blob) or _in_text(store, commit, path, blob) or _in_files(store, commit, path, blob)
    # In order of device, so that 1 and 2 mean the same in all of a note's overlaps.
    return [Named(commit.id, path, blob.id, (min(sides), max(sides))) for sides in found or [(Side(), Side())]]


def _file(store: Store, commit: str | None, path: str) -> Blob | None:
    folder, name = split(path)
    return store.trees.files(store.commits.snapshot(commit), folder).get(name)


def lines_of(blob: Blob | None) -> list[str]:
    """A file's lines. There are none if it is missing, or is not text."""
    return read_lines(blob.data) if blob and is_workable(blob.data, MAX_LINES) else []


def _carried(commit: Commit, path: str, blob: Blob) -> list[tuple[Side, Side]]:
    """A commit that replaces others says where the sides are, since the history that would tell is gone."""
    found = []
    for match in filter(None, map(_CARRIED.fullmatch, commit.trailers(SIDES))):
        if (match[1], match[6]) == (blob.id, path):
            lines = lines_of(blob)
            one, other = (wording_at(lines, [int(n[:9]) - 1 for n in match[g].split(",") if n]) for g in (3, 5))
            if one.places and other.places:
                one, other = (_as_written(lines, wording) for wording in (one, other))
                found.append((Side(match[2], *one), Side(match[4], *other)))
    return found


def _as_written(lines: Lines, wording: Wording) -> Wording:
    clash = header_clash(lines, wording.places[0])
    return clash[1] if clash else wording


def _in_text(store: Store, commit: Commit, path: str, blob: Blob) -> list[tuple[Side, Side]]:
    merged, parents = lines_of(blob), commit.parents
    if not (merged and parents):
        return []
    versions = [_version(store, parent, path, merged) for parent in parents[:2]]
    if len(parents) > 1:
        base = _version(store, store.commits.merge_base(parents[0], parents[1]), path, merged)
        clashes, tips = find_clashes(base, versions[0], versions[1], merged), parents[:2]
    else:
        clashes, tips = _against_disk(store, parents[0], path, merged), (parents[0], commit.id)
    found: list[tuple[Side, Side]] = []
    for one, other in clashes:
        found += product(_by_device(store, tips[0], path, merged, one), _by_device(store, tips[1], path, merged, other))
    return found


def _version(store: Store, commit: str | None, path: str, merged: Lines) -> list[str]:
    """A note as a commit had it, under this name or the one that the merge followed a rename from."""
    if blob := _file(store, commit, path):
        return lines_of(blob)
    folder, name = split(path)
    files = store.trees.files(store.commits.snapshot(commit), folder)
    renames = find_renames(list(files.items()), {name: Blob.of(write_lines(merged, []))})
    return lines_of(files[next(iter(renames))]) if renames else []


def _against_disk(store: Store, parent: str, path: str, merged: Lines) -> list[Clash]:
    """One side was never committed. It is what remains of the note without what the parent's side had added."""
    one = lines_of(_file(store, parent, path))
    places = survivors(one, merged)
    earlier = (_file(store, commit.id, path) for commit in islice(store.commits.walk(parent), _SEARCHED_COMMITS))
    bases = list(dict.fromkeys(earlier))[1:_SEARCHED_VERSIONS] or [None]
    for base in map(lines_of, bases):
        old = set(survivors(base, one).values())
        added = [number for number in range(header_length(one), len(one)) if number not in old]
        if base or set(filled(one[number] for number in added)) <= set(merged):
            ones = {places.get(number) for number in added}
            other = [line for place, line in enumerate(merged) if place not in ones and not header_clash(merged, place)]
            if clashes := find_clashes(base, one, other, merged):
                return clashes
    return []


def _by_device(store: Store, tip: str, path: str, merged: Lines, wording: Wording) -> Iterator[Side]:
    """A wording with its device. After three devices rewrote one line, a side holds the wordings of two."""
    if len(wording.places) != len(wording.text):
        yield Side(_writer(store, tip, path, merged[wording.places[0]]), *wording)
        return
    groups: dict[str, list[tuple[int, str]]] = {}
    writers = {line: _writer(store, tip, path, line) for line in filled(wording.text)[:_SEARCHED_VERSIONS]}
    writer = next(iter(writers.values()))
    for place, line in zip(*wording, strict=True):
        writer = writers.get(line, writer)
        groups.setdefault(writer, []).append((place, line))
    for writer, lines in groups.items():
        yield Side(writer, tuple(place for place, _ in lines), tuple(line for _, line in lines))


def _writer(store: Store, tip: str, path: str, line: str) -> str:
    """The device whose commit first had a line."""
    commit, has_it = store.commits[tip], dict[Blob | None, bool]()
    for _ in range(_SEARCHED_COMMITS):
        for parent in commit.parents:
            if (blob := _file(store, parent, path)) not in has_it:
                has_it[blob] = line in lines_of(blob)
            if has_it[blob]:
                commit = store.commits[parent]
                break
        else:
            break
    return commit.device


def _in_files(store: Store, commit: Commit, path: str, blob: Blob) -> list[tuple[Side, Side]]:
    """What cannot be merged by line is kept as two files, one with the start of its id in its name."""
    folder, name = split(path)
    stem = posixpath.splitext(name)[0]

    def side(name: str, blob: Blob) -> Side:
        had_it = (parent for parent in commit.parents if _file(store, parent, path) == blob)
        return Side(store.commits[next(had_it, commit.id)].device, file=name)

    files = store.trees.files(store.commits.snapshot(commit.id), folder)
    return [(side(name, blob), side(*item)) for item in files.items() if item[0].startswith(f"{stem}-{item[1].id[:8]}")]
