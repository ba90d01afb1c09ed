"""Commit messages: which device changed which project, and the overlaps."""

from collections.abc import Iterable, Sequence

from memsync.device.device import Device
from memsync.history.devices import own_name
from memsync.store.repository import Store
from memsync.store.trees import Snapshot, holds_notes, split

OVERLAP, KEPT_BOTH = "Overlap", "Kept-both"
_NAMED = 3


def create_commit(device: Device, store: Store, snapshot: Snapshot, parents: Sequence[str | None], text: str) -> str:
    """A commit by this device. Nothing moves."""
    author = (device.id, own_name(device, store.meta))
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
    author = own_name(device, store.meta)
    parts = [f"{author}: {verb} {summary}" if names else f"{author}: {verb}"]
    if names[_NAMED:]:
        parts.append("\n".join(names))
    trailers = []
    for path in sorted(overlaps):
        folder, name = split(path)
        if blob := trees.files(snapshot, folder).get(name):
            trailers.append(f"{OVERLAP}: {blob.id} {path}")
    return "\n\n".join([*parts, "\n".join([*trailers, *more])])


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
        from memsync.history.overlaps import find_open

        paths = sorted({overlap.path for overlap in find_open(store)})
        named.update(store.meta.vacated().get(folder, folder) for folder in {*watched, *named})
    store.cache.put("overlaps", "paths", (store.head, {f: folders.get(f) for f in {*watched, *named}}, paths))
    return list(paths)
