"""Which of a machine's stores a command is meant for."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from memsync.checkouts.roots import project_of
from memsync.commands.paths import project_key, store_path
from memsync.commands.projects.purge import purge
from memsync.commands.projects.rules import Target, covered_places
from memsync.config import Machine
from memsync.device.names import DEFAULT, has_a_choice
from memsync.device.opening import opened
from memsync.device.settings import load_config
from memsync.device.stores import stores
from memsync.errors import MemsyncError
from memsync.keys.rules import ORIGIN
from memsync.layout import Layout, is_within
from memsync.projects.placement import Why
from memsync.projects.places import Placer, attached
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.round.steps import Options, run_round
from memsync.surroundings import StrPath
from memsync.wording import for_store


def running_stores(machine: Machine, *, uninstalled: bool = True) -> dict[str, Machine]:
    """The stores on which `migrate` has run. One whose settings cannot be read counts, so that it says so."""
    found = {}
    for name, each in stores(machine).items():
        with suppress(MemsyncError):
            config = load_config(Layout(each))
            if not config.migrated or (config.uninstalled and not uninstalled):
                continue
        found[name] = each
    return found


def stop_all(machines: Mapping[str, Machine]) -> list[Problem]:
    """The first half of uninstalling several stores: each one's last round, before any gives up a project.

    Otherwise the second would adopt, and send, what the first had just detached.
    """
    problems = []
    for name, machine in machines.items():
        with suppress(MemsyncError):  # `uninstall` meets it again, and says so.
            if not load_config(Layout(machine)).uninstalled:
                for problem in run_round(machine, Options()).problems:
                    if problem.stops == "remote":
                        cause = f"{problem.cause}, so the latest notes are on this machine only"
                        remedy = "To send them, run `memsync sync` later."
                        problems.append(in_store(name, replace(problem, cause=cause, remedy=remedy)))
    for machine in machines.values():
        with suppress(MemsyncError), opened(machine) as (device, _):
            device.configure(uninstalled=True)
    return problems


def in_store(name: str, problem: Problem) -> Problem:
    """A problem whose remedy names the store that it is for."""
    return replace(problem, remedy=for_store(name, problem.remedy))


def store_of(machine: Machine, path: StrPath) -> Machine:
    """The store that has a file, a project's directory or a key. Failing any, it is the machine's own."""
    found = running_stores(machine)
    if machine.memsync_home or not found.keys() - {DEFAULT}:
        return machine
    given = os.fspath(path)
    real = os.path.realpath(Layout(machine).expand(given))
    for each in found.values():
        layout = Layout(each)
        with suppress(MemsyncError):
            brain = load_config(layout).brain
            if is_within(real, layout.root) or (brain and is_within(real, os.path.realpath(layout.expand(brain)))):
                return each
    if os.path.isdir(real) and (owner := store_at(machine, real)):
        return owner
    # A name may be in several stores, and then the current directory's is meant.
    here = store_at(machine, os.getcwd())
    for each in (*filter(None, [here]), *found.values()):
        for resolve in (store_path, project_key):
            with suppress(MemsyncError), opened(each, dry_run=True) as (device, store):
                resolve(device, store, given)
                return each
    return machine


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


def stores_under(machine: Machine, target: Target) -> list[Machine]:
    """The stores that a rule is meant for: the one that takes its target, and each other that has a project there."""
    found = running_stores(machine)
    if machine.memsync_home or not found.keys() - {DEFAULT}:
        return [machine]
    owner = store_at(machine, target.directory) if target.directory else None
    first = owner.store if owner else DEFAULT
    chosen = [owner if owner and first != DEFAULT else machine]
    for each in (each for name, each in found.items() if name != first):
        with suppress(MemsyncError), opened(each, dry_run=True) as (device, store):
            if _has_a_project_under(Survey(device, store), target):
                chosen.append(each)
    return chosen


def _has_a_project_under(survey: Survey, target: Target) -> bool:
    scope, places = survey.scope, covered_places(survey, target)
    if scope.name == DEFAULT:
        return bool(attached(places))
    if target.kind == ORIGIN and any(scope.is_ours(match.rule) for match in target.matches(scope)):
        return True
    return any((place.key or place.placement.claims) and not survey.is_anothers(place) for place in places)


def store_to_purge(machine: Machine, key: str) -> Machine:
    """A project that has moved to a named store is still in the default one, and that is the copy to remove."""
    if not has_a_choice(machine):
        return machine
    with suppress(MemsyncError):
        purge(machine, key, dry_run=True)
        return machine
    return store_of(machine, key)
