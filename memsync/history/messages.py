"""Commit messages: which device changed which project, and the overlaps."""

from collections.abc import Iterable, Sequence

from memsync.device.device import Device
from memsync.store.commits import Commit
from memsync.store.repository import Store
from memsync.store.trees import Snapshot, holds_notes, split

OVERLAP = "Overlap"
_NAMED = 3


def create_commit(device: Device, store: Store, snapshot: Snapshot, parents: Sequence[str | None], text: str) -> str:
    """A commit by this device. Nothing moves."""
    author = (device.id, device.machine.name)
    return store.commits.create(snapshot, list(filter(None, parents)), text, author, device.now())


def message(
    device: Device,
    store: Store,
    verb: str,
    snapshot: Snapshot,
    overlaps: Iterable[str] = (),
    more: Iterable[str] = (),
    since: Snapshot | None = None,
) -> str:
    """The message of a commit that takes `HEAD`, or else `since`, to a snapshot. `more` are further trailers."""
    meta, trees = store.meta_of(snapshot), store.trees
    folders = filter(holds_notes, (since or store.snapshot).changed_folders(snapshot))
    names = [meta.key_of(folder) or store.meta.key_of(folder) or folder for folder in folders]
    summary = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if names[_NAMED:] else "")
    author = " ".join(device.machine.name.split())
    parts = [f"{author}: {verb} {summary}" if names else f"{author}: {verb}"]
    if names[_NAMED:]:
        parts.append("\n".join(names))
    trailers = []
    for path in sorted(overlaps):
        folder, name = split(path)
        if blob := trees.files(snapshot, folder).get(name):
            trailers.append(f"{OVERLAP}: {blob.id} {path}")
    return "\n\n".join([*parts, "\n".join([*trailers, *more])])


def named_overlaps(commits: Iterable[Commit]) -> list[str]:
    """The overlaps that some commits name, each as a blob id and a path."""
    return [line for commit in commits for line in commit.trailers(OVERLAP)]


def still_open(store: Store, overlaps: Iterable[str]) -> list[str]:
    """Those of the named overlaps whose note has not changed since."""
    open_ones = []
    for line in sorted(set(overlaps)):
        id, _, path = line.partition(" ")
        folder, name = split(path)
        if (blob := store.files(folder).get(name)) and blob.id == id:
            open_ones.append(line)
    return open_ones


def open_overlaps(store: Store) -> list[str]:
    """The paths in the store of the notes that still hold an overlap."""
    if store.head is None:
        return []
    commits = store.commits
    last, known = store.cache.get("overlaps", "open") or (None, [])
    if last != store.head:
        if last and not (store.objects.find(last) and commits.contains(store.head, last)):
            last, known = None, []
        known = still_open(store, known + named_overlaps(commits.since(store.head, [last])))
        store.cache.put("overlaps", "open", (store.head, known))
    return sorted({line.partition(" ")[2] for line in known})
