"""A systemd user timer."""

import os

from memsync.schedule.jobs import TIME_LIMIT_MINUTES, Host, Job, Run, Step, Write, calendar, listed

_SYSTEMCTL = ("systemctl", "--user")


def _quote(argument: str) -> str:
    for character, escaped in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("$", "$$")):
        argument = argument.replace(character, escaped)
    return f'"{argument}"'


def service(job: Job) -> str:
    """The unit that runs a job. A round that was done in part has not failed."""
    return f"""\
[Unit]
Description={job.name}

[Service]
Type=oneshot
ExecStart={" ".join(map(_quote, job.command))}
SuccessExitStatus=3
TimeoutStartSec={TIME_LIMIT_MINUTES}min
"""


def timer(job: Job) -> str:
    """The unit that times a job. Only a calendar makes up for a run that was missed."""
    times = "".join(
        f"OnCalendar=*-*-* {listed(hours)}:{listed(minutes)}:00\n" for hours, minutes in calendar(job.every)
    )
    return f"""\
[Unit]
Description={job.name} every {job.every} min

[Timer]
{times}Persistent=true

[Install]
WantedBy=timers.target
"""


class Systemd:
    """A job is a service and its timer."""

    name = "systemd"

    def __init__(self, host: Host) -> None:
        self._host = host
        config = host.environ.get("XDG_CONFIG_HOME") or os.path.join(host.home, ".config")
        self._folder = os.path.join(config, "systemd", "user")

    def is_available(self) -> bool:
        return self._host.ask((*_SYSTEMCTL, "show-environment")).code == 0

    def is_active(self, name: str) -> bool:
        return self._host.ask((*_SYSTEMCTL, "is-active", "--quiet", f"{name}.timer")).code == 0

    def add(self, job: Job) -> list[Step]:
        return [
            Write(os.path.join(self._folder, f"{job.name}.service"), os.fsencode(service(job))),
            Write(os.path.join(self._folder, f"{job.name}.timer"), timer(job).encode()),
            Run((*_SYSTEMCTL, "daemon-reload")),
            Run((*_SYSTEMCTL, "enable", "--now", f"{job.name}.timer")),
        ]

    def remove(self, name: str) -> list[Step]:
        files = (os.path.join("timers.target.wants", f"{name}.timer"), f"{name}.timer", f"{name}.service")
        found = [path for file in files if os.path.lexists(path := os.path.join(self._folder, file))]
        if not found:
            return []
        # The user's systemd may be out of reach, and the files must go all the same.
        return [
            Run((*_SYSTEMCTL, "disable", "--now", f"{name}.timer"), may_fail=True),
            *(Write(path, None) for path in found),
            Run((*_SYSTEMCTL, "daemon-reload"), may_fail=True),
        ]

    def start(self, name: str) -> Run | None:
        return Run((*_SYSTEMCTL, "start", f"{name}.service"))
