"""What `install` puts on a device, by name and content. Two memsync folders on one device share none of it."""

import hashlib
import os
import re
import sys

from memsync.claude import block
from memsync.claude.hooks import Hooks, direct_hooks, shell_hooks, with_hooks
from memsync.device.device import Device
from memsync.device.index_copy import index_copy_path
from memsync.device.names import DEFAULT, is_named, root_of, usual_root
from memsync.device.permissions import launcher_path, search_command
from memsync.device.state import Installed
from memsync.disk import atomic
from memsync.schedule import cron
from memsync.schedule.jobs import Job
from memsync.store.trees import GLOBAL
from memsync.wording import quote

TASKS = ("sync", "garden")
GARDEN_EVERY = 6 * 60


class Footprint:
    """One device's hooks, block and jobs. `state` is what `install` was last asked for."""

    windows = sys.platform == "win32"

    def __init__(self, device: Device) -> None:
        self.device, self.state = device, device.state_file("install", Installed)
        self.layout = layout = device.layout
        self._root, self.launcher = usual_root(layout), launcher_path(layout)
        self.label = "" if self._root == root_of(layout.home, DEFAULT) else _label(layout.shorten(layout.root))

    @property
    def hooks(self) -> Hooks:
        """Claude Code's hooks."""
        if self.windows:
            return direct_hooks(sys.executable, self._root)
        return shell_hooks(quote(self.layout.shorten(self.launcher)))

    def has_hooks(self, claude_dir: str) -> bool:
        """Whether a config directory's settings are valid and have every hook."""
        try:
            settings = atomic.read_limited(os.path.join(claude_dir, "settings.json"))
            return with_hooks(settings, self.hooks) == settings
        except (OSError, ValueError):
            return False

    @property
    def block(self) -> str:
        """The text of the block in `CLAUDE.md`."""
        shorten = self.layout.shorten
        copy = os.path.join(self._root, os.path.relpath(index_copy_path(self.layout), self.layout.root))
        if is_named(self.layout):
            return block.named_block_text(shorten(copy))
        return block.block_text(shorten(self.layout.in_store(GLOBAL)), shorten(copy), search_command(self.layout))

    def is_cron_stopped(self) -> bool:
        """Whether cron was given the jobs, and is not running."""
        return self.state.value.scheduler == cron.Cron.name and cron.daemon_is_stopped()

    def job_name(self, task: str) -> str:
        """What the scheduler calls `sync` or `garden`."""
        return "-".join(filter(None, ("memsync", task, self.label)))

    def job(self, task: str, every: int) -> Job:
        """The job that runs `sync` or `garden`."""
        if self.windows:  # A task has no environment of its own, and python.exe would open a console.
            pythonw = os.path.join(os.path.dirname(sys.executable), "pythonw.exe")
            command = [pythonw, "-P", "-m", "memsync", "unattended", task, "--home", self._root]
            if self.device.machine.claude_dir:
                command += ["--claude-dir", os.path.abspath(self.device.machine.claude_dir)]
        else:
            command = ["/bin/sh", self.launcher, "unattended", task]
        return Job(self.job_name(task), tuple(command), every, at_login=task == "sync")


def _label(root: str) -> str:
    words = [word for word in re.findall("[a-z0-9]+", root.rpartition("/")[2].lower()) if word != "memsync"]
    return "-".join([*words, hashlib.sha256(os.fsencode(root)).hexdigest()[:6]])[-40:].lstrip("-")
