"""`local/activity/`: the marks that Claude Code's hooks leave when they run."""

import os

from memsync.claude.paths import short_name
from memsync.config import Machine
from memsync.disk import atomic
from memsync.layout import Layout


def activity_folder(layout: Layout) -> str:
    """The folder of the marks."""
    return os.path.join(layout.local, "activity")


def conversation_mark(layout: Layout, directory: str) -> str:
    """The file whose mtime is the start of a project's latest conversation."""
    return os.path.join(activity_folder(layout), short_name(directory))


def hook_mark(layout: Layout, claude_dir: str) -> str:
    """The file whose mtime is the last run of a config directory's hooks, and whose text is that conversation's id."""
    return os.path.join(activity_folder(layout), f"hooks.{short_name(os.path.realpath(claude_dir))}")


def skills_mark(layout: Layout) -> str:
    """The file whose mtime is when a skill or command last arrived. No hook leaves it, so it is not with the rest."""
    return os.path.join(layout.cache, "skills-arrived")


def handoff_mark(layout: Layout, directory: str) -> str:
    """The file that is there from when a round sees a handoff for a project until the start hook has said so."""
    return os.path.join(layout.handoff_marks, short_name(directory))


def leave_mark(path: str, text: str = "") -> None:
    """Say that a hook ran now."""
    atomic.make_folder(os.path.dirname(path))
    with open(path, "wb") as file:
        file.write(text.encode(errors="replace"))


def current_claude_dir(machine: Machine) -> str:
    """The config directory of the Claude Code that started this run, or that would be started from here."""
    return os.path.abspath(machine.claude_dir or os.path.join(Layout(machine).home, ".claude"))
