"""The names that a shell can offer. Each is found without a round, a lock or reading a note."""

from collections.abc import Iterator

from memsync.brain.names import project_names
from memsync.config import Machine
from memsync.device.opening import opened
from memsync.history.devices import Names, listed_ids
from memsync.keys.names import fold
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, is_memory


def _named_folders(store: Store) -> dict[str, str]:
    return project_names(store.meta, sorted(set(filter(is_memory, store.snapshot.folders)) - {GLOBAL}))


def keys_or_names(machine: Machine, start: str) -> Iterator[str]:
    """The projects' keys if what has been typed begins like a path, and otherwise their names."""
    with opened(machine, dry_run=True) as (_, store):
        yield from (store.meta.keys if start[:1] in ("~", "/") else _named_folders(store)).values()


def note_names(machine: Machine, start: str) -> Iterator[str]:
    """The projects and every note's file name or, once `app/` has been typed, that project's notes."""
    typed, slash, _ = start.partition("/")
    with opened(machine, dry_run=True) as (device, store):
        for folder, name in {GLOBAL: GLOBAL, **_named_folders(store)}.items():
            if not slash:
                yield from (name, *device.scan(folder).paths)
            elif fold(name) == fold(typed):  # With those that have vanished, for `restore`.
                yield from (f"{name}/{path}" for path in (*device.scan(folder).paths, *store.files(folder)))


def device_names(machine: Machine, start: str) -> Iterator[str]:
    """The other devices."""
    with opened(machine, dry_run=True) as (device, store):
        yield from map(Names(store.meta).of, set(listed_ids(store.meta)) - {device.id})
