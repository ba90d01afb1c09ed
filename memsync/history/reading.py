"""Finding commits, and what they changed."""

from contextlib import suppress
from itertools import islice

from memsync.errors import MemsyncError
from memsync.notes.blob import Blob
from memsync.store.commits import Commit
from memsync.store.repository import Store
from memsync.store.trees import is_below, split

FileChange = tuple[str, Blob | None, Blob | None]
_SHORTEST_ID = 4


def find_commit(store: Store, name: str) -> Commit:
    """The commit whose id starts so. `HEAD`, `HEAD~2` and `abc123^` mean what they do in git."""
    stem = name.partition("~")[0].partition("^")[0]
    steps = name[len(stem) :]
    if stem == "HEAD":
        found = list(islice(store.history(), 1))
    else:
        found = [c for c in store.history() if len(stem) >= _SHORTEST_ID and c.id.startswith(stem.lower())]
    if steps[1:].isdecimal() and steps[0] == "~":
        steps = "~" * min(int(steps[1:]), 100_000)
    for step in steps if len(found) == 1 else ():
        found = [store.commits[parent] for commit in found for parent in commit.parents[:1] if step in "~^"]
    if len(found) != 1:
        cause = "several commits start so" if found else "there is no such commit"
        raise MemsyncError("usage", name, cause, "`memsync log` lists the commits.")
    return found[0]


def as_seen(store: Store, name: str | None) -> str | None:
    """The commit that a name means now, before a round moves `HEAD`. One that is still to arrive keeps its name."""
    with suppress(MemsyncError):
        return name and find_commit(store, name).id
    return name


def changes_in(store: Store, commit: Commit, top: str = "", *, own: bool = True) -> list[FileChange]:
    """What a commit changed at or below a path. A merge's `own` changes are those that neither parent had."""
    trees, folder = store.trees, split(top)[0]
    parents: list[str | None] = [store.commits[parent].tree for parent in commit.parents[: None if own else 1]]
    sides = [trees.differences(parent, commit.tree) for parent in parents or [None]]
    if folder and any(before.folders.get(folder) == after.folders.get(folder) for before, after in sides):
        return []
    changes = [item for item in trees.changes(*sides[0]) if is_below(item[0], top)]
    for side in sides[1:]:
        differs = {path for path, _, _ in trees.changes(*side)}
        changes = [item for item in changes if item[0] in differs]
    return changes
