"""`ignore` and `unignore`: choosing what syncs."""

import os
from collections.abc import Callable
from dataclasses import replace

from memsync.checkouts.roots import project_of
from memsync.config import Layout, Machine, StrPath, is_within
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.device.settings import load_config
from memsync.errors import MemsyncError
from memsync.keys.names import fold
from memsync.projects.places import Scope
from memsync.reports import Problem, SyncReport
from memsync.round.steps import Options, run_round
from memsync.store.repository import Store
from memsync.wording import quote


def _with_scope(machine: Machine, change: Callable[[Device, Store], None], options: Options) -> SyncReport:
    """Change what syncs and, unless `migrate` is still to come, act on it."""
    if load_config(Layout(machine)).migrated:
        return run_round(machine, options, before=change)
    with opened(machine, migrated=False) as (device, store):
        change(device, store)
        return SyncReport(notices=device.findings.notices)


def ignore(machine: Machine, directory: StrPath) -> SyncReport:
    """Keep every project at or below a directory off the store. Adopted ones get their native folders back."""
    real, layout = os.path.realpath(directory), Layout(machine)
    short = layout.shorten(real)
    if is_within(real, layout.store):
        raise MemsyncError("usage", short, "it is in the store", "Name the project's own directory.")

    def add(device: Device, store: Store) -> None:
        device.configure(ignore=tuple(dict.fromkeys((*device.config.ignore, short))))
        cause, remedy = "no project at or below it will be synced from this machine", ""
        if not os.path.isdir(real):
            remedy = "There is no such directory now: check the path."
        elif not is_within(project := project_of(real), real):
            outer = layout.shorten(project)
            remedy = f"Claude Code keeps its memory with {outer}, which still syncs: `memsync ignore {quote(outer)}`."
        device.findings.notice(Problem("ignored", short, cause, remedy))

    report = _with_scope(machine, add, Options(fetch=False))
    history = []
    for project in report.projects:
        if project.state == "detached" and project.folder:
            folder = layout.shorten(layout.in_store(project.folder))
            cause = "if it was ever sent, the remote and its history keep its key, origin and what was sent"
            remedy = (
                f"To remove them everywhere, delete {quote(folder)}, "
                "then run `memsync sync --allow-deletes` and `memsync forget`."
            )
            history.append(Problem("history", project.key, cause, remedy))
    return replace(report, notices=(*report.notices, *history))


def unignore(machine: Machine, directory: StrPath) -> SyncReport:
    """Let the projects at or below a directory sync, with whatever they learnt meanwhile."""
    real = os.path.realpath(directory)

    def remove(device: Device, store: Store) -> None:
        layout, config = device.layout, device.config
        excluded = Scope(device.layout, device.config).excludes(real)
        kept = tuple(path for path in config.ignore if fold(layout.expand(path)) != fold(real))
        for path in kept:
            if is_within(fold(real), fold(layout.expand(path))):
                remedy = f"Run `memsync unignore {quote(path)}`, after ignoring whatever else in it must stay here."
                raise MemsyncError("usage", layout.shorten(real), f"it is inside {path}, which is ignored", remedy)
        device.configure(ignore=kept)
        if config.only and Scope(device.layout, device.config).excludes(real):
            device.configure(only=(*config.only, layout.shorten(real)))
        cause = "the projects at or below it may sync" if excluded else "it was not ignored"
        inner = [path for path in kept if is_within(fold(layout.expand(path)), fold(real))]
        remedy = f"Still ignored, until each is named to `memsync unignore`: {', '.join(inner)}." if inner else ""
        device.findings.notice(Problem("unignored", layout.shorten(real), cause, remedy))

    return _with_scope(machine, remove, Options())
