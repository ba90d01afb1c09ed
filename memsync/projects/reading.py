"""The folder that Claude Code reads in each place: the store's, through a pointer, or its native one."""

import os
from collections.abc import Iterable

from memsync.claude.transcripts import loaded_memory, start_time
from memsync.device.device import Device
from memsync.keys.meta import Meta
from memsync.layout import Layout
from memsync.notes.folder import sweep_base
from memsync.projects import pointers
from memsync.projects.natives import Natives
from memsync.projects.places import Place, attached
from memsync.projects.pointers import holding_back_only
from memsync.projects.survey import Survey
from memsync.projects.sweep import Sweeper
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.wording import quote


def enclosed_projects(layout: Layout, store: Store, places: list[Place], natives: Natives) -> dict[Place, str]:
    """The plain directories with notes around which a git repository has been made, each with that repository."""
    folders = {place.directory: store.meta.folder(key) for place, key in attached(places)}
    enclosed = {}
    for place in places:
        if place.points_at in store.snapshot.folders and not (place.seen.is_checkout or place.excluded):
            outer = natives.project_of(place.directory)
            # Claude Code does not read the home's pointer from below it.
            if outer and outer not in (place.directory, layout.home) and folders.get(outer) != place.points_at:
                enclosed[place] = outer
    return enclosed


def enclosure_problem(layout: Layout, place: Place, outer: str) -> Problem:
    """The report on one of `enclosed_projects`."""
    shown = layout.shorten(outer)
    cause = f"it is now inside the git repository {shown}, which Claude Code takes for the project"
    remedy = (
        f"To give that these notes, run `memsync link {quote(shown)} {quote(place.key or place.id)}`. "
        f"To keep them apart, run `git init` in {place.id}."
    )
    return Problem("enclosed", place.id, cause, remedy)


def is_pointer_in_doubt(device: Device, natives: Natives, place: Place) -> bool:
    """Whether the settings may make Claude Code drop the pointer. It is so until a conversation is seen to obey it."""
    pointer = place.seen.pointer
    if not (pointer.doubt and place.points_at):
        return False
    # Claude Code makes the native folder whenever it is about to use it, as a new release suddenly might.
    if place.remembered.obeyed == pointer.doubt and not place.natives:
        return False
    since = os.stat(pointer.file).st_mtime if os.path.exists(pointer.file) else device.now()
    newest = next(iter(natives.transcripts_of(place.directory, since)), None)
    if newest and start_time(newest) > since:
        loaded = device.cache.of_file("loaded", newest.path, loaded_memory)
        is_obeyed = loaded is not None and os.path.realpath(loaded) == device.layout.in_store(place.points_at)
        place.remember(obeyed=pointer.doubt if is_obeyed else None)
    return place.remembered.obeyed != pointer.doubt


def dropped_settings(layout: Layout, natives: Natives, place: Place) -> Problem | None:
    """The report on a settings file whose pointer Claude Code was seen to pass over."""
    if not (place.uses_native and place.points_at and place.seen.pointer.doubt):
        return None
    file = place.seen.pointer.file
    since = os.stat(file).st_mtime if os.path.exists(file) else 0
    newest = next(iter(natives.transcripts_of(place.directory, since)), None)
    if newest is None or start_time(newest) <= since or loaded_memory(newest.path) not in place.natives:
        return None
    cause = "Claude Code rejects this file, so it keeps the notes in its own folder, which is synced instead"
    return Problem(
        "settings", layout.shorten(file), cause, f"`claude doctor` in {place.id} names the setting at fault."
    )


def point(device: Device, store: Store, survey: Survey, sweeper: Sweeper, places: Iterable[Place]) -> None:
    """Give each of some places the pointer that it should have, or report why not."""
    enclosed = enclosed_projects(device.layout, store, survey.places, survey.natives)
    rules = pointers.rules_to_add(device)
    for place, key in attached(places):
        if place.exists:
            place.blocked = False
            with holding_back_only(device, place):
                problem = _point(device, store, survey, place, store.meta.folder(key), enclosed, sweeper)
                device.findings.problems_of(("pointer", place.id), [problem] if problem else [])
                is_ours = place.remembered.wrote_pointer or not survey.placer.policy.is_guest
                if is_ours and place.points_at and not place.blocked:
                    pointers.add_rules(device, place, rules)
    for place in survey.places:
        if place.unread_native and place.exists and not (place.excluded or place.key):
            device.findings.problem(pointers.shared_with_ignored(device, place, place.unread_native))


def _point(
    device: Device,
    store: Store,
    survey: Survey,
    place: Place,
    folder: str,
    enclosed: dict[Place, str],
    sweeper: Sweeper,
) -> Problem | None:
    problem = None
    is_settled = place.points_at == folder or kept_pointer(survey, store.meta, place)
    if not is_settled and not pointers.takes_no_pointer(place):
        problem = pointers.obstacle(device, survey, place)
        # Its pointer would hide the memory of a project inside it.
        would_cut_off = not place.points_at and place.directory in enclosed.values()
        place.blocked = bool(problem) or would_cut_off or not (place.points_at or sweeper.is_swept(place))
        if not place.blocked:
            bring_uncommitted(device, store, place.points_at, folder)
            with holding_back_only(device, place):  # In a checkout that is read-only, the native folder serves.
                pointers.write_pointer(device, place, folder)
    elif place.points_at and place.remembered.checkout != (place.seen.is_checkout or bool(pointers.seen_by_git(place))):
        pointers.exclude(device, place)
    if place.blocked:  # Another tool's pointer leads away from the native folder too.
        place.uses_native = sweeper.is_swept(place) and not (problem and problem.kind == "foreign-pointer")
    else:
        is_in_doubt = is_pointer_in_doubt(device, survey.natives, place)
        place.uses_native = is_in_doubt or pointers.needs_native(device, place)
    if place in enclosed:
        place.blocked, problem = True, enclosure_problem(device.layout, place, enclosed[place])
    return problem


def kept_pointer(survey: Survey, meta: Meta, place: Place) -> str | None:
    """The folder that a link has vacated, if a pointer must go on naming it: the host may not know of the link yet."""
    return place.points_at if survey.placer.policy.is_guest and place.points_at in meta.vacated() else None


def bring_uncommitted(device: Device, store: Store, old: str | None, folder: str) -> None:
    """A project that leaves a folder which lives on takes along what is held there."""
    if old and old not in store.meta.vacated():
        disk = device.scan(old).files
        device.change(folder, sweep_base(store.files(old), disk), disk)
