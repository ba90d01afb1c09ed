"""`doctor`'s checks of Claude Code and of what `install` added. Most yield only what is wrong."""

import os
import time
from collections.abc import Iterable, Iterator
from itertools import chain

from memsync import programs
from memsync.claude.block import with_block
from memsync.claude.hooks import overrides
from memsync.claude.settings import MINIMUM_VERSION, parse_version, read_settings, settings_in_force
from memsync.commands.health.coverage import silent_hooks
from memsync.commands.reports import Check, Grade
from memsync.config import Machine
from memsync.device import trouble
from memsync.device.device import Device
from memsync.device.index_copy import index_copy_path, wanted_index_copy
from memsync.device.permissions import permissions
from memsync.disk import atomic
from memsync.keys.meta import strings
from memsync.layout import Layout
from memsync.problems import Trait, has
from memsync.reports import Problem
from memsync.schedule import applying, cron
from memsync.schedule.footprint import TASKS, Footprint
from memsync.schedule.jobs import SchedulerError
from memsync.wording import plural

_INSTALL = "Run `memsync install`."
_DISABLE = "CLAUDE_CODE_DISABLE_AUTO_MEMORY"
_TRUE = ("1", "true", "yes", "on")


def graded(name: str, grade: Grade, problem: Problem) -> Check:
    """A problem as a check's finding."""
    return Check(name, grade, f"{problem.subject}: {problem.cause}".removeprefix(f"{name} "), problem.remedy)


def _settings_files(device: Device) -> list[str]:
    return [os.path.join(claude_dir, "settings.json") for claude_dir in device.claude_dirs]


def client(machine: Machine) -> Iterator[Check]:
    """Claude Code's version."""
    answer = programs.run(("claude", "--version"), machine.environ)
    version, needed = parse_version(answer.output.decode(errors="replace")), ".".join(map(str, MINIMUM_VERSION))
    if version is None:
        yield Check(
            "client", "unknown", answer.errors or "`claude --version` gave none", f"It must be {needed} or later."
        )
    elif version < MINIMUM_VERSION:
        detail = f"Claude Code {'.'.join(map(str, version))} cannot always be pointed at the store; {needed} does"
        yield Check("client", "failed", detail, "Run `claude update`.")
    else:
        yield Check("client", "ok", f"Claude Code {'.'.join(map(str, version))}")


def user_settings(device: Device) -> Iterator[Check]:
    """The user's settings files that Claude Code would drop."""
    for path in _settings_files(device):
        try:
            read_settings(path)
        except ValueError as error:
            remedy = "Correct it, then run `memsync install`."
            yield Check("settings", "failed", f"{device.layout.shorten(path)}: {error}", remedy)


def turned_off(layout: Layout, files: Iterable[str], grade: Grade) -> Iterator[Check]:
    """The settings files that turn auto-memory off."""
    for path in files:
        settings = settings_in_force(path)
        by_variable = str(settings.get("env", {}).get(_DISABLE)).lower() in _TRUE
        if by_variable or settings.get("autoMemoryEnabled") is False:
            remedy = f"Remove `{_DISABLE if by_variable else 'autoMemoryEnabled'}` there."
            yield Check("auto-memory", grade, f"{layout.shorten(path)} turns auto-memory off", remedy)


def auto_memory(device: Device) -> Iterator[Check]:
    """Whatever turns auto-memory off for every project."""
    if device.machine.environ.get(_DISABLE, "").lower() in _TRUE:
        yield Check("auto-memory", "failed", f"{_DISABLE} turns auto-memory off", "Unset it.")
    yield from turned_off(device.layout, _settings_files(device), "failed")


def _launcher(footprint: Footprint, name: str) -> Iterator[Check]:
    if not footprint.windows:
        answer = programs.run(("/bin/sh", footprint.launcher, "--version"), cron.ENVIRONMENT)
        if answer.code:
            detail = f"{footprint.layout.shorten(footprint.launcher)} cannot start memsync ({answer.errors})"
            yield Check(name, "failed", detail, _INSTALL)


def hooks(footprint: Footprint) -> Iterator[Check]:
    """The hooks that are missing, switched off or unable to run."""
    device = footprint.device
    yield from (graded("hooks", "warning", problem) for problem in silent_hooks(footprint))
    for claude_dir, path in zip(device.claude_dirs, _settings_files(device), strict=True):
        shown = footprint.layout.shorten(path)
        if not footprint.has_hooks(claude_dir):
            yield Check("hooks", "warning", f"{shown} does not have memsync's hooks", _INSTALL)
        elif settings_in_force(path).get("disableAllHooks"):
            yield Check("hooks", "warning", f"{shown} turns all hooks off", "Remove `disableAllHooks` there.")
    if any(map(footprint.has_hooks, device.claude_dirs)):
        yield from _launcher(footprint, "hooks")


