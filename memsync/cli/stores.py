"""Running a command on the store that it is meant for, or on every store."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, TypeVar

import click

from memsync.cli.environment import acting_on, this_machine
from memsync.cli.output import DONE, FAILED, PARTIAL, say, say_json, show_error, show_problems
from memsync.config import Machine
from memsync.device.names import DEFAULT, has_a_choice
from memsync.device.stores import without_secrets
from memsync.errors import MemsyncError
from memsync.reports import Report

if TYPE_CHECKING:
    from memsync import SearchReport

R = TypeVar("R", bound=Report)
_ON_EVERY_STORE = ("sync", "pull", "push", "install", "uninstall")
# The arguments that say which store is meant, and the commands whose directory does not.
_PATHS, _NOT_BY_PATH = ("path", "directory", "key"), ("brain", "ignore", "unignore", "purge")


def every_store(*, uninstalled: bool = False) -> dict[str, Machine]:
    """The stores that a command covers when none was chosen. It is empty if there is only the usual one."""
    if not has_a_choice(machine := this_machine()):
        return {}
    from memsync.commands.projects.routing import running_stores

    found = running_stores(machine, uninstalled=uninstalled) or running_stores(machine)
    if len(found) > 1:
        found = {name: each if name == DEFAULT else without_secrets(each) for name, each in found.items()}
    return {} if list(found) == [DEFAULT] else found


def on_store(machine: Machine, command: Callable[[], int]) -> int:
    """Run a command on one store."""
    with acting_on(machine):
        try:
            return command()
        except MemsyncError as error:
            return show_error(error)


def on_each(machines: Mapping[str, Machine], command: Callable[[], int]) -> int:
    """Run a command on some stores in turn. One that fails holds back only itself."""
    codes = set()
    for position, (name, machine) in enumerate(machines.items()):
        say("\n" * bool(position) + f"Store {name}:", "bold")
        codes.add(on_store(machine, command))
    return DONE if codes <= {DONE} else FAILED if codes == {FAILED} else PARTIAL


def reports_of(
    machines: Mapping[str, Machine], report: Callable[[Machine], R]
) -> tuple[dict[str, R], dict[str, MemsyncError]]:
    """Each store's report, or why it has none. If none has, the first of those is raised."""
    reports, errors = {}, {}
    for name, machine in machines.items():
        try:
            reports[name] = report(machine)
        except MemsyncError as error:
            errors[name] = error
    if not reports:
        raise next(iter(errors.values()))
    return reports, errors


def say_json_of_all(reports: Mapping[str, Report], errors: Mapping[str, MemsyncError], **overall: object) -> int:
    """The first store's report, with the problems of all, and under `stores` each one's own."""
    problems = [problem for report in reports.values() for problem in report.problems]
    problems += [error.problem for error in errors.values()]
    say_json({**vars(next(iter(reports.values()))), **overall, "problems": problems, "stores": reports})
    return PARTIAL if problems else DONE


def search_stores(
    search: "Callable[[Machine], SearchReport]", project: str | None, *, everywhere: bool
) -> "SearchReport":
    """One report from the current directory's store and the default one, or from all. Claude runs `search` too."""
    machines = every_store(uninstalled=True)
    if not machines:
        return search(this_machine())
    from memsync.commands.projects.routing import store_at, store_of

    if project and project.rstrip("/") != "global":
        return search(store_of(this_machine(), project))
    here = store_at(this_machine(), os.curdir)
    names = dict.fromkeys([here.store if here else None, DEFAULT, *(machines if everywhere else ())])
    if not (chosen := {name: machines[name] for name in names if name in machines}):
        cause = "it belongs to no store, and there is no default one"
        raise MemsyncError("usage", "this directory", cause, "Add --all, or choose one with `memsync --store NAME`.")
    by_store, errors = reports_of(chosen, search)
    reports = list(by_store.values())
    return replace(
        reports[0],
        hits=tuple(hit for report in reports for hit in report.hits),
        # Scores of two indexes cannot be compared, so the stores take turns.
        near=tuple(hit for hits in zip_longest(*(report.near for report in reports)) for hit in hits if hit),
        more=sum(report.more for report in reports),
        problems=(*(p for report in reports for p in report.problems), *(e.problem for e in errors.values())),
    )


def route(command: click.Command) -> None:
    """Make a command cover every store, or go to the store that has its PATH, as suits it."""
    run = command.callback
    assert run is not None

    @wraps(run)
    def routed(**arguments: Any) -> Any:
        if not has_a_choice(machine := this_machine()):
            return on_store(machine, lambda: run(**arguments)) if machine.store else run(**arguments)
        from memsync.commands.projects import routing

        if command.name in _ON_EVERY_STORE and (machines := every_store(uninstalled=command.name != "install")):
            problems = routing.stop_all(machines) if command.name == "uninstall" and not arguments["dry_run"] else []
            code = on_each(machines, lambda: run(**arguments))
            show_problems(problems)
            return PARTIAL if problems and code == DONE else code
        path = next((arguments[name] for name in _PATHS if arguments.get(name)), None)
        if path and command.name not in _NOT_BY_PATH:
            return on_store(routing.store_of(machine, path), lambda: run(**arguments))
        try:
            return run(**arguments)
        except MemsyncError as error:
            if error.problem.kind != "not-migrated" or not (named := every_store()):
                raise
            cause, remedy = "there is no default store here", f"Choose one with --store: {' or '.join(named)}."
            raise MemsyncError("not-migrated", error.problem.subject, cause, remedy) from None

    command.callback = routed
