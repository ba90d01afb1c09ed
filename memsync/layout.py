"""Where a device keeps things."""

import os

from memsync.config import Machine


def is_within(path: str, folder: str) -> bool:
    """Whether an absolute path is `folder` or lies below it."""
    path, folder = os.path.normcase(path), os.path.normcase(folder)
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


class Layout:
    """The real paths of one device's files."""

    def __init__(self, machine: Machine) -> None:
        self.home = os.path.realpath(machine.home)
        self.root = os.path.realpath(machine.memsync_home or os.path.join(self.home, ".memsync"))
        self.config = os.path.join(self.root, "config.toml")
        self.rules = os.path.join(self.root, "rules.json")
        self.store = os.path.realpath(os.path.join(self.root, "store"))
        self.sync_state = os.path.join(self.store, ".git", "memsync.json")
        self.local = os.path.join(self.root, "local")
        self.bases = os.path.join(self.local, "bases")
        self.cache = os.path.join(self.root, "cache")
        self.handoffs = os.path.join(self.cache, "handoffs")
        self.handoff_marks = os.path.join(self.cache, "handoffs-untold")
        self.backups = os.path.join(self.root, "backups")
        # It is there from a run's start until it, or a later run, has finished what it began.
        self.running = os.path.join(self.local, "running")
        self.last_round = os.path.join(self.cache, "last.json")
        self.challenges = os.path.join(self.cache, "challenges.json")
        # Where an unattended round that could do nothing says why. The next round that works removes it.
        self.failure = os.path.join(self.cache, "failure.json")

    def shorten(self, path: str) -> str:
        """A path with `~` for the home and `/` between parts, so that it survives a change of home."""
        if is_within(path, self.home):
            path = ("~" + os.sep + path[len(self.home) :].lstrip(os.sep)).rstrip(os.sep)
        return path.replace(os.sep, "/")

    def expand(self, path: str) -> str:
        """The reverse of `shorten`."""
        return os.path.normpath(os.path.join(self.home, path[2:]) if path[:2] in ("~", "~/") else path)

    def in_store(self, path: str) -> str:
        """Where a path relative to the store is on disk."""
        return f"{self.store}{os.sep}{path.replace('/', os.sep)}" if path else self.store
