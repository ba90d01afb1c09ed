"""The garden's commit: the answers, checked against the notes as they are now."""

from memsync.device.device import Device
from memsync.device.findings import change
from memsync.garden import changes
from memsync.garden.scan import takes_part
from memsync.garden.state import GardenState
from memsync.history.commit import publish
from memsync.notes.blob import Files, is_note
from memsync.notes.index import reconcile_index
from memsync.projects.survey import Survey
from memsync.reports import Change, Problem
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, split


def commit_answers(
    device: Device, store: Store, survey: Survey, state: GardenState
) -> tuple[list[Change], list[Problem]]:
    """Make one commit of every waiting answer, then advance their watermarks. Gives what changed and what was dropped.

    A run that dies between the two applies the answers again, which changes nothing.
    """
    places = {place.id: place for place in survey.places if takes_part(place)}
    folders: dict[str, Files] = {}
    committed, problems = [], []
    for answer in state.answers():
        place = places.get(answer.place)
        if place is None or place.key is None:
            cause = "it no longer syncs, so the model's changes were not made"
            problems.append(Problem("dropped", answer.place, cause, "`memsync status` says why."))
            continue
        scopes = {changes.PROJECT: store.meta.folder(place.key), changes.GLOBAL: GLOBAL}
        memory = {scope: folders.get(folder, store.files(folder)) for scope, folder in scopes.items()}
        allow_global = device.config.garden_global
        applied = changes.apply_changes(memory, list(answer.changes), device.now(), allow_global=allow_global)
        folders.update({scopes[scope]: files for scope, files in applied.memory.items() if files != memory[scope]})
        problems += [dropped_problem(place.key, dropped) for dropped in applied.dropped]
        committed.append(answer)
    trees, before = store.trees, store.snapshot
    indexed = {folder: reconcile_index(files, [store.files(folder)]) for folder, files in folders.items()}
    after = trees.with_files(before, indexed)
    made = [change(path, old, new) for path, old, new in trees.changes(before, after) if is_note(split(path)[1])]
    if made:
        publish(device, store, after, "garden")
    state.close_answers(committed)
    return made, problems


def dropped_problem(project: str, dropped: changes.Dropped) -> Problem:
    """A dropped change, for the report."""
    cause = f"a change{f' to {dropped.file}' if dropped.file else ''} was dropped: {dropped.reason}"
    return Problem("dropped", project, cause, "The other changes stand. `memsync log` lists them.")
