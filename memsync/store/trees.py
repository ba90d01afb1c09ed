"""Git trees as memsync sees them: a snapshot is a set of folders, each read only when it is needed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, cast

from dulwich.errors import ObjectFormatException
from dulwich.objects import ObjectID, parse_tree, serialize_tree, sorted_tree_items

from memsync.disk.cache import Cache
from memsync.disk.names import MAX_DEPTH, is_accepted
from memsync.errors import DamagedError
from memsync.notes.blob import INDEX, Blob, Files, differing
from memsync.notes.kinds import FILES, NOTES, PACKAGES, VALUES, FolderKind
from memsync.store.objects import BLOB, TREE, Objects

ROOT, GLOBAL, META, PROJECTS = "", "global", "meta", "projects"
# The rest of a set-up. Its name starts with a dot, so the first release carries it along unopened.
SETUP, AGENT_MEMORY = ".setup", "agent-memory"
FILE_MODE, PROGRAM_MODE, TREE_MODE, SUBMODULE_MODE = "100644", "100755", "40000", "160000"
_FILE_MODES = (FILE_MODE, PROGRAM_MODE, "100664")
_SETUP_KINDS = {f"{SETUP}/skills": PACKAGES, f"{SETUP}/settings": VALUES}
_REMEMBERED_FOLDERS = 16  # Their blobs keep whatever was read.

# A mode and an object id. Plain tuples, so that they can be cached.
Entry = tuple[str, str]
# An entry's place below a tree, in parts: a name from the remote may itself hold a "/".
Place = tuple[str, ...]
_Row = tuple[bytes, int, ObjectID]  # A name, a mode and an id, as dulwich has them.


class Contents(NamedTuple):
    """A folder. `odd` is what no scan would accept: it stays in the tree and is never checked out."""

    files: Files
    odd: Mapping[Place, Entry]


class Snapshot(NamedTuple):
    """A commit's tree. `folders` has the tree ids of `global`, `meta` and each folder on a shelf."""

    folders: Mapping[str, str]
    rest: Mapping[Place, Entry]

    def changed_folders(self, other: "Snapshot") -> list[str]:
        """The folders in which two snapshots differ."""
        changed = {folder for folder, _ in self.folders.items() ^ other.folders.items()}
        return sorted(changed | ({ROOT} if self.rest != other.rest else set()))


EMPTY = Snapshot({}, {})


def holds_notes(folder: str) -> bool:
    """Whether a folder of the store holds a person's files: memory, or a part of the set-up."""
    return folder not in (ROOT, META)


def is_setup(path: str) -> bool:
    """Whether a folder or path of the store is a part of the set-up."""
    return is_below(path, SETUP)


def is_memory(folder: str) -> bool:
    """Whether a folder of the store is the global memory or a project's."""
    return holds_notes(folder) and not is_setup(folder)


def setup_of(folder: str) -> str:
    """The shelf that has a project's own part of the set-up, given the folder of its memory."""
    return f"{SETUP}/{folder}"


def project_folder(folder: str) -> str:
    """The reverse of `setup_of`, for any folder on that shelf. Any other folder is its own."""
    return "/".join(folder.split("/")[1:3]) if folder.startswith(f"{SETUP}/{PROJECTS}/") else folder


def is_shelf(place: Place) -> bool:
    """Whether a place holds folders of the store, and is not one itself."""
    if place[:2] == (SETUP, PROJECTS):
        return place[3:] in ((), (AGENT_MEMORY,))
    return place in ((PROJECTS,), (SETUP,), (SETUP, AGENT_MEMORY))


def kind_of(folder: str) -> FolderKind:
    """What sort of files a folder of the store has."""
    if not is_setup(folder) or folder.split("/")[-2:-1] == [AGENT_MEMORY]:
        return NOTES
    return _SETUP_KINDS.get(folder, FILES)


def mode_of(executable: bool | None) -> str:
    """A file's mode in a tree."""
    return PROGRAM_MODE if executable else FILE_MODE


def join(folder: str, path: str) -> str:
    """A path inside a folder, as a path inside the store."""
    return f"{folder}/{path}" if folder and path else folder or path


def split(path: str) -> tuple[str, str]:
    """The reverse of `join`."""
    parts = tuple(path.split("/"))
    depth = 0
    if parts[0] in (GLOBAL, META, PROJECTS, SETUP):
        depth = next((n for n in range(1, len(parts) + 1) if not is_shelf(parts[:n])), 0)
    return "/".join(parts[:depth]), "/".join(parts[depth:])


def is_below(path: str, top: str) -> bool:
    """Whether one path inside the store is another, or lies below it."""
    return not top or path == top or path.startswith(f"{top}/")


