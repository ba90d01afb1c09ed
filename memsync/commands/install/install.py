"""`install`."""

import os
import sys
import time
from collections.abc import Callable

from memsync.claude import block, hooks
from memsync.claude.paths import sanitize
from memsync.commands.reports import InstallReport
from memsync.config import Machine
from memsync.device.activity import current_claude_dir
from memsync.device.device import Device
from memsync.device.index_copy import refresh_index_copy
from memsync.device.opening import opened
from memsync.device.permissions import permissions
from memsync.device.stores import covering_stores
from memsync.disk import atomic
from memsync.errors import MemsyncError, describe
from memsync.programs import find_program
from memsync.projects.pointers import allow_by_project
from memsync.reports import Problem
from memsync.round.options import Options
from memsync.round.steps import run_round
from memsync.schedule import applying
from memsync.schedule.footprint import Footprint
from memsync.schedule.jobs import DAY_MINUTES
from memsync.schedule.launcher import launcher
from memsync.store.remote.ssh import end_kept_connections

DEFAULT_EVERY = 15
Edit = Callable[[bytes | None], bytes | None]


def edit_or_report(device: Device, path: str, edit: Edit, command: str) -> bool:
    """Change one of the user's files, or leave it as it is and say why. Returns whether that worked."""
    try:
        device.disk.edit(path, edit)
    except (OSError, ValueError) as error:
        cause = f"{describe(error) if isinstance(error, OSError) else error}, so it was left as it is"
        remedy = f"Correct it, then run `memsync {command}`."
        device.findings.problem(Problem("settings", device.layout.shorten(path), cause, remedy))
        return False
    return True


def _add(footprint: Footprint, path: str, edit: Edit) -> bool:
    """Edit a file, saving it in `backups/` before the first time."""
    layout = footprint.layout

    def keeping_original(old: bytes | None) -> bytes | None:
        new, originals = edit(old), footprint.state.value.originals
        if new != old and layout.shorten(path) not in originals:
            backup = ""
            if old is not None:
                backup = atomic.unused_name(os.path.join(layout.backups, "settings", sanitize(path).lstrip("-")))
                atomic.write(backup, old, 0o600)
            footprint.state.update(originals={**originals, layout.shorten(path): os.path.basename(backup)})
        return new

    return edit_or_report(footprint.device, path, keeping_original, "install")


def _write_launcher(footprint: Footprint) -> None:
    machine, layout = footprint.device.machine, footprint.layout
    environ = {
        **machine.environ,
        "CLAUDE_CONFIG_DIR": os.path.abspath(machine.claude_dir) if machine.claude_dir else "",
    }
    if footprint.windows:  # Only Claude's search runs it there, in Git Bash, whose PATH has another form.
        environ = {}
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


def _declined(footprint: Footprint) -> set[str]:
    """The parts that this device does without by choice. Where no choice is on record, what is missing tells."""
    last, claude_dirs = footprint.state.value, footprint.device.claude_dirs
    present = {"schedule": last.scheduler, "hooks": last.hooked or any(map(footprint.has_hooks, claude_dirs))}
    skipped = present if last.declined is None and last.originals else last.declined or ()
    return {part for part in skipped if not present.get(part)}


def install(
    machine: Machine,
    *,
    every: int | None = None,
    schedule: bool = True,
    add_hooks: bool = True,
    garden: bool | None = None,
    as_before: bool = False,
) -> InstallReport:
    """Add the schedule, Claude Code's hooks and the `CLAUDE.md` block. It is safe to repeat.

    `every` and `garden` stay as they were unless given. What is switched off is skipped, not removed.
    `as_before` also skips what the last `install` did. An ephemeral machine gets no schedule.
    """
    hooked, blocks, scheduler = [], [], None
    with opened(machine) as (device, _):
        footprint, findings = Footprint(device), device.findings
        minutes = (footprint.state.value.every or DEFAULT_EVERY) if every is None else every
        _check(footprint, minutes, schedule=schedule, garden=garden)
        if device.config.uninstalled:
            where = device.layout.shorten(device.layout.root)
            raise MemsyncError("not-migrated", where, "memsync was uninstalled", "Run `memsync migrate` first.")
        declined = _declined(footprint) if as_before else ()
        schedule = schedule and ("schedule" not in declined or bool(every or garden))
        add_hooks = add_hooks and "hooks" not in declined
        footprint.state.update(declined=("schedule",) * (not schedule) + ("hooks",) * (not add_hooks))
        if schedule and device.config.ephemeral:
            cause = "it may vanish, so there is no schedule: every turn that changes memory is sent at once"
            findings.notice(Problem("ephemeral", "this machine", cause))
            schedule = False
        # Only `migrate` gives a config directory to a second store.
        if not covering_stores(device.layout, current_claude_dir(machine)):
            device.cover_claude_dir()
        refresh_index_copy(device.layout, device.config)
        _write_launcher(footprint)
        allowed = permissions(device.layout, device.config).everywhere

        def edit_settings(old: bytes | None) -> bytes:
            return hooks.with_rules(hooks.with_hooks(old, footprint.hooks) if add_hooks else old, allowed)

        for claude_dir in device.claude_dirs:
            settings, rules = (os.path.join(claude_dir, name) for name in ("settings.json", "CLAUDE.md"))
            if _add(footprint, settings, edit_settings) and add_hooks:
                hooked.append(device.layout.shorten(settings))
                footprint.state.update(
                    hooked={**footprint.state.value.hooked, device.layout.shorten(claude_dir): time.time()}
                )
            if _add(footprint, rules, lambda old: block.with_block(old, footprint.block, footprint.label)):
                blocks.append(device.layout.shorten(rules))
        allow_by_project(device)
        footprint = Footprint(device)
        garden = footprint.state.value.garden if garden is None else garden
        if schedule and garden and not find_program("claude", machine.environ):
            cause = "there is no `claude` on the PATH, so it was not scheduled"
            remedy = "Run `memsync install --garden` from a shell in which `claude` works."
            findings.problem(Problem("garden", "the garden", cause, remedy))
            garden = False
        if schedule:
            device.state.update(refused_credentials={})  # The trial round must really try the remote.
            scheduler = applying.add_jobs(footprint, minutes, garden)
    run_round(machine, Options(fetch=False))  # It puts the rule for global notes beside each pointer.
    if scheduler:
        end_kept_connections(machine, device.config.remote)  # The trial round must log in by itself.
    proved = bool(scheduler and applying.prove(footprint, scheduler))  # Its round needs the lock.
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
