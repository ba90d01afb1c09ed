"""Which of a machine's stores a command is meant for."""

import os
from contextlib import suppress
from dataclasses import replace

import memsync
from memsync.checkouts.roots import project_of
from memsync.commands.paths import project_key, store_path
from memsync.commands.projects.rules import Target, covered_places, target_of
from memsync.commands.stores import on_each
from memsync.config import Machine, StrPath
from memsync.device.device import Device
from memsync.device.names import DEFAULT, has_a_choice
from memsync.device.opening import opened
from memsync.device.settings import load_config
from memsync.device.stores import every_store, running_stores, without_secrets
from memsync.errors import MemsyncError
from memsync.history.reading import find_commit
from memsync.keys.rules import ORIGIN
from memsync.layout import Layout, is_within
from memsync.projects.placement import Why
from memsync.projects.places import Placer, attached
from memsync.projects.survey import Survey
from memsync.reports import Problem, SyncReport
from memsync.store.repository import Store
from memsync.wording import for_store


def in_store(name: str, problem: Problem) -> Problem:
    """A problem whose remedy names the store that it is for."""
    return replace(problem, remedy=for_store(name, problem.remedy))


def store_of(machine: Machine, path: StrPath) -> Machine:
    """The store that has a file, a project's directory, a key or a commit. Failing any, it is the machine's own."""
    found = running_stores(machine)
    if machine.memsync_home or not found.keys() - {DEFAULT}:
        return machine
    given = os.fspath(path)
    if owner := _store_around(machine, Layout(machine).expand(given)):
        return owner
    # A name may be in several stores, and then the current directory's is meant.
    for each in (*filter(None, [_store_around(machine, os.curdir)]), *found.values()):
        for resolve in (store_path, project_key, _commit):
            with suppress(MemsyncError), opened(each, dry_run=True) as (device, store):
                resolve(device, store, given)
                return each
    return machine


def _commit(device: Device, store: Store, name: str) -> str:
    return find_commit(store, name).id


def store_here(machine: Machine) -> Machine:
    """The store of the project, Brain or store that the current directory is in. Failing any, the machine's own."""
    return (has_a_choice(machine) and _store_around(machine, os.curdir)) or machine


def _store_around(machine: Machine, path: str) -> Machine | None:
    try:
        real = os.path.realpath(path)
    except FileNotFoundError:  # The current directory has been deleted.
        return None
    for each in running_stores(machine).values():
        layout = Layout(each)
        with suppress(MemsyncError):
            brain = load_config(layout).brain
            if is_within(real, layout.root) or (brain and is_within(real, os.path.realpath(layout.expand(brain)))):
                return each
    return store_at(machine, real) if os.path.isdir(real) else None


def store_at(machine: Machine, directory: StrPath) -> Machine | None:
    """The store that a directory's pointer names, or else the named one whose rule covers it."""
    project, found = project_of(os.path.realpath(directory)), running_stores(machine)
    claiming = []
    for name, each in found.items():
        with suppress(MemsyncError), opened(each, dry_run=True) as (device, store):
            place = Placer(device, store, hurried=True).place(project)
            if place.seen.points_at:
                return each
            is_anothers = place.exclusion and place.exclusion.why is Why.ELSEWHERE and place.exclusion.match
            claiming += [each] if name != DEFAULT and place.placement.claims and not is_anothers else []
    return next(iter(claiming), None)


def ignore_all(
    machine: Machine, directory: StrPath | None = None, *, origin: str | None = None, here: bool = False
) -> dict[str, SyncReport]:
    """`ignore` in the store that takes a directory or an origin, and in each other that has a project there."""
    machines = _stores_under(machine, target_of(machine, directory, origin))
    return on_each(machines, lambda each: memsync.ignore(each, directory, origin=origin, here=here), SyncReport())


def unignore_all(
    machine: Machine, directory: StrPath | None = None, *, origin: str | None = None, here: bool = False
) -> dict[str, SyncReport]:
    """`unignore` in the same stores."""
    machines = _stores_under(machine, target_of(machine, directory, origin))
    return on_each(machines, lambda each: memsync.unignore(each, directory, origin=origin, here=here), SyncReport())


def _stores_under(machine: Machine, target: Target) -> dict[str, Machine]:
    """The stores that a rule is meant for: the one that takes its target, and each other that has a project there."""
    found = running_stores(machine)
    if machine.memsync_home or not found.keys() - {DEFAULT}:
        return every_store(machine)
    owner = store_at(machine, target.directory) if target.directory else None
    first = (owner and owner.store) or DEFAULT
    chosen = {first: owner if owner and first != DEFAULT else machine}
    for name, each in (item for item in found.items() if item[0] != first):
        with suppress(MemsyncError), opened(each, dry_run=True) as (device, store):
            if DEFAULT not in found or _has_a_project_under(Survey(device, store), target):
                chosen[name] = each if name == DEFAULT else without_secrets(each)
    return chosen


def _has_a_project_under(survey: Survey, target: Target) -> bool:
    scope, places = survey.scope, covered_places(survey, target)
    if scope.name == DEFAULT:
        return bool(attached(places))
    if target.kind == ORIGIN and any(scope.is_ours(match.rule) for match in target.matches(scope)):
        return True
    return any((place.key or place.placement.claims) and not survey.is_anothers(place) for place in places)


def store_to_purge(machine: Machine, key: str) -> Machine:
    """The store that `purge` is meant for. A project that moved to a named store left a copy in the default one."""
    if not has_a_choice(machine):
        return machine
    with suppress(MemsyncError):
        memsync.purge(machine, key, dry_run=True)
        return machine
    return store_of(machine, key)
