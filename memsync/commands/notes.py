"""`ls` and `show`. Like `search`, they read the store's folders as they are now, and take no lock."""

import os
from dataclasses import dataclass

from memsync.brain.names import project_names
from memsync.commands.paths import known_key, store_path
from memsync.config import Machine, StrPath
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.errors import MemsyncError
from memsync.history.commit import store_folders
from memsync.notes.blob import INDEX, is_note
from memsync.notes.entries import summarize
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, is_memory, join, split


@dataclass(frozen=True)
class Note:
    """`path` is relative to the store. `project` is a key, or None for a global note."""

    path: str
    file: str
    project: str | None
    description: str


@dataclass(frozen=True)
class ListedProject:
    """A project that has memory, by the name that commands take. `global` has no `key`."""

    name: str
    key: str | None
    notes: int


def list_projects(machine: Machine) -> list[ListedProject]:
    """Every project that has memory, and `global`."""
    with opened(machine, dry_run=True) as (device, store):
        paths = {folder: device.scan(folder).paths for folder in filter(is_memory, store_folders(device, store))}
        names = project_names(store.meta, [folder for folder in paths if paths[folder] and folder != GLOBAL])
        return [
            ListedProject(name, store.key_of(folder), sum(map(is_note, paths[folder])))
            for folder, name in [(GLOBAL, GLOBAL), *sorted(names.items())]
        ]


def list_notes(machine: Machine, project: StrPath | None = None) -> list[Note]:
    """The notes of a project, of `global`, or of all, without the indexes."""
    with opened(machine, dry_run=True) as (device, store):
        folders = store_folders(device, store) if project is None else [folder_of(device, store, project)]
        found = []
        for folder in filter(is_memory, folders):
            key, scan = store.key_of(folder), device.scan(folder)
            for name in sorted(filter(is_note, {*scan.files, *scan.unread})):
                description = summarize(name, scan.files[name]).description if name in scan.files else scan.unread[name]
                found.append(Note(join(folder, name), scan.locate(name), key, description))
        return found


def read_note(machine: Machine, path: StrPath) -> str:
    """The text of a note, given its path or name. For a project, that of its index."""
    with opened(machine, dry_run=True) as (device, store):
        folder, name = split(store_path(device, store, path))
        if not is_memory(folder):
            raise MemsyncError("usage", os.fspath(path), "it is not a note", "`memsync ls` lists what there is.")
        scan, name = device.scan(folder), name or INDEX
        if name not in scan.files:
            cause = scan.hidden(name) or "there is no such note"
            raise MemsyncError("usage", device.shown(join(folder, name)), cause, "`memsync ls PROJECT` lists them.")
        return scan.files[name].data.decode("utf-8-sig", errors="replace")


def folder_of(device: Device, store: Store, project: StrPath) -> str:
    """The store's folder for `global`, or for a project's key, name or directory."""
    given = os.fspath(project)
    return GLOBAL if given.rstrip("/") == GLOBAL else store.meta.folder(known_key(device, store, given))
