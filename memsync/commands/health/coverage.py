"""What memsync does not cover on a device: memory that it does not sync, and hooks that do not run."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from memsync.checkouts.repository import is_tracked
from memsync.claude.transcripts import is_a_persons, start_time, transcripts_in
from memsync.device.activity import activity_folder, current_claude_dir, hook_mark
from memsync.device.device import Device
from memsync.device.stores import covering_stores
from memsync.disk import atomic
from memsync.layout import is_within
from memsync.projects.places import kept_home
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.schedule.footprint import Footprint
from memsync.setup.sources import LOCAL_AGENT_MEMORY, config_dir, setup_owner
from memsync.store.trees import AGENT_MEMORY, GLOBAL
from memsync.wording import quote

# Where people keep a second config directory, below the home.
_CONFIG_DIRS = (".claude*", ".config/claude*", ".claude*/*", "claude*")
_CARRY = f"Run `memsync carry {AGENT_MEMORY}`."
_COMMIT = "Commit it to the project's git, or give the subagent `memory: local` and run `memsync carry`."
_START_SLACK = 60.0


def uncovered(device: Device, survey: Survey) -> list[Problem]:
    """The folders that hold memory which no round reads."""
    layout, known = device.layout, set(map(os.path.realpath, device.claude_dirs))
    known_projects = {os.path.realpath(os.path.join(folder, "projects")) for folder in known}
    candidates = [str(path) for pattern in _CONFIG_DIRS for path in Path(layout.home).glob(pattern)]
    candidates.append(current_claude_dir(device.machine))
    others = sorted(
        path for path in set(candidates) if os.path.realpath(os.path.join(path, "projects")) not in known_projects
    )
    found = [notice for place in survey.places if not survey.is_anothers(place) and (notice := kept_home(place))]
    found += _kept_by_hand(device, survey)
    for folder in others:
        if any(map(_has_notes, Path(folder).glob("projects/*/memory"))) and not covering_stores(layout, folder):
            shown = layout.shorten(folder)
            cause = "this Claude Code config directory has memory, and no `migrate` has run under it"
            found.append(Problem("uncovered", shown, cause, f"Run `CLAUDE_CONFIG_DIR={quote(shown)} memsync migrate`."))
    for memory, remedy in dict(_agents(device, survey, others)).items():
        if _has_notes(memory):
            cause = "subagents keep memory there, which does not sync"
            found.append(Problem("uncovered", layout.shorten(str(memory)), cause, remedy))
    return found


def _kept_by_hand(device: Device, survey: Survey) -> Iterator[Problem]:
    """Notes in a config directory's `memory/`, where people keep global ones. Claude Code itself writes none there."""
    layout, pointed = device.layout, {place.seen.pointer.target for place in survey.places}
    for claude_dir in () if survey.scope.has_a_default_beside else device.claude_dirs:
        folder = os.path.join(claude_dir, "memory")
        if folder not in pointed and not is_within(os.path.realpath(folder), layout.store) and _has_notes(Path(folder)):
            remedy = f"To have them on every machine, move them to {device.shown(GLOBAL)}."
            yield Problem("uncovered", layout.shorten(folder), "it has notes, which do not sync", remedy)


def _agents(device: Device, survey: Survey, other_dirs: list[str]) -> Iterator[tuple[Path, str]]:
    """Each folder for subagents' memory that is not carried, with what to do about it."""
    is_carried, carrying = AGENT_MEMORY in device.config.carry, os.path.realpath(config_dir(device))
    # A person's own subagents are the default store's to cover: a named store's remote may be an employer's.
    for claude_dir in () if survey.scope.has_a_default_beside else (*device.claude_dirs, *other_dirs):
        if setup_owner(device, claude_dir):
            continue
        memory = Path(claude_dir, AGENT_MEMORY)
        if os.path.realpath(claude_dir) != carrying:
            under = f"`CLAUDE_CONFIG_DIR={quote(device.layout.shorten(claude_dir))} memsync carry {AGENT_MEMORY}`"
            yield memory, f"A store carries one config directory. For this one, run {under}."
        elif not is_carried:
            yield memory, _CARRY
    config_dirs = {carrying, *map(os.path.realpath, device.claude_dirs)}
    for place in (place for place in survey.places if place.exists and not place.excluded):
        if not (is_carried and place.key):
            yield Path(place.directory, LOCAL_AGENT_MEMORY), _CARRY
        shared = Path(place.directory, ".claude", AGENT_MEMORY)
        paths = (note.relative_to(place.directory).as_posix() for note in shared.glob("*/*.md"))
        is_a_projects = shared.is_dir() and os.path.realpath(shared.parent) not in config_dirs
        if is_a_projects and not all(is_tracked(place.directory, path) for path in paths):
            yield shared, _COMMIT


def _has_notes(folder: Path) -> bool:
    with suppress(OSError):
        return any(path.stat().st_size for path in folder.rglob("*.md"))
    return False


def silent_hooks(footprint: Footprint) -> list[Problem]:
    """The hooks that `install` added and that are gone, or that the latest conversation did not run."""
    layout, installed, found = footprint.layout, footprint.state.value, []
    marks = [os.path.join(activity_folder(layout), name) for name in atomic.names_in(activity_folder(layout))]
    for claude_dir in footprint.device.claude_dirs:
        shown = layout.shorten(os.path.join(claude_dir, "settings.json"))
        since = installed.hooked.get(layout.shorten(claude_dir))
        if since is None and shown in installed.originals and marks:  # The first release did not record it.
            since = max(map(os.path.getmtime, marks)) + _START_SLACK
        if since is None:
            continue
        if not footprint.has_hooks(claude_dir):
            cause = "memsync's hooks are gone from it or it is not valid, so conversations start no sync"
            found.append(Problem("hooks", shown, cause, "Run `memsync install`."))
        elif _ran_without_hooks(claude_dir, hook_mark(layout, claude_dir), since):
            cause = "it has memsync's hooks, but the latest conversation did not run them"
            remedy = "Claude Code drops the whole file for one wrong value: `claude doctor` names it."
            found.append(Problem("hooks", shown, cause, remedy))
    return found


def _ran_without_hooks(claude_dir: str, mark: str, since: float) -> bool:
    last_run = max(since, os.path.getmtime(mark)) if os.path.exists(mark) else since
    projects = os.path.join(claude_dir, "projects")
    transcripts = (
        found for name in atomic.names_in(projects) for found in transcripts_in(os.path.join(projects, name))
    )
    # A conversation's start hook runs just before its first record is written.
    just_started = f"{(atomic.read(mark) or b'').decode(errors='replace')}.jsonl"
    return any(
        start_time(transcript) > last_run and is_a_persons(transcript.path)
        for transcript in transcripts
        if transcript.mtime > last_run and os.path.basename(transcript.path) != just_started
    )
