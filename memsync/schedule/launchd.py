"""A launchd agent."""

import os
import plistlib
import shlex

from memsync.disk import atomic
from memsync.schedule.jobs import Host, Job, Run, Step, Write, calendar


def _label(name: str) -> str:
    return f"local.{name}"


def agent(job: Job, script: str) -> bytes:
    """A job's property list. `StartInterval` would lose the runs that fall in sleep; a calendar catches up."""
    times = []
    for hours, minutes in calendar(job.every):
        times += [{"Hour": hour, "Minute": minute} for hour in hours for minute in minutes]
        times += [{"Minute": minute} for minute in minutes if not hours]
    return plistlib.dumps(
        {
            "Label": _label(job.name),
            "ProgramArguments": [script],
            "StartCalendarInterval": times,
            "RunAtLoad": job.at_login,
            "MaterializeDatalessFiles": True,  # The Brain may be in iCloud.
        }
    )


class Launchd:
    """`launchctl load` exits 0 when it fails, so this uses `bootstrap`."""

    name = "launchd"

    def __init__(self, host: Host) -> None:
        self._host, self._domain = host, f"gui/{host.user_id}"

    def _path(self, name: str) -> str:
        return os.path.join(self._host.home, "Library", "LaunchAgents", f"{_label(name)}.plist")

    def _script(self, name: str) -> str:
        """Login Items lists a job under its program's file name, and a person would switch `sh` off."""
        return os.path.join(self._host.root, name)

    def _target(self, name: str) -> str:
        return f"{self._domain}/{_label(name)}"

    def _unload(self, name: str) -> Run:
        return Run(("launchctl", "bootout", self._target(name)), may_fail=True)

    def is_available(self) -> bool:
        return self._host.ask(("launchctl", "print", self._domain)).code == 0

    def is_active(self, name: str) -> bool:
        return self._host.ask(("launchctl", "print", self._target(name))).code == 0

    def add(self, job: Job) -> list[Step]:
        text = f"#!/bin/sh\nexec {shlex.join(job.command)}\n"
        script = Write(self._script(job.name), os.fsencode(text), 0o700)
        path, data = self._path(job.name), agent(job, script.path)
        if atomic.read(path) == data and self.is_active(job.name):
            return [script]
        return [
            script,
            self._unload(job.name),
            Write(path, data),
            Run(("launchctl", "enable", self._target(job.name))),
            Run(("launchctl", "bootstrap", self._domain, path), attempts=5),  # `bootout` returns before it is done.
        ]

    def remove(self, name: str) -> list[Step]:
        found = [Write(path, None) for path in (self._path(name), self._script(name)) if os.path.lexists(path)]
        return [self._unload(name), *found] if found else []

    def start(self, name: str) -> Run | None:
        return Run(("launchctl", "kickstart", self._target(name)))
