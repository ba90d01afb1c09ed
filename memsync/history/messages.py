"""Making a commit, whose message says which device changed which project, and names the overlaps."""

from collections.abc import Iterable, Sequence

from memsync.device.device import Device
from memsync.history.devices import own_name
from memsync.store.repository import Store
from memsync.store.trees import Snapshot, holds_notes, split
from memsync.wording import some

OVERLAP, KEPT_BOTH = "Overlap", "Kept-both"
_NAMED = 3


def create_commit(
    device: Device,
    store: Store,
    snapshot: Snapshot,
    parents: Sequence[str | None],
    verb: str,
    overlaps: Iterable[str] = (),
    trailers: Iterable[str] = (),
    since: Snapshot | None = None,
) -> str:
    """A commit by this device. Nothing moves.

    After `verb`, its subject names the projects that differ from `since`, or else from `HEAD`.
    """
    meta, trees = store.meta_of(snapshot), store.trees
    folders = filter(holds_notes, (since or store.snapshot).changed_folders(snapshot))
    names = [meta.key_of(folder) or store.meta.key_of(folder) or folder for folder in folders]
    summary = some(names, _NAMED)
    author = own_name(device, store.meta)
    parts = [f"{author}: {verb} {summary}" if names else f"{author}: {verb}"]
    if names[_NAMED:]:
        parts.append("\n".join(names))
    named = []
    for path in sorted(overlaps):
        folder, name = split(path)
        if blob := trees.files(snapshot, folder).get(name):
            named.append(f"{OVERLAP}: {blob.id} {path}")
    text = "\n\n".join([*parts, "\n".join([*named, *trailers])])
    return store.commits.create(snapshot, list(filter(None, parents)), text, (device.id, author), device.now())
