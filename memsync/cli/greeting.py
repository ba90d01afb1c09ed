"""What `hook start` tells the person and the model."""

import os
import time
from contextlib import suppress

from memsync.checkouts.roots import project_of
from memsync.cli.environment import this_machine
from memsync.cli.output import clean, in_this_store
from memsync.config import Machine
from memsync.device.activity import handoff_mark, skills_mark
from memsync.device.names import DEFAULT, names_in_home
from memsync.device.settings import load_config
from memsync.device.trouble import untold
from memsync.errors import MemsyncError
from memsync.layout import Layout
from memsync.reports import Problem

_SHOWN = 5
_JUST_NOW = 60  # Seconds.
_MAX_CONTEXT = 9900  # Claude Code shows the model only a preview of more than 10,000 characters.
_NOT_SAFE = "notes written here are not yet safe, and would vanish with this machine."
# It leaves out the cause, which may hold a server's words.
_FOR_THE_MODEL = (
    f"memsync: {_NOT_SAFE} Save memory as usual, and when you do, tell the user that. `memsync status` gives the cause."
)


def greeting(directory: str, offered: str) -> dict[str, object]:
    """The hook's reply. `offered` is what the round has for the model."""
    machine = this_machine()
    problems, lines, context = untold(machine), [], [offered] if offered else []
    if told := _briefing(machine, directory):
        context.insert(0, told)
    if risk := _risk(machine, directory):  # Unlike other trouble, it is told to every conversation.
        problems = [risk, *(problem for problem in problems if problem != risk)]
        lines.append(f"memsync: {_NOT_SAFE}")
        context.insert(0, _FOR_THE_MODEL)
    lines += [in_this_store(f"memsync: {problem}") for problem in problems[:_SHOWN]]
    if problems[_SHOWN:]:
        lines.append(f"memsync: and {len(problems) - _SHOWN} more. Run `memsync status`.")
    if _has_new_handoff(Layout(machine), directory):
        lines.append("memsync: another machine has handed off a conversation in this project. Run `memsync pickup`.")
    reply: dict[str, object] = {}
    output: dict[str, object] = {"reloadSkills": True} if _has_new_skills(Layout(machine)) else {}
    if text := "\n\n".join(context)[:_MAX_CONTEXT]:
        output["additionalContext"] = text
    if output:
        reply["hookSpecificOutput"] = {"hookEventName": "SessionStart", **output}
    if lines:
        reply["systemMessage"] = clean("\n".join(lines))
    return reply


def _has_new_handoff(layout: Layout, directory: str) -> bool:
    """Taking the round's mark away is what makes it said only once."""
    with suppress(OSError):
        if os.listdir(layout.handoff_marks):
            os.remove(handoff_mark(layout, project_of(os.path.realpath(directory))))
            return True
    return False


def _has_new_skills(layout: Layout) -> bool:
    """Claude Code reads skills and commands before it runs the hook that pulls them."""
    with suppress(OSError):
        return time.time() - os.path.getmtime(skills_mark(layout)) < _JUST_NOW
    return False


def _briefing(machine: Machine, directory: str) -> str:
    layout = Layout(machine)
    with suppress(MemsyncError, OSError):
        config, rules = load_config(layout), (layout.in_store("meta/rules"), layout.rules)
        has_rules = config.ignore or config.ignore_origins or config.only or any(map(os.path.exists, rules))
        if (has_rules or names_in_home(layout.home) != [DEFAULT]) and config.migrated and not config.uninstalled:
            from memsync.device.opening import opened
            from memsync.projects.briefing import briefing

            with opened(machine, dry_run=True) as (device, store):
                return briefing(device, store, directory)
    return ""


def _risk(machine: Machine, directory: str) -> Problem | None:
    layout = Layout(machine)
    with suppress(MemsyncError):  # The round reports settings that cannot be read.
        if (config := load_config(layout)).ephemeral and not config.uninstalled:
            from memsync.device.opening import opened
            from memsync.projects.briefing import risk

            with opened(machine, dry_run=True, migrated=False) as (device, store):
                return risk(device, store, directory)
    return None
