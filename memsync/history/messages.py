"""Commit messages: which device changed which project, and the overlaps."""

from collections.abc import Iterable, Sequence

from memsync.device.device import Device
from memsync.history.devices import own_name
from memsync.store.repository import Store
from memsync.store.trees import Snapshot, holds_notes, split
from memsync.wording import some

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
    summary = some(names, _NAMED)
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
