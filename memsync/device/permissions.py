"""What Claude may do with a store without asking, and in which projects."""

import os
from typing import NamedTuple

from memsync.claude.hooks import allow_rules, command_rule
from memsync.config import Config
from memsync.device.names import DEFAULT, name_of, usual_root
from memsync.layout import Layout
from memsync.store.trees import GLOBAL, PROJECTS
from memsync.wording import quote

# A rule lets every option of a command through, so Claude's search is a command that has none.
CLAUDES_SEARCH = "claude-search"


class Permissions(NamedTuple):
    """Claude Code's allow rules: those for the user's own settings, and those that stand beside each pointer."""

    everywhere: tuple[str, ...]
    by_project: tuple[str, ...]


def launcher_path(layout: Layout) -> str:
    """The script that runs memsync on this store, whatever the PATH is."""
    return os.path.join(usual_root(layout), "launcher")


def search_command(layout: Layout) -> str:
    """The shell command with which Claude searches this store, and no other."""
    return f"/bin/sh {quote(layout.shorten(launcher_path(layout)))} {CLAUDES_SEARCH}"


def permissions(layout: Layout, config: Config) -> Permissions:
    """A store that is kept for some projects can be read only in those. Any store is written only in its own."""
    read_global, write_global = allow_rules(layout.shorten(layout.in_store(GLOBAL)))
    read_projects, _ = allow_rules(layout.shorten(layout.in_store(PROJECTS)))
    reading = (read_global, read_projects, command_rule(search_command(layout)))
    name = name_of(layout.home, layout.root)
    if name == DEFAULT or (name is None and not config.only):
        return Permissions(reading, (write_global,))
    return Permissions((), (write_global, *reading))
