"""What every scheduler is told, and what it answers with."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from memsync.programs import Answer

DAY_MINUTES = 24 * 60
TIME_LIMIT_MINUTES = 60


class Job(NamedTuple):
    """A command to run every so many minutes. Its name is made of letters, digits and dashes."""

    name: str
    command: tuple[str, ...]
    every: int
    at_login: bool = False


class Write(NamedTuple):
    """A file to write or, with None, to remove."""

    path: str
    data: bytes | None
    mode: int = 0o644  # launchd refuses a file that others can write.


class Run(NamedTuple):
    """A program to run."""

    arguments: tuple[str, ...]
    stdin: bytes = b""
    may_fail: bool = False
    attempts: int = 1


Step = Write | Run


class Host(NamedTuple):
    """What a scheduler may know. `ask` is for programs that change nothing."""

    home: str
    root: str  # memsync's own folder.
    scratch: str
    user_id: int
    environ: Mapping[str, str]
    ask: Callable[[Sequence[str]], Answer]


class SchedulerError(Exception):
    """The cause of a scheduler's refusal."""


class Scheduler(Protocol):
    """One platform's scheduler."""

    name: str

    def is_available(self) -> bool:
        """Whether it can take jobs here and now."""

    def is_active(self, name: str) -> bool:
        """Whether it has this job, and will run it."""

    def add(self, job: Job) -> list[Step]:
        """The steps that add or replace a job."""

    def remove(self, name: str) -> list[Step]:
        """The steps that remove a job: none if there is no trace of it."""

    def start(self, name: str) -> Run | None:
        """The step that has it run a job now, if it can be made to."""


class Times(NamedTuple):
    """These minutes of these hours. No hours means every hour."""

    hours: tuple[int, ...]
    minutes: tuple[int, ...]


def calendar(every: int) -> list[Times]:
    """The times of day that are `every` minutes apart. A step such as `*/45` would restart at each hour."""
    hours_at = defaultdict(list)
    for moment in range(0, DAY_MINUTES, every):
        hours_at[moment % 60].append(moment // 60)
    minutes_in = defaultdict(list)
    for minute, hours in sorted(hours_at.items()):
        minutes_in[tuple(hours) if len(hours) < 24 else ()].append(minute)
    return [Times(hours, tuple(minutes)) for hours, minutes in minutes_in.items()]


def listed(numbers: Sequence[int]) -> str:
    """One field of a cron or systemd calendar."""
    return ",".join(map(str, numbers)) or "*"
