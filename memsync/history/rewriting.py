"""History without some projects. It works on git objects only, and nothing moves."""

import re
from collections.abc import Collection
from functools import cache

from memsync.history.messages import KEPT_BOTH
from memsync.keys.meta import Record, dump_record, parse_record, strings
from memsync.keys.names import folder_of
from memsync.keys.rules import PROJECT, Rule
from memsync.progress import counted
from memsync.store.commits import Commit
from memsync.store.lineage import REPLACES, REWRITES
from memsync.store.objects import BLOB, COMMIT
from memsync.store.repository import Store
from memsync.store.trees import (
    META,
    PROJECTS,
    SETUP,
    TREE_MODE,
    Entry,
    Snapshot,
    is_below,
    join,
    project_folder,
    setup_of,
)

# Where each project has a folder: for its memory, and for its part of the set-up.
_SHELVES = (PROJECTS, setup_of(PROJECTS))
_FOLDER_RECORDS = f"{META}/folders"
_KEY = re.compile(r"(?<= )(?:[~/]|[A-Za-z]:/).*?(?=, | and \d+ more$|$)")
_NAMELESS = "a purged project"
_HELD_IN_MEMORY = 500  # Commits.


class Pruning:
    """Takes the projects that some rules name out of trees. Each tree is looked at once."""

    def __init__(self, store: Store, rules: Collection[Rule]) -> None:
        self._trees, self._objects = store.trees, store.objects
        self.is_purged = cache(lambda folder: any(rule.has(PROJECT, folder) for rule in rules))
        self._is_off_the_shelf = cache(lambda name: self._takes_out(join(PROJECTS, name)))
        # What has been taken out so far: the folders, and their keys in every spelling.
        self.folders: set[str] = set()
        self.keys: set[str] = set()
        self._done: dict[tuple[str, Entry], Entry | None] = {}

    def tree(self, id: str) -> str:
        """A commit's tree without the projects."""
        pruned = self._entry("", (TREE_MODE, id))
        return pruned[1] if pruned else self._trees.write_entries({})

    def snapshot(self, snapshot: Snapshot) -> Snapshot:
        """The same for a snapshot."""
        return self._trees.snapshot(self.tree(self._trees.write(snapshot)))

    def _entry(self, path: str, entry: Entry) -> Entry | None:
        if (path, entry) not in self._done:
            self._done[path, entry] = self._pruned(path, entry)
        return self._done[path, entry]

    def _pruned(self, path: str, entry: Entry) -> Entry | None:
        mode, id = entry
        if mode == TREE_MODE and path in _SHELVES:
            rest = self._trees.without(id, self._is_off_the_shelf)
            return (mode, rest) if rest else None
        if mode != TREE_MODE:
            return self._record(path, entry) if is_below(path, META) and path.endswith(".json") else entry
        if not (is_below(path, META) or any(is_below(shelf, path) for shelf in _SHELVES)):
            return entry
        entries = self._trees.entries(id)
        kept = {name: pruned for name, old in entries.items() if (pruned := self._entry(join(path, name), old))}
        if kept == entries:
            return entry
        return (TREE_MODE, self._trees.write_entries({(name,): e for name, e in kept.items()})) if kept else None

    def _takes_out(self, folder: str) -> bool:
        if is_purged := self.is_purged(folder):
            self.folders.add(folder)
        return is_purged

    def _is_purged_key(self, key: object) -> bool:
        if is_purged := isinstance(key, str) and self._takes_out(folder_of(key)):
            self.keys.add(str(key))
        return is_purged

    def _record(self, path: str, entry: Entry) -> Entry | None:
        """A project's own record goes, and so does a link to it. A device's record only loses the key."""
        record: Record = parse_record(self._objects.read(entry[1], BLOB)) or {}
        above, _, name = path.removesuffix(".json").rpartition("/")
        if self._is_purged_key(record.get("key")) or (
            above == _FOLDER_RECORDS and self._takes_out(join(PROJECTS, name))
        ):
            return None
        listed = strings(record.get("keys"))
        kept = [key for key in listed if not self._is_purged_key(key)]
        if kept == listed:
            return entry
        if above == f"{META}/links":
            return None
        return entry[0], self._objects.add(BLOB, dump_record({**record, "keys": kept}))


def rewritten(store: Store, head: str, pruning: Pruning) -> str:
    """A history with the projects pruned from every commit, and without the commits that did nothing else.

    Its first root names every commit of the old one as replaced, for that is where the first release looks.
    """
    history, trees = store.commits.since(head, []), {}
    for count, commit in enumerate(counted(store.objects.progress, "Rewriting history", history), 1):
        trees[commit.id] = pruning.tree(commit.tree)
        if count % _HELD_IN_MEMORY == 0:
            store.flush()
    names = _pattern(pruning)
    new: dict[str, tuple[str, str]] = {}  # By old commit, the one that stands for it, with its tree.
    for commit in history:
        tree, parents = trees[commit.id], list(dict.fromkeys(new[parent] for parent in commit.parents))
        if len(parents) == 1 and parents[0][1] == tree and not commit.trailers(KEPT_BOTH):
            new[commit.id] = parents[0]
            continue
        text = _message(store, commit, pruning, names)
        if not parents:
            replaced = history if commit is history[0] else [commit]
            text += "".join(f"{REPLACES}: {old.id}\n" for old in replaced) + f"{REWRITES}: {commit.id}\n"
        new[commit.id] = _commit(store, commit, tree, [id for id, _ in parents], text), tree
    return new[head][0]


def _pattern(pruning: Pruning) -> re.Pattern[str]:
    """What names a pruned project in a message: a key or a folder, and not the start of a longer one."""
    keys, folders = ("|".join(map(re.escape, names)) or "(?!)" for names in (pruning.keys, pruning.folders))
    folder = rf"(?:{re.escape(SETUP)}/)?(?:{folders})(?:/[^,]*|(?![\w.=+-]))"
    return re.compile(rf"(?<![^\s\"'`(])(?:(?:{keys})(?![\w/.#+-])|{folder})")


def _message(store: Store, commit: Commit, pruning: Pruning, names: re.Pattern[str]) -> str:
    if not commit.ours:  # A person wrote it, and it may say anything about what they changed.
        before, after = (store.commits.snapshot(id) for id in (next(iter(commit.parents), None), commit.id))
        if not pruning.folders.isdisjoint(map(project_folder, before.changed_folders(after))):
            return "a commit made with git\n\n"
    subject, *body = commit.message.rstrip("\n").split("\n")
    kept = [line for line in body if not (names.search(line) or line.startswith(f"{REWRITES}: "))]
    return "\n".join([names.sub(_NAMELESS, subject), *kept]) + ("\n" if kept or commit.parents else "\n\n")


def _commit(store: Store, old: Commit, tree: str, parents: list[str], text: str) -> str:
    """The same author and dates. A signature would no longer hold."""
    header = store.objects.read(old.id, COMMIT).partition(b"\n\n")[0].split(b"\n")
    lines = [f"tree {tree}".encode(), *(f"parent {parent}".encode() for parent in parents)]
    lines += [line for line in header if line.startswith((b"author ", b"committer "))]
    return store.objects.add(COMMIT, b"\n".join([*lines, b"", text.encode(errors="replace")]))
