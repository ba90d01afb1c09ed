"""`install` and `uninstall`."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress

from memsync.claude import block, hooks
from memsync.claude.paths import sanitize
from memsync.config import Machine
from memsync.disk import atomic
from memsync.engine import scheduling
from memsync.engine.findings import Findings
from memsync.engine.footprint import Footprint
from memsync.engine.record import refresh_index_copy
from memsync.engine.round import Options, run_round
from memsync.engine.session import Session, open_session
from memsync.engine.settings import load_config
from memsync.engine.trouble import is_of_remote, job_result_path
from memsync.errors import BusyError, MemsyncError, describe
from memsync.reports import InstallReport, Problem, SyncReport, UninstallReport
from memsync.schedule.jobs import DAY_MINUTES
from memsync.schedule.launcher import launcher

DEFAULT_EVERY = 15
Edit = Callable[[bytes | None], bytes | None]


def _edit(footprint: Footprint, findings: Findings, path: str, edit: Edit, command: str) -> bool:
    """Change one of the user's files, or leave it as it is and say why. Returns whether that worked."""
    try:
        atomic.edit(path, edit)
    except (OSError, ValueError) as error:
        cause = f"{describe(error) if isinstance(error, OSError) else error}, so it was left as it is"
        remedy = f"Correct it, then run `memsync {command}`."
        findings.problem(Problem("settings", footprint.layout.shorten(path), cause, remedy))
        return False
    return True


def _add(footprint: Footprint, findings: Findings, path: str, edit: Edit) -> bool:
    """Edit a file, saving it in `backups/` before the first time."""
    layout = footprint.layout

    def keeping_original(old: bytes | None) -> bytes | None:
        new, originals = edit(old), footprint.state.get("originals", {})
        if new != old and layout.shorten(path) not in originals:
            backup = ""
            if old is not None:
                backup = atomic.unused_name(os.path.join(layout.backups, "settings", sanitize(path).lstrip("-")))
                atomic.write(backup, old, 0o600)
            footprint.state.set(originals={**originals, layout.shorten(path): os.path.basename(backup)})
        return new

    return _edit(footprint, findings, path, keeping_original, "install")


def _original(footprint: Footprint, path: str) -> bytes | None:
    name = footprint.state.get("originals", {}).get(footprint.layout.shorten(path))
    return atomic.read(os.path.join(footprint.layout.backups, "settings", name)) if name else None


def _write_launcher(footprint: Footprint) -> None:
    machine, layout = footprint.machine, footprint.layout
    environ = {
        **machine.environ,
        "CLAUDE_CONFIG_DIR": os.path.abspath(machine.claude_dir) if machine.claude_dir else "",
    }
    script = launcher(sys.executable, os.path.abspath(machine.home), environ)
    atomic.write(footprint.launcher, os.fsencode(script), 0o700)
    atomic.remove(os.path.join(layout.local, "cannot-start"))


def _check(footprint: Footprint, every: int, *, schedule: bool, garden: bool | None) -> None:
    if not 1 <= every <= DAY_MINUTES:
        raise MemsyncError("usage", f"every {every}", "it is out of range", f"Give 1 to {DAY_MINUTES} minutes.")
    if garden and not schedule:
        raise MemsyncError("usage", "the garden", "it needs the schedule", "Leave out --no-schedule.")
    if any(character < " " for character in footprint.layout.root):
        cause = "no scheduler can take a path with a control character in it"
        raise MemsyncError("usage", repr(footprint.layout.root), cause, "Choose another MEMSYNC_HOME.")


def install(
    machine: Machine,
    *,
    every: int | None = None,
    schedule: bool = True,
    add_hooks: bool = True,
    garden: bool | None = None,
) -> InstallReport:
    """Add the schedule, Claude Code's hooks and the `CLAUDE.md` block. It is safe to repeat.

    `every` and `garden` stay as they were unless given. What is switched off is skipped, not removed.
    """
    hooked, blocks, scheduler = [], [], None
    with open_session(machine) as session:
        footprint, findings = Footprint(machine, writable=True), session.findings
        minutes = footprint.state.get("every", DEFAULT_EVERY) if every is None else every
        _check(footprint, minutes, schedule=schedule, garden=garden)
        if session.config.uninstalled:
            where = session.layout.shorten(session.layout.root)
            raise MemsyncError("not-migrated", where, "memsync was uninstalled", "Run `memsync migrate` first.")
        session.note_claude_dir()
        refresh_index_copy(session.layout, session.config)
        if not footprint.windows:
            _write_launcher(footprint)

        def edit_settings(old: bytes | None) -> bytes:
            return hooks.with_rules(hooks.with_hooks(old, footprint.hooks) if add_hooks else old, footprint.rules)

        for claude_dir in session.claude_dirs:
            settings, rules = (os.path.join(claude_dir, name) for name in ("settings.json", "CLAUDE.md"))
            if _add(footprint, findings, settings, edit_settings) and add_hooks:
                hooked.append(session.layout.shorten(settings))
            if _add(footprint, findings, rules, lambda old: block.with_block(old, footprint.block, footprint.label)):
                blocks.append(session.layout.shorten(rules))
        garden = bool(footprint.state.get("garden")) if garden is None else garden
        if schedule and garden and not shutil.which("claude", path=machine.environ.get("PATH", "")):
            cause = "there is no `claude` on the PATH, so it was not scheduled"
            remedy = "Run `memsync install --garden` from a shell in which `claude` works."
            findings.problem(Problem("garden", "the garden", cause, remedy))
            garden = False
        if schedule:
            session.state.set(refused_credentials=None)  # The trial round must really try the remote.
            scheduler = scheduling.add_jobs(footprint, findings, minutes, garden)
    proved = bool(scheduler and scheduling.prove(footprint, findings, scheduler))  # Its round needs the lock.
    return InstallReport(
        problems=findings.problems,
        notices=findings.notices,
        hooks=tuple(hooked),
        blocks=tuple(blocks),
        scheduler=scheduler.name if scheduler else None,
        every=minutes if scheduler else None,
        garden=bool(scheduler and garden),
        proved=proved,
    )