def block(footprint: Footprint) -> Iterator[Check]:
    """Whatever keeps global memory from loading."""
    device, layout = footprint.device, footprint.layout
    for claude_dir in device.claude_dirs:
        data, shown = atomic.read_limited(path := os.path.join(claude_dir, "CLAUDE.md")), layout.shorten(path)
        try:
            if with_block(data, footprint.block, footprint.label) != data:
                yield Check("block", "warning", f"{shown} lacks the current lines that load global memory", _INSTALL)
        except ValueError as error:
            yield Check("block", "failed", f"{shown}: {error}", "Correct it, then run `memsync install`.")
    if atomic.read(index_copy_path(layout)) != wanted_index_copy(layout, device.config):
        yield Check("block", "warning", "Claude's list of global notes is out of date", "Run `memsync sync`.")


def overriding_rules(device: Device, files: Iterable[str]) -> Iterator[Check]:
    """The `deny` and `ask` rules in some settings files that win over those which let Claude search and read."""
    layout = device.layout
    for path in files:
        given = settings_in_force(path).get("permissions", {})
        for rule in (*strings(given.get("deny")), *strings(given.get("ask"))):
            reading = (ours for ours in chain(*permissions(layout, device.config)) if not ours.startswith("Edit("))
            if any(overrides(rule, ours) for ours in reading):
                detail = f"the rule `{rule}` in {layout.shorten(path)} keeps Claude from searching or reading notes"
                yield Check("search", "warning", detail, "Narrow it, unless that is what you want.")


def search(footprint: Footprint) -> Iterator[Check]:
    """Whatever keeps Claude from searching, and from reading what it finds, without a prompt."""
    device, layout = footprint.device, footprint.layout
    rules = permissions(layout, device.config)
    for path in _settings_files(device):
        if not set(rules.everywhere) <= set(strings(settings_in_force(path).get("permissions", {}).get("allow"))):
            yield Check("search", "warning", f"{layout.shorten(path)} does not let Claude search unasked", _INSTALL)
    yield from overriding_rules(device, _settings_files(device))
    if os.path.exists(footprint.launcher):
        yield from _launcher(footprint, "search")
    else:
        yield Check(
            "search", "warning", f"{layout.shorten(footprint.launcher)}, which Claude runs, is missing", _INSTALL
        )


def schedule(footprint: Footprint) -> Iterator[Check]:
    """Whether the scheduler has the jobs, and how their last runs went."""
    device, layout, state = footprint.device, footprint.layout, footprint.state
    scheduler = next((s for s in applying.schedulers(footprint) if s.name == state.value.scheduler), None)
    if scheduler is None and device.config.ephemeral:
        yield Check("schedule", "ok", "an ephemeral machine needs none")
        return
    if scheduler is None:
        yield Check("schedule", "warning", "nothing syncs between conversations", _INSTALL)
        return
    if not scheduler.is_available():
        yield Check("schedule", "unknown", f"{scheduler.name} cannot be reached from this shell")
        return
    found = list(_launcher(footprint, "schedule"))
    try:
        for name in map(footprint.job_name, TASKS if state.value.garden else ["sync"]):
            if not scheduler.is_active(name):
                found.append(Check("schedule", "failed", f"{scheduler.name} is not running the job {name}", _INSTALL))
    except SchedulerError as error:
        found.append(Check("schedule", "unknown", str(error)))
    if footprint.is_cron_stopped():
        found.append(graded("schedule", "warning", cron.STOPPED))
    for problem in applying.job_problems(footprint, scheduler.name):
        found.append(graded("schedule", "warning" if has(problem, Trait.PASSES) else "failed", problem))
    for problem in trouble.job_result(layout, "garden").problems:
        found.append(graded("schedule", "failed", problem))
    ran = trouble.job_result(layout, "sync").time
    last = f"last ran {time.strftime('%Y-%m-%d %H:%M', time.localtime(ran))}" if ran else "no run is on record"
    every = state.value.every or 0
    detail = f"{scheduler.name}, every {plural(every, 'minute')}; {last}"
    if ran and device.now() - ran > trouble.DAY + every * 60:
        found.append(Check("schedule", "warning", detail, "Unless the machine was off since, run `memsync install`."))
    yield from found or [Check("schedule", "ok", detail)]
