"""The projects in a report."""

from memsync.engine.places import Place
from memsync.engine.session import Session
from memsync.engine.survey import Survey
from memsync.keys.names import fold
from memsync.notes.blob import is_note
from memsync.reports import Project, ProjectState
from memsync.store.trees import PROJECTS


def _count(session: Session, folder: str) -> int:
    tree = session.snapshot.folders.get(folder)
    return session.cache.memo("counts", folder, tree, lambda: sum(map(is_note, session.files(folder))))


def _state(place: Place) -> ProjectState:
    if place.blocked or not (place.key or place.excluded):
        return "blocked"
    if place.excluded:
        return "detached" if place.key else "ignored"
    if not place.exists:
        return "orphan"
    return "adopted" if place.adopted else "attached"


def _project(session: Session, place: Place) -> Project:
    folder = session.meta.folder(place.key) if place.key else None
    directory, notes = place.directory if place.exists else None, _count(session, folder) if folder else 0
    if place.excluded and place.tainted:  # Counted, but not read.
        notes = sum(map(is_note, session.scan(place.tainted).paths))
    return Project(place.key or place.natural.key, _state(place), directory, folder, notes)


def changed_projects(session: Session, survey: Survey) -> list[Project]:
    """The projects that this round adopted or detached."""
    return [_project(session, place) for place in survey.places if place.adopted]


def every_project(session: Session, survey: Survey) -> list[Project]:
    """This device's projects, then the rest of the store's that have notes."""
    meta = session.meta
    present = {meta.folder(place.key) for place in survey.places if place.key and place.exists}
    gone = {meta.folder(place.key) for place in survey.places if place.key} - present

    def is_listed(place: Place) -> bool:
        if not place.key or not (place.blocked or fold(place.key) in meta.keys):
            return False
        return place.exists or bool(place.natives and meta.folder(place.key) in gone)

    projects = [_project(session, place) for place in survey.places if place.tainted or is_listed(place)]
    for folder in sorted(session.snapshot.folders.keys() - {project.folder for project in projects}):
        if folder.startswith(PROJECTS):
            state: ProjectState = "orphan" if folder in gone else "elsewhere"
            projects.append(Project(meta.key_of(folder) or folder, state, None, folder, _count(session, folder)))
    return projects