def _remove_from(footprint: Footprint, findings: Findings, claude_dirs: Iterable[str], *, dry_run: bool) -> list[str]:
    """Take what `install` added out of Claude Code's files. Returns what there was."""
    removed = []

    def from_settings(old: bytes, original: bytes | None) -> bytes | None:
        return hooks.without_ours(old, footprint.hooks, footprint.rules, original) if old else old

    def from_rules(old: bytes, original: bytes | None) -> bytes | None:
        new = block.without_block(old, footprint.label)
        return None if old and not new and original is None else new

    def remove(path: str, what: str, without: Callable[[bytes, bytes | None], bytes | None], empty: bytes) -> None:
        changed = False

        def edit(old: bytes | None) -> bytes | None:
            nonlocal changed
            new = None if old is None else without(old, _original(footprint, path))
            changed = new != old
            if dry_run or not changed:
                return old
            return empty if new is None and os.path.islink(path) else new

        if _edit(footprint, findings, path, edit, "uninstall") and changed:
            removed.append(f"{what} in {footprint.layout.shorten(path)}")

    for claude_dir in claude_dirs:
        remove(os.path.join(claude_dir, "settings.json"), "the hooks and allow rules", from_settings, b"{}\n")
        remove(os.path.join(claude_dir, "CLAUDE.md"), "the block", from_rules, b"")
    return removed


def _detach(machine: Machine, findings: Findings, *, dry_run: bool) -> SyncReport:
    """A last ordinary round, then one that detaches every project."""

    def leave(session: Session) -> None:
        session.configure(uninstalled=True)

    if not dry_run and not load_config(Footprint(machine).layout).uninstalled:
        for problem in filter(is_of_remote, run_round(machine, Options()).problems):
            cause = f"{problem.cause}, so the latest notes are on this machine only"
            findings.problem(Problem(problem.kind, problem.subject, cause, "To send them, run `memsync sync` later."))
    report = run_round(machine, Options(fetch=False), before=leave, dry_run=dry_run)
    for problem in report.problems:
        if problem.kind == "busy":
            raise BusyError(*vars(problem).values())
        findings.problem(problem)
    return report


def uninstall(machine: Machine, *, dry_run: bool = False) -> UninstallReport:
    """Put each project's memory back in its native folder, and remove what `install` added. The store stays."""
    footprint, findings = Footprint(machine, writable=not dry_run), Findings()
    layout = footprint.layout
    config = load_config(layout)
    # Detaching comes first: if it cannot be done, the projects that still use the store go on syncing.
    projects = _detach(machine, findings, dry_run=dry_run).projects if config.migrated else ()
    for project in (project for project in projects if project.directory is None):
        cause = "its directory is gone. If it was moved, it still points at the store"
        remedy = "In that case, start Claude Code there once, then run `memsync uninstall` again."
        findings.notice(Problem("orphan", project.key, cause, remedy))
    if config.only and projects:
        cause = "any other memsync on this machine may now adopt these projects, and send them to its remote"
        remedy = "If there is one, run `memsync ignore DIR` in it."
        findings.notice(Problem("unclaimed", ", ".join(config.only), cause, remedy))
    earlier = len(findings.problems)
    current = os.path.abspath(machine.claude_dir or os.path.join(layout.home, ".claude"))
    claude_dirs = {os.path.realpath(path): path for path in (current, *map(layout.expand, config.claude_dirs))}
    removed = scheduling.remove_jobs(footprint, findings, scheduling.schedulers(footprint), dry_run=dry_run)
    removed += _remove_from(footprint, findings, claude_dirs.values(), dry_run=dry_run)
    if not dry_run:
        with suppress(OSError):
            for path in (footprint.launcher, *(job_result_path(layout, task) for task in scheduling.TASKS)):
                atomic.remove(path)
            if len(findings.problems) == earlier:
                footprint.state.set(scheduler=None, every=None, garden=None, originals=None)
    return UninstallReport(
        problems=findings.problems,
        notices=findings.notices,
        dry_run=dry_run,
        removed=tuple(removed),
        projects=projects,
        store=layout.shorten(layout.store) if os.path.isdir(layout.store) else None,
    )
