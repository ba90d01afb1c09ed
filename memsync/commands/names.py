"""Projects and notes by what a person calls them, and by their place in the Brain."""

import os
import unicodedata
from collections.abc import Iterable, Iterator

from memsync.brain.names import names_in
from memsync.device.device import Device
from memsync.errors import MemsyncError
from memsync.history.commit import store_folders
from memsync.keys.names import fold
from memsync.layout import is_within
from memsync.notes.blob import is_note
from memsync.notes.header import field
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, PROJECTS, holds_notes, join, split

_LISTED = 10


def from_brain(device: Device, store: Store, real: str) -> str | None:
    """The path in the store of what a real path in the Brain shows."""
    brain = os.path.realpath(device.layout.expand(device.config.brain))
    if not (device.config.brain and is_within(real, brain)):
        return None
    shown, path = split(unicodedata.normalize("NFC", real[len(brain) + 1 :].replace(os.sep, "/")))
    folders = {fold(join(PROJECTS, name)): folder for folder, name in names_in(device, store, store.snapshot).items()}
    folder = {**folders, GLOBAL: GLOBAL}.get(fold(shown))
    return folder and join(folder, path)


def projects_called(device: Device, store: Store, name: str) -> list[str]:
    """The folders of the projects with this name in the Brain or, if none has it, with a key that ends so."""
    meta, wanted = store.meta, fold(name)
    named = [folder for folder, own in names_in(device, store, store.snapshot).items() if fold(own) == wanted]
    return named or sorted({meta.folder(key) for key in meta.keys if key.endswith(f"/{wanted}")})


def called(device: Device, store: Store, name: str) -> list[str]:
    """All that a name can mean: `app`, `db`, `db.md`, `app/db.md`, or the name in a note's header."""
    name = name.removeprefix(f"{PROJECTS}/")
    if name == GLOBAL:
        return [GLOBAL]
    if projects := projects_called(device, store, name):
        return projects
    everywhere = store_folders(device, store)
    readings = [(everywhere, name)]
    for cut in (position for position, character in enumerate(name) if character == "/"):
        folders = [GLOBAL] if name[:cut] == GLOBAL else projects_called(device, store, name[:cut])
        readings.append((folders, name[cut + 1 :]))
    for look in (_by_file, _by_header, _deleted):
        if found := {path for folders, rest in readings if folders for path in look(device, store, folders, rest)}:
            return sorted(found)
    return []


def _is_called(path: str, name: str) -> bool:
    return f"/{fold(path)}".endswith((f"/{fold(name)}", f"/{fold(name)}.md"))


def _by_file(device: Device, store: Store, folders: list[str], name: str) -> Iterator[str]:
    for folder in folders:
        paths = {*store.files(folder), *device.scan(folder).paths}
        yield from (join(folder, path) for path in paths if _is_called(path, name))


def _by_header(device: Device, store: Store, folders: list[str], name: str) -> Iterator[str]:
    for folder in folders:
        for path, blob in device.scan(folder).files.items():
            if is_note(path) and fold(field(blob.data, "name") or "") == fold(name):
                yield join(folder, path)


def _deleted(device: Device, store: Store, folders: list[str], name: str) -> Iterator[str]:
    return (join(folder, path) for folder, path in ever_committed(store, folders) if _is_called(path, name))


def ever_committed(store: Store, folders: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The folder and path of each file that some folders have had, newest first and with repeats."""
    wanted, seen = set(filter(holds_notes, folders)), set[tuple[str, str]]()
    for commit in store.history():
        snapshot = store.commits.snapshot(commit.id)
        for folder, tree in snapshot.folders.items() - seen:
            seen.add((folder, tree))
            if folder in wanted:
                yield from ((folder, path) for path in store.trees.files(snapshot, folder))


def only_one(given: str, candidates: list[str]) -> str:
    """The one thing that a name means. If there are several, the error lists them."""
    if candidates[1:]:
        more = [f"and {len(candidates) - _LISTED} more"] if candidates[_LISTED:] else []
        remedy = "\n  ".join(["Name one of them:", *candidates[:_LISTED], *more])
        raise MemsyncError("usage", given, f"it could mean {len(candidates)} things", remedy)
    return candidates[0]
