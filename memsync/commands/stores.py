"""The commands that cover several of a machine's stores. Each gives a report for each store's name.

A store that fails holds back only itself: its report has a problem that `stops` the store. If all fail, the first
failure is raised. A machine on which a store has been chosen, by `named_store` or `memsync_home`, has only that one.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import memsync
from memsync.config import Machine
from memsync.device.stores import every_store
from memsync.errors import MemsyncError
from memsync.reports import Report, SyncReport

R = TypeVar("R", bound=Report)


def on_each(machines: Mapping[str, Machine], command: Callable[[Machine], R], failed: R) -> dict[str, R]:
    """Run a command on some stores in turn. One that can do nothing gets the report `failed`, with its problem."""
    reports, errors = {}, []
    for name, machine in machines.items():
        try:
            reports[name] = command(machine)
        except MemsyncError as error:
            errors.append(error)
            reports[name] = replace(failed, problems=(replace(error.problem, stops="store"),))
    if len(errors) == len(machines):
        raise errors[0]
    return reports


def sync_all(machine: Machine, *, dry_run: bool = False, allow_deletes: bool = False) -> dict[str, SyncReport]:
    """`sync` on every store."""
    command = partial(memsync.sync, dry_run=dry_run, allow_deletes=allow_deletes)
    return on_each(every_store(machine), command, SyncReport(dry_run=dry_run))


def pull_all(machine: Machine) -> dict[str, SyncReport]:
    """`pull` on every store."""
    return on_each(every_store(machine), memsync.pull, SyncReport())


def status_all(machine: Machine) -> "dict[str, memsync.StatusReport]":
    """`status` of every store that has not been uninstalled."""
    return on_each(every_store(machine, uninstalled=False), memsync.status, memsync.StatusReport(device=machine.name))


def doctor_all(machine: Machine) -> "dict[str, memsync.DoctorReport]":
    """`doctor` on every store that has not been uninstalled."""
    return on_each(every_store(machine, uninstalled=False), memsync.doctor, memsync.DoctorReport())


def install_all(machine: Machine, **options: Any) -> "dict[str, memsync.InstallReport]":
    """`install` on every store that has not been uninstalled."""
    return on_each(
        every_store(machine, uninstalled=False), partial(memsync.install, **options), memsync.InstallReport()
    )
