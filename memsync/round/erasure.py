"""Erasing what a purge leaves outside history, on every device."""

import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from memsync.brain.names import project_names
from memsync.claude.paths import sanitize, short_name
from memsync.device import trouble
from memsync.device.device import Device
from memsync.disk import atomic, state
from memsync.disk.state import StateFile
from memsync.pairs.pair import Pairing
from memsync.projects.adopt import Projects
from memsync.projects.folders import backup_label, native_folders
from memsync.projects.places import Place
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.store.trees import META, PROJECTS, Snapshot, holds_notes, setup_of

# The backups whose files keep the paths that they had in the store.
_SAVED_BY_PATH = ("before-forget", "undone")
_UNUSED_NAME = re.compile(r"\.\d+$")


class Erasure(NamedTuple):
    """`local/erasure.json`: what a purge has still to remove from this device, outside history."""

    folders: tuple[str, ...] = ()
    backups: tuple[str, ...] = ()  # Paths below each folder of `backups/`.


def erasure_file(device: Device) -> StateFile[Erasure]:
    """The erasure under way."""
    return device.state_file("erasure", Erasure)


def _folder(projects: Projects, place: Place) -> str | None:
    return place.points_at or (projects.store.meta.folder(place.key) if place.key else None)


def prepare_erasure(projects: Projects, folders: Collection[str], keys: Collection[str]) -> set[str]:
    """Note what to erase, while the store still has the names. Returns the folders that a project here still uses."""
    device, store = projects.device, projects.store
    places = [place for place in projects.survey.places if _folder(projects, place) in folders]
    directories = {place.directory or device.layout.expand(place.id[1:]) for place in places}
    # The path that a key names may be that of another project here.
    others = {place.directory for place in projects.survey.places if place.key} - directories
    directories |= {device.layout.expand(key) for key in keys} - others
    labels = set(map(backup_label, _native_names(projects.survey, directories)))
    labels |= {backup_label(os.path.basename(os.path.dirname(native))) for p in places for native in p.natives}
    labels |= {f"brain/{PROJECTS}/{name}" for name in _brain_names(device, store, folders)}
    for folder in folders:
        name = folder.removeprefix(f"{PROJECTS}/")
        labels |= {backup_label(name), f"store/folders/{name}.json"}
        labels |= {f"{label}/{path}" for label in _SAVED_BY_PATH for path in (folder, setup_of(folder))}
    if device.config.remote:  # Or else it is the only history that the other projects have.
        labels.add("damaged-git")
    settings = {f"{short_name(directory)}.json" for directory in directories}
    file = erasure_file(device)
    file.update(
        folders=tuple(sorted({*file.value.folders, *folders})),
        backups=tuple(sorted({*file.value.backups, *labels, *settings})),
    )
    return set(filter(None, (_folder(projects, place) for place in places if not place.remembered.detached)))


def _native_names(survey: Survey, directories: set[str]) -> set[str]:
    """What Claude Code calls some projects, and their worktrees and subdirectories, which may have had notes too."""
    names = set(map(sanitize, directories))
    for folder, name in survey.natives.folders:
        owners = survey.directories_of(name, survey.natives.paths_named(folder, name))
        if owners and directories.issuperset(owners):
            names.add(name)
    return names


def _brain_names(device: Device, store: Store, folders: Collection[str]) -> set[str]:
    """The names that some folders have in the Brain, and the earlier ones that no other project has had."""

    def shelf(snapshot: Snapshot) -> tuple[str, ...]:
        return tuple(sorted(folder for folder in snapshot.folders if folder.startswith(f"{PROJECTS}/")))

    present = project_names(store.meta, shelf(store.snapshot))
    had: set[tuple[str, str]] = set()
    days = (os.path.join(device.layout.backups, day) for day in atomic.names_in(device.layout.backups))
    if any(_saved_as(day, ["brain", PROJECTS]) for day in days):  # Or else history need not be read.
        snapshots = (store.commits.snapshot(commit.id) for commit in store.history())
        for _, states in groupby(snapshots, lambda snapshot: (snapshot.folders.get(META), shelf(snapshot))):
            snapshot = next(states)
            had.update(project_names(store.meta_of(snapshot), shelf(snapshot)).items())
    earlier = {name for folder, name in had if folder in folders} - {n for f, n in had if f not in folders}
    return earlier | {name for folder, name in present.items() if folder in folders}


class Erasing(Pairing):
    """The backups, caches and folders that still hold a purged project."""

    def __init__(self, projects: Projects) -> None:
        self._projects = projects

    def give_out(self) -> None:
        """Remove what `prepare_erasure` has noted."""
        if erasure_file(self._projects.device).value.folders:
            _erase(self._projects)


def _erase(projects: Projects) -> None:
    device, store = projects.device, projects.store
    file = erasure_file(device)
    gone = [folder for folder in filter(holds_notes, file.value.folders) if folder not in store.snapshot.folders]
    for folder in gone:
        users = [place for place in projects.survey.places if _folder(projects, place) == folder]
        # What is there may be all that a project has, until its native folder can take it.
        if not users or (all(place.remembered.detached for place in users) and not device.scan(folder).files):
            device.disk.do(_remove, device.layout.in_store(folder))
        device.disk.do(_remove, device.layout.in_store(setup_of(folder)))
        for place in users:
            if place.exists and place.remembered.detached and not place.seen.in_another_store:
                place.unread_native = (
                    place.unread_native or native_folders(device.claude_dirs, place)[0]
                )  # For the report's count.
                cause = "it was purged, so its notes are now only in Claude Code's own folder for it, on this machine"
                device.findings.notice(Problem("kept-native", place.id, cause))
    local = device.state.value
    device.state.update(
        held_deletions={folder: paths for folder, paths in local.held_deletions.items() if folder not in gone},
        overlaps=tuple(path for path in local.overlaps if not path.startswith(tuple(f"{f}/" for f in gone))),
    )
    device.disk.do(_erase_backups, device, file.value.backups)
    device.disk.do(_erase_caches, device)
    # They tell of backups and commits that are now gone, and would put the project's name in the log.
    device.findings.take_back_erased([label for label in file.value.backups if "/" in label])
    file.reset()


def _erase_backups(device: Device, labels: Collection[str]) -> None:
    for day in atomic.names_in(device.layout.backups):
        top = os.path.join(device.layout.backups, day)
        if os.path.isdir(top):
            for label in labels:
                for path in _saved_as(top, label.split("/")):
                    _remove(path)
                    with suppress(OSError):
                        os.removedirs(os.path.dirname(path))


def _saved_as(folder: str, parts: list[str]) -> list[str]:
    """A backup's name gets a number if it is taken."""
    if not parts:
        return [folder]
    names = atomic.names_in(folder) if os.path.isdir(folder) else []
    found = [
        name for name in names if name == parts[0] or (parts[0] in names and _UNUSED_NAME.sub("", name) == parts[0])
    ]
    return [path for name in found for path in _saved_as(os.path.join(folder, name), parts[1:])]


def _erase_caches(device: Device) -> None:
    """The log, and what earlier rounds had to say, may name the project. The times of the last round stay."""
    layout, last = device.layout, trouble.last_result(device.layout)
    device.cache.clear()
    for name in atomic.names_in(layout.cache):
        _remove(os.path.join(layout.cache, name))
    state.save(layout.last_round, last._replace(problems=(), unattended_notices=()))


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        atomic.remove(path)
