"""Windows' Task Scheduler."""

import codecs
import os
from html import escape
from subprocess import list2cmdline

from memsync.schedule.jobs import TIME_LIMIT_MINUTES, Host, Job, Run, Step, Write


def task(job: Job) -> bytes:
    """A job's definition. By default a task would not run on battery, nor make up for a missed start."""
    text = f"""\
<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>{job.name} every {job.every} min</Description></RegistrationInfo>
  <Triggers>
    <TimeTrigger>
      <Repetition><Interval>PT{job.every}M</Interval></Repetition>
      <StartBoundary>2000-01-01T00:00:00</StartBoundary>
      <Enabled>true</Enabled>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <Principal id="Author"><LogonType>InteractiveToken</LogonType><RunLevel>LeastPrivilege</RunLevel></Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <StartWhenAvailable>true</StartWhenAvailable>
    <ExecutionTimeLimit>PT{TIME_LIMIT_MINUTES}M</ExecutionTimeLimit>
  </Settings>
  <Actions Context="Author">
    <Exec>
      <Command>{escape(list2cmdline(job.command[:1]), quote=False)}</Command>
      <Arguments>{escape(list2cmdline(job.command[1:]), quote=False)}</Arguments>
    </Exec>
  </Actions>
</Task>
"""
    return codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le")


class TaskScheduler:
    """All users of a machine share one list of tasks, so a task's name has the user's in it."""

    name = "Task Scheduler"

    def __init__(self, host: Host) -> None:
        self._host = host

    def _schtasks(self, action: str, name: str, *options: str) -> Run:
        user = self._host.environ.get("USERNAME") or os.path.basename(self._host.home)
        return Run(("schtasks", action, "/TN", f"{name} ({user})", *options))

    def is_available(self) -> bool:
        return self._host.ask(("schtasks", "/Query", "/?")).code == 0

    def is_active(self, name: str) -> bool:
        return self._host.ask(self._schtasks("/Query", name).arguments).code == 0

    def add(self, job: Job) -> list[Step]:
        path = os.path.join(self._host.scratch, f"{job.name}.xml")
        return [Write(path, task(job)), self._schtasks("/Create", job.name, "/XML", path, "/F"), Write(path, None)]

    def remove(self, name: str) -> list[Step]:
        return [self._schtasks("/Delete", name, "/F")] if self.is_active(name) else []

    def start(self, name: str) -> Run | None:
        return self._schtasks("/Run", name)