class Trees:
    """Reads and writes snapshots. Only the trees that changed are ever touched."""

    def __init__(self, objects: Objects, cache: Cache | None = None) -> None:
        self.objects, self._cache = objects, cache
        # A walk through history asks for each tree again as its child's parent.
        self._rows = lru_cache(_REMEMBERED_FOLDERS)(self._parse)
        self._snapshots: dict[str, Snapshot] = {}
        self._folders: dict[tuple[str, bool], Contents] = {}

    def _parse(self, tree: str) -> Mapping[bytes, _Row]:
        try:
            return {row[0]: row for row in cast("Iterable[_Row]", parse_tree(self.objects.read(tree, TREE), 20))}
        except (ObjectFormatException, ValueError):
            raise DamagedError(self.objects.folder, f"tree {tree[:10]} is malformed") from None

    def entries(self, tree: str) -> Mapping[str, Entry]:
        """One tree's entries."""
        return {name: entry for name, entry, _ in self.new_entries(tree, ())}

    def new_entries(self, tree: str, others: Sequence[str]) -> Iterator[tuple[str, Entry, list[str]]]:
        """The entries of a tree that no other has, each with the ids that others have for its name and mode.

        A commit changes few of a tree's entries, so the rest are never decoded.
        """
        rows: Iterable[_Row] = self._rows(tree).values()
        before = [self._rows(other) for other in others]
        for other in before:
            rows = [row for row in rows if other.get(row[0]) != row]
        for name, mode, id in rows:
            below = [o[name][2].decode() for o in before if name in o and o[name][1] == mode] if before else []
            yield name.decode(errors="surrogateescape"), (f"{mode:o}", id.decode()), below

    def snapshot(self, tree: str) -> Snapshot:
        """The snapshot of a root tree."""
        if tree not in self._snapshots:
            cached = self._cache.get("head", "folders") if self._cache else None
            self._snapshots[tree] = Snapshot(*cached[1]) if cached and cached[0] == tree else self._read(tree)
        return self._snapshots[tree]

    def remember(self, tree: str) -> None:
        """Spare the next run the reading of this root tree."""
        if self._cache:
            self._cache.put("head", "folders", (tree, tuple(self.snapshot(tree))))

    def _read(self, tree: str, others: Sequence[str] = ()) -> Snapshot:
        """A snapshot, less what some other root trees have too."""
        folders: dict[str, str] = {}
        rest: dict[Place, Entry] = {}
        shelves: list[tuple[Place, str, Sequence[str]]] = [((), tree, others)]
        for above, shelf, before in shelves:
            for name, (mode, id), below in self.new_entries(shelf, before):
                place = (*above, name)
                if mode != TREE_MODE or not (is_accepted(name) if above else name in (GLOBAL, META, PROJECTS, SETUP)):
                    rest[place] = (mode, id)
                elif is_shelf(place):
                    shelves.append((place, id, below))
                else:
                    folders["/".join(place)] = id
        return Snapshot(folders, rest)

    def blob(self, id: str) -> Blob:
        """A stored blob."""
        return Blob(id, self.objects.read)

    def contents(self, snapshot: Snapshot, folder: str) -> Contents:
        """One folder of a snapshot; empty if it has none."""
        if folder == ROOT:
            return self._sort_out(
                (place, entry, place[0] not in (GLOBAL, META, PROJECTS) and is_accepted(place[0]))
                for place, entry in snapshot.rest.items()
            )
        tree = snapshot.folders.get(folder)
        if tree is None:
            return Contents({}, {})
        programs = kind_of(folder).has_programs
        if (tree, programs) not in self._folders:
            if len(self._folders) >= _REMEMBERED_FOLDERS:
                del self._folders[next(iter(self._folders))]
            self._folders[tree, programs] = self._sort_out(self._walk(tree, (), (), programs), programs)
        return self._folders[tree, programs]

    def _sort_out(self, found: Iterable[tuple[Place, Entry, bool]], programs: bool = False) -> Contents:
        files, odd = {}, {}
        for place, entry, accepted in found:
            if accepted and entry[0] in _FILE_MODES:
                files["/".join(place)] = self.blob(entry[1]).with_bit(entry[0] == PROGRAM_MODE if programs else None)
            else:
                odd[place] = entry
        return Contents(files, odd)

    def files(self, snapshot: Snapshot, folder: str) -> Files:
        """The files of one folder."""
        return self.contents(snapshot, folder).files

    def index(self, snapshot: Snapshot, folder: str) -> Files:
        """`files`, with at most the index in it."""
        _, mode, id = self._rows(snapshot.folders[folder]).get(INDEX.encode(), (b"", 0, b""))
        return {INDEX: self.blob(id.decode())} if f"{mode:o}" in _FILE_MODES else {}

    def _walk(
        self, tree: str, others: Sequence[str], above: Place, programs: bool
    ) -> Iterator[tuple[Place, Entry, bool]]:
        for name, entry, below in self.new_entries(tree, others):
            accepted = is_accepted(name, programs)
            if accepted and entry[0] == TREE_MODE and len(above) < MAX_DEPTH:
                yield from self._walk(entry[1], below, (*above, name), programs)
            else:
                yield (*above, name), entry, accepted

    def with_files(self, snapshot: Snapshot, changes: Mapping[str, Files]) -> Snapshot:
        """A snapshot in which some folders have other files."""
        folders = {folder: Contents(files, self.contents(snapshot, folder).odd) for folder, files in changes.items()}
        return self.with_contents(snapshot, folders)

    def with_contents(self, snapshot: Snapshot, changes: Mapping[str, Contents]) -> Snapshot:
        """A snapshot in which some folders are replaced. An empty one is removed."""
        folders, rest = dict(snapshot.folders), snapshot.rest
        for folder, (files, odd) in changes.items():
            old = self.files(snapshot, folder)
            stored = {blob.id: blob for blob in old.values()}
            places = dict(odd)
            for path, blob in files.items():
                # A file from a disk that has no executable bits keeps the one that it had, under any name.
                known = blob if blob.executable is not None else old.get(path) or stored.get(blob.id, blob)
                places[tuple(path.split("/"))] = (mode_of(known.executable), blob.id)
                if blob.id not in stored:
                    self.objects.add(BLOB, blob.data, blob.id)
            if folder == ROOT:
                rest = places
            elif places:
                folders[folder] = self.write_entries(places)
            else:
                folders.pop(folder, None)
        return Snapshot(folders, rest)

    def write(self, snapshot: Snapshot) -> str:
        """The root tree of a snapshot."""
        folders = {tuple(folder.split("/")): (TREE_MODE, id) for folder, id in snapshot.folders.items()}
        tree = self.write_entries({**snapshot.rest, **folders})
        self._snapshots[tree] = snapshot
        return tree

    def write_entries(self, places: Mapping[Place, Entry]) -> str:
        """The tree that holds some entries."""
        entries: dict[str, Entry] = {}
        below: dict[str, dict[Place, Entry]] = {}
        for place, entry in places.items():
            if len(place) == 1:
                entries[place[0]] = entry
            else:
                below.setdefault(place[0], {})[place[1:]] = entry
        entries.update((name, (TREE_MODE, self.write_entries(inner))) for name, inner in below.items())
        rows = {
            name.encode(errors="surrogateescape"): (int(mode, 8), ObjectID(id.encode()))
            for name, (mode, id) in entries.items()
        }
        return self.objects.add(TREE, b"".join(serialize_tree(sorted_tree_items(rows, False))))

    def without(self, tree: str, is_left_out: Callable[[str], bool]) -> str | None:
        """A tree less the entries with some names. None if that leaves no other."""
        rows = self._rows(tree)
        kept = [row for name, row in rows.items() if not is_left_out(name.decode(errors="surrogateescape"))]
        if len(kept) == len(rows):
            return tree
        return self.objects.add(TREE, b"".join(serialize_tree(kept))) if kept else None

    def changed_files(self, tree: str, parents: list[str], above: str = "") -> Iterator[tuple[str, str]]:
        """The path and id of each file in a tree, odd ones too, that no parent's tree has there."""
        for name, (mode, id), below in self.new_entries(tree, parents):
            if mode == TREE_MODE:
                yield from self.changed_files(id, below, join(above, name))
            elif mode != SUBMODULE_MODE:
                yield join(above, name), id

    def differences(self, before: str | None, after: str) -> tuple[Snapshot, Snapshot]:
        """The snapshots of two root trees, less the folders that are the same in both."""
        return (self._read(before, [after]), self._read(after, [before])) if before else (EMPTY, self.snapshot(after))

    def changes(self, before: Snapshot, after: Snapshot) -> Iterator[tuple[str, Blob | None, Blob | None]]:
        """Each of a person's files that differs between two snapshots: its path, and what it was and is."""
        for folder in filter(holds_notes, before.changed_folders(after)):
            old, new = self._own_files(folder, before, after), self._own_files(folder, after, before)
            for path in differing(old, new):
                yield join(folder, path), old.get(path), new.get(path)

    def _own_files(self, folder: str, snapshot: Snapshot, other: Snapshot) -> Files:
        """A folder's files, less those that another snapshot has too."""
        if folder not in snapshot.folders or folder not in other.folders:
            return self.files(snapshot, folder)
        programs = kind_of(folder).has_programs
        found = self._walk(snapshot.folders[folder], [other.folders[folder]], (), programs)
        return self._sort_out(found, programs).files

    def new_objects(self, tree: str, parents: list[str], found: dict[str, int]) -> None:
        """Add to `found`, children first, the objects of a tree that its parents' trees lack."""
        if tree in found or tree in parents:
            return
        for _, (mode, id), below in self.new_entries(tree, parents):
            if mode == TREE_MODE:
                self.new_objects(id, below, found)
            elif mode != SUBMODULE_MODE:
                found[id] = BLOB
        found[tree] = TREE
