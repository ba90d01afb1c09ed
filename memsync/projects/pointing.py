"""Deciding which places get a pointer, and which go on using their native folder."""

from collections.abc import Iterable

from memsync.device.device import Device
from memsync.keys.meta import Meta
from memsync.notes.folder import sweep_base
from memsync.projects import evidence, pointers
from memsync.projects.places import Place, attached
from memsync.projects.pointers import holding_back_only
from memsync.projects.survey import Survey
from memsync.projects.sweeping import Sweeper
from memsync.reports import Problem
from memsync.store.repository import Store


def point(device: Device, store: Store, survey: Survey, sweeper: Sweeper, places: Iterable[Place]) -> None:
    """Give each of some places the pointer that it should have, or report why not."""
    enclosed = evidence.enclosed_projects(device.layout, store, survey.places, survey.natives)
    allows_writing = pointers.allows_writing(device)
    for place, key in attached(places):
        if place.exists:
            place.blocked = False
            with holding_back_only(device, place):
                problem = _point(device, store, survey, place, store.meta.folder(key), enclosed, sweeper)
                device.findings.problems_of(("pointer", place.id), [problem] if problem else [])
                is_ours = place.remembered.wrote_pointer or not survey.placer.policy.is_guest
                if allows_writing and is_ours and place.points_at and not place.blocked:
                    pointers.add_write_rule(device, place)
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
    elif place.points_at and place.seen.is_checkout != place.remembered.checkout:
        pointers.exclude(device, place)
    if place.blocked:  # Another tool's pointer leads away from the native folder too.
        place.uses_native = sweeper.is_swept(place) and not (problem and problem.kind == "foreign-pointer")
    else:
        is_in_doubt = evidence.is_pointer_in_doubt(device, survey.natives, place)
        place.uses_native = is_in_doubt or pointers.needs_native(device, place)
    if place in enclosed:
        place.blocked, problem = True, evidence.enclosure_problem(device.layout, place, enclosed[place])
    return problem


def kept_pointer(survey: Survey, meta: Meta, place: Place) -> str | None:
    """The folder that a link has vacated, if a pointer must go on naming it: the host may not know of the link yet."""
    return place.points_at if survey.placer.policy.is_guest and place.points_at in meta.vacated() else None


def bring_uncommitted(device: Device, store: Store, old: str | None, folder: str) -> None:
    """A project that leaves a folder which lives on takes along what is held there."""
    if old and old not in store.meta.vacated():
        disk = device.scan(old).files
        device.change(folder, sweep_base(store.files(old), disk), disk)
