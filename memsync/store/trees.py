"""Git trees as memsync sees them: a snapshot is a set of folders, each read only when it is needed."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from dulwich.errors import ObjectFormatException
from dulwich.objects import ObjectID, parse_tree, serialize_tree, sorted_tree_items

from memsync.disk.cache import Cache
from memsync.disk.names import MAX_DEPTH, is_accepted
from memsync.errors import DamagedError
from memsync.notes.blob import Blob, Files, differing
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
        # One tree's entries. A walk through history asks for each again as its child's parent.
        self.entries = lru_cache(_REMEMBERED_FOLDERS)(self._entries)
        self._snapshots: dict[str, Snapshot] = {}
        self._folders: dict[tuple[str, bool], Contents] = {}

    def _entries(self, tree: str) -> Mapping[str, Entry]:
        try:
            found = parse_tree(self.objects.read(tree, TREE), 20)
            return {name.decode(errors="surrogateescape"): (f"{mode:o}", id.decode()) for name, mode, id in found}
        except (ObjectFormatException, ValueError):
            raise DamagedError(self.objects.folder, f"tree {tree[:10]} is malformed") from None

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

    def _read(self, tree: str) -> Snapshot:
        folders: dict[str, str] = {}
        rest: dict[Place, Entry] = {}
        shelves: list[tuple[Place, str]] = [((), tree)]
        for above, shelf in shelves:
            for name, (mode, id) in self.entries(shelf).items():
                place = (*above, name)
                if mode != TREE_MODE or not (is_accepted(name) if above else name in (GLOBAL, META, PROJECTS, SETUP)):
                    rest[place] = (mode, id)
                elif is_shelf(place):
                    shelves.append((place, id))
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
            self._folders[tree, programs] = self._sort_out(self._walk(tree, (), programs), programs)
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

    def _walk(self, tree: str, above: Place, programs: bool) -> Iterator[tuple[Place, Entry, bool]]:
        for name, entry in self.entries(tree).items():
            accepted = is_accepted(name, programs)
            if accepted and entry[0] == TREE_MODE and len(above) < MAX_DEPTH:
                yield from self._walk(entry[1], (*above, name), programs)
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

    def changed_files(self, tree: str, parents: list[str], above: str = "") -> Iterator[tuple[str, str]]:
        """The path and id of each file in a tree, odd ones too, that no parent's tree has there."""
        before = [self.entries(parent) for parent in parents]
        for name, entry in self.entries(tree).items():
            old = [entries[name] for entries in before if name in entries]
            if entry not in old and entry[0] == TREE_MODE:
                below = [id for mode, id in old if mode == TREE_MODE]
                yield from self.changed_files(entry[1], below, join(above, name))
            elif entry not in old and entry[0] != SUBMODULE_MODE:
                yield join(above, name), entry[1]

    def changes(self, before: Snapshot, after: Snapshot) -> Iterator[tuple[str, Blob | None, Blob | None]]:
        """Each of a person's files that differs between two snapshots: its path, and what it was and is."""
        for folder in filter(holds_notes, before.changed_folders(after)):
            old, new = self.files(before, folder), self.files(after, folder)
            for path in differing(old, new):
                yield join(folder, path), old.get(path), new.get(path)

    def new_objects(self, tree: str, parents: list[str], found: dict[str, int]) -> None:
        """Add to `found`, children first, the objects of a tree that its parents' trees lack."""
        if tree in found or tree in parents:
            return
        before = [self.entries(parent) for parent in parents]
        changed = self.entries(tree).items() - (before[0].items() if before else ())
        for name, entry in sorted(changed):
            old = [entries[name] for entries in before if name in entries]
            if entry[0] == TREE_MODE:
                self.new_objects(entry[1], [id for mode, id in old if mode == TREE_MODE], found)
            elif entry not in old and entry[0] != SUBMODULE_MODE:
                found[entry[1]] = BLOB
        found[tree] = TREE
