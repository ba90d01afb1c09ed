"""`uninstall`."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from glob import glob

from memsync.claude import block, hooks
from memsync.commands.install.install import edit_or_report
from memsync.commands.reports import UninstallReport
from memsync.commands.stores import on_each
from memsync.config import Machine
from memsync.device.activity import current_claude_dir
from memsync.device.device import Device
from memsync.device.findings import Findings
from memsync.device.opening import opened
from memsync.device.permissions import permissions
from memsync.device.settings import load_config
from memsync.device.stores import every_store
from memsync.device.trouble import job_result_path
from memsync.disk import atomic
from memsync.errors import BusyError, MemsyncError
from memsync.layout import Layout
from memsync.reports import Problem, Project
from memsync.round.options import Options
from memsync.round.steps import run_round
from memsync.schedule import applying
from memsync.schedule.footprint import TASKS, Footprint
from memsync.store.remote.ssh import end_kept_connections


def uninstall(machine: Machine, *, dry_run: bool = False) -> UninstallReport:
    """Put each project's memory back in its native folder, and remove what `install` added. The store stays."""
    device = Device(machine, dry_run=dry_run)
    layout, config, findings, footprint = device.layout, device.config, device.findings, Footprint(device)
    # Detaching comes first: if it cannot be done, the projects that still use the store go on syncing.
    projects = _detach(device) if config.migrated else ()
    for project in (project for project in projects if project.directory is None):
        cause = "its directory is gone. If it was moved, it still points at the store"
        remedy = "In that case, start Claude Code there once, then run `memsync uninstall` again."
        findings.notice(Problem("orphan", project.key, cause, remedy))
    if config.only and projects:
        cause = "any other memsync on this machine may now take these projects, and send them to its remote"
        remedy = "If there is one, run `memsync ignore DIR` in it."
        findings.notice(Problem("unclaimed", ", ".join(config.only), cause, remedy))
    earlier = len(findings.problems)
    removed = applying.remove_jobs(footprint, applying.schedulers(footprint))
    removed += _remove_from_claudes_files(footprint)
    device.disk.do(end_kept_connections, machine, config.remote)
    with suppress(OSError):
        for path in (footprint.launcher, *(job_result_path(layout, task) for task in TASKS)):
            device.disk.remove(path)
        if len(findings.problems) == earlier:
            footprint.state.reset()
    return UninstallReport(
        problems=findings.problems,
        notices=findings.notices,
        dry_run=dry_run,
        removed=tuple(removed),
        projects=projects,
        store=layout.shorten(layout.store) if os.path.isdir(layout.store) else None,
    )


def _detach(device: Device) -> tuple[Project, ...]:
    """A last ordinary round, then one that detaches every project."""
    if not device.config.uninstalled:
        device.disk.do(_send_what_is_left, device.machine, device.findings)
    report = run_round(
        device.machine,
        Options(fetch=False, dry_run=device.disk.is_dry),
        before=lambda device, _: device.configure(uninstalled=True),
    )
    for problem in report.problems:
        if problem.kind == "busy":
            raise BusyError(problem.kind, problem.subject, problem.cause, problem.remedy)
        device.findings.problem(problem)
    return report.projects


def _send_what_is_left(machine: Machine, findings: Findings) -> None:
    for problem in run_round(machine, Options()).problems:
        if problem.stops == "remote":
            cause = f"{problem.cause}, so the latest notes are on this machine only"
            findings.problem(replace(problem, cause=cause, remedy="To send them, run `memsync sync` later."))


def uninstall_all(machine: Machine, *, dry_run: bool = False) -> dict[str, UninstallReport]:
    """`uninstall` on every store. All stop first, or one would adopt and send what another had just detached."""
    machines = every_store(machine)
    unsent = {} if dry_run or len(machines) == 1 else _stop_all(machines)
    reports = on_each(machines, partial(uninstall, dry_run=dry_run), UninstallReport(dry_run=dry_run))
    return {name: replace(each, problems=(*unsent.get(name, ()), *each.problems)) for name, each in reports.items()}


def _stop_all(machines: Mapping[str, Machine]) -> dict[str, tuple[Problem, ...]]:
    """Run each of some stores' last round, and then stop them all. Gives what each could not send."""
    findings = {name: Findings() for name in machines}
    for name, machine in machines.items():
        with suppress(MemsyncError):  # `uninstall` meets it again, and says so.
            if not load_config(Layout(machine)).uninstalled:
                _send_what_is_left(machine, findings[name])
    for machine in machines.values():
        with suppress(MemsyncError), opened(machine) as (device, _):
            device.configure(uninstalled=True)
    return {name: each.problems for name, each in findings.items()}


def _original(footprint: Footprint, path: str) -> bytes | None:
    """A file from before `install`, which may have reached it through another profile's link."""
    layout, real = footprint.layout, os.path.realpath(path)
    originals = footprint.state.value.originals.items()
    name = next((name for edited, name in originals if os.path.realpath(layout.expand(edited)) == real), None)
    return atomic.read(os.path.join(layout.backups, "settings", name)) if name else None


def _is_linked_to(path: str, profiles: Iterable[str]) -> bool:
    """Whether one of some config directories has a link to a file, which its removal would leave dangling."""
    links = filter(os.path.islink, (os.path.join(profile, os.path.basename(path)) for profile in profiles))
    return os.path.realpath(path) in map(os.path.realpath, links)


def _remove_from_claudes_files(footprint: Footprint) -> list[str]:
    """Take what `install` added out of Claude Code's files. Returns what there was."""
    removed, device, home = [], footprint.device, footprint.layout.home
    rules = permissions(device.layout, device.config)
    claude_dirs = {os.path.realpath(d): d for d in (current_claude_dir(device.machine), *device.claude_dirs)}.values()
    profiles = [*claude_dirs, *(os.path.join(home, name) for name in glob(".claude*", root_dir=home))]

    def from_settings(old: bytes, original: bytes | None) -> bytes | None:
        return hooks.without_ours(old, footprint.hooks, rules.everywhere + rules.by_project, original) if old else old

    def from_rules(old: bytes, original: bytes | None) -> bytes | None:
        new = block.without_block(old, footprint.label)
        return None if old and not new and original is None else new

    def remove(path: str, what: str, without: Callable[[bytes, bytes | None], bytes | None], empty: bytes) -> None:
        changed = False

        def edit(old: bytes | None) -> bytes | None:
            nonlocal changed
            new = None if old is None else without(old, _original(footprint, path))
            changed = new != old
            if not changed:
                return old
            return empty if new is None and _is_linked_to(path, profiles) else new

        if edit_or_report(device, path, edit, "uninstall") and changed:
            removed.append(f"{what} in {footprint.layout.shorten(path)}")

    for claude_dir in claude_dirs:
        remove(os.path.join(claude_dir, "settings.json"), "the hooks and allow rules", from_settings, b"{}\n")
        remove(os.path.join(claude_dir, "CLAUDE.md"), "memsync's lines", from_rules, b"")
    return removed
