"""cron, for where there is no user systemd. It does not catch up after sleep, and has no ssh agent."""

import os
import shlex
from contextlib import suppress

from memsync.disk import atomic
from memsync.programs import NOT_FOUND
from memsync.reports import Problem
from memsync.schedule.jobs import Host, Job, Run, SchedulerError, Step, calendar, listed

# All that cron gives a job, besides HOME.
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "SHELL": "/bin/sh"}
STOPPED = Problem("schedule", "cron", "it is not running, so no job will start", "Start it: `sudo service cron start`.")


def _quote(argument: str) -> str:
    # cron reads % as a line end. Its versions differ on two backslashes in a row, so keep each apart.
    return shlex.quote(argument).replace("\\", "\\''").replace("%", "\\%")


def _is_of(line: bytes, name: str) -> bool:
    return line.rstrip().endswith(f" # {name}".encode())


def daemon_is_stopped() -> bool:
    """Whether the process list can be read and has no cron in it, as is usual in WSL and containers."""
    names = set()
    for process in filter(str.isdigit, atomic.names_in("/proc")):
        with suppress(OSError):
            names.add((atomic.read(f"/proc/{process}/comm") or b"").strip())
    return os.path.exists("/proc/1") and names.isdisjoint((b"cron", b"crond"))


class Cron:
    """Each of a job's lines ends with its name, as a comment. Every other line stays as it is."""

    name = "cron"

    def __init__(self, host: Host) -> None:
        self._host = host

    def _lines(self) -> list[bytes]:
        code, output, errors = self._host.ask(("crontab", "-l"))
        empty = not errors or "no crontab" in errors.lower() or "no such file" in errors.lower()
        if code not in (0, NOT_FOUND) and not (code == 1 and empty):  # Taken for empty, it would be overwritten.
            raise SchedulerError(f"`crontab -l` failed ({errors or code})")
        return output.removesuffix(b"\n").split(b"\n") if output and not code else []

    def _replace(self, name: str, ours: list[bytes]) -> list[Step]:
        lines = self._lines()
        if [line for line in lines if _is_of(line, name)] == ours:
            return []
        others = [line for line in lines if not _is_of(line, name)]
        return [Run(("crontab", "-"), b"".join(line + b"\n" for line in others + ours))]

    def is_available(self) -> bool:
        return self._host.ask(("crontab", "-l")).code != NOT_FOUND

    def is_active(self, name: str) -> bool:
        return any(_is_of(line, name) and not line.lstrip().startswith(b"#") for line in self._lines())

    def add(self, job: Job) -> list[Step]:
        times = [f"{listed(minutes)} {listed(hours)}" for hours, minutes in calendar(job.every)]
        if job.every < 60 and 60 % job.every == 0:
            times = [f"*/{job.every} *"]
        command = " ".join(map(_quote, job.command))
        lines = (f"{time} * * * {command} >/dev/null 2>&1 # {job.name}" for time in times)
        return self._replace(job.name, [os.fsencode(line) for line in lines])

    def remove(self, name: str) -> list[Step]:
        return self._replace(name, [])

    def start(self, name: str) -> Run | None:
        return None
