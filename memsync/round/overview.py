"""The projects in a report."""

from memsync.device.device import Device
from memsync.disk.scan import Scan
from memsync.keys.names import fold
from memsync.notes.blob import is_note
from memsync.projects.folders import native_folders
from memsync.projects.places import Place
from memsync.projects.survey import Survey
from memsync.reports import Project, ProjectState
from memsync.store.repository import Store
from memsync.store.trees import PROJECTS


def _count(store: Store, folder: str) -> int:
    tree = store.snapshot.folders.get(folder)
    return store.cache.memo("counts", folder, tree, lambda: sum(map(is_note, store.files(folder))))


def _state(place: Place) -> ProjectState:
    if place.blocked or not (place.key or place.excluded):
        return "blocked"
    if place.excluded:
        return "detached" if place.key else "ignored"
    if not place.exists:
        return "orphan"
    return "adopted" if place.adopted else "attached"


def _project(device: Device, store: Store, place: Place) -> Project:
    folder = store.meta.folder(place.key) if place.key else None
    directory, notes = place.directory if place.exists else None, _count(store, folder) if folder else 0
    if place.excluded and (place.unread_native or not notes):  # Counted, but not read.
        native = place.unread_native or native_folders(device.claude_dirs, place)[0]
        notes = sum(map(is_note, Scan(native).paths))
    return Project(place.key or place.natural.key, _state(place), directory, folder, notes)


def changed_projects(device: Device, store: Store, survey: Survey) -> list[Project]:
    """The projects that this round adopted or detached."""
    return [_project(device, store, place) for place in survey.places if place.adopted]


def every_project(device: Device, store: Store, survey: Survey) -> list[Project]:
    """This device's projects, then the rest of the store's that have notes."""
    meta = store.meta
    present = {meta.folder(place.key) for place in survey.places if place.key and place.exists}
    gone = {meta.folder(place.key) for place in survey.places if place.key} - present

    def is_listed(place: Place) -> bool:
        if survey.is_anothers(place):
            return False
        if place.unread_native:
            return True
        if not place.key or not (place.blocked or fold(place.key) in meta.keys):
            return False
        return place.exists or bool(place.natives and meta.folder(place.key) in gone)

    projects = [_project(device, store, place) for place in survey.places if is_listed(place)]
    moved = {meta.folder(place.key) for place in survey.places if place.key and survey.is_anothers(place)}
    for folder in sorted(store.snapshot.folders.keys() - {project.folder for project in projects} - moved):
        if folder.startswith(PROJECTS):
            state: ProjectState = "orphan" if folder in gone else "elsewhere"
            projects.append(Project(meta.key_of(folder) or folder, state, None, folder, _count(store, folder)))
    return projects
