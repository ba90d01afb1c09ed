"""What runs leave for the person to hear of, and their log. `hook start` reads it, so it imports little."""

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from memsync.config import Machine
from memsync.disk import state
from memsync.disk.state import NOTHING
from memsync.layout import Layout
from memsync.problems import Trait, has
from memsync.reports import Problem

DAY = 24 * 60 * 60
_WEEK = 7 * DAY
MAX_LOG_BYTES = 256 * 1024
_MAX_LOG_LINES, _MAX_LOG_WIDTH = 20, 500


class TimedNotice(NamedTuple):
    """What an unattended round had to say, with nobody there to read it."""

    kind: str
    subject: str
    cause: str
    remedy: str
    time: float


class LastRound(NamedTuple):
    """`cache/last.json`."""

    time: float | None = None
    good: float | None = None  # When the remote last had everything.
    behind: float | None = None  # Since when it has not.
    problems: tuple[Problem, ...] = ()
    remote_problems: tuple[Problem, ...] = ()  # From the last round that could tell.
    unattended_notices: tuple[TimedNotice, ...] = ()


class JobResult(NamedTuple):
    """How a run that nobody watched ended. One that `failed` could do nothing at all."""

    problems: tuple[Problem, ...] = ()
    time: float | None = None
    failed: bool = False


class Told(NamedTuple):
    """`cache/told.json`: what the start hook has shown, and when."""

    shown: Mapping[str, float] = NOTHING
    of_remote: Mapping[str, float] = NOTHING


def job_result_path(layout: Layout, task: str) -> str:
    """Where the scheduled `sync` or `garden` last left its result."""
    return os.path.join(layout.cache, f"scheduled-{task}.json")


def last_result(layout: Layout) -> LastRound:
    """The last round's result."""
    last = state.load(layout.last_round, LastRound)
    return last._replace(remote_problems=tuple(replace(problem, stops="remote") for problem in last.remote_problems))


def job_result(layout: Layout, task: str) -> JobResult:
    """A scheduled job's last result. It has no `time` if the job has not run."""
    return state.load(job_result_path(layout, task), JobResult)


def recent_notices(last: LastRound, now: float) -> dict[Problem, float]:
    """What unattended rounds had to say in the last week, and when."""
    recent = (notice for notice in last.unattended_notices if now - notice.time < _WEEK)
    return {Problem(notice.kind, notice.subject, notice.cause, notice.remedy): notice.time for notice in recent}


def failures(layout: Layout) -> list[Problem]:
    """Why the last unattended round, or the scheduled garden, could do nothing."""
    return [*state.load(layout.failure, JobResult).problems, *job_result(layout, "garden").problems]


def overdue(layout: Layout, now: float) -> Problem | None:
    """No good sync for a day, although rounds have been tried. A laptop that was only asleep has none."""
    last = last_result(layout)
    causes = last.remote_problems + state.load(layout.failure, JobResult).problems
    since = last.good if causes and last.good else last.behind
    if not since or now - since < DAY:
        return None
    cause = f"it has not synced since {time.strftime('%Y-%m-%d %H:%M', time.localtime(last.good or since))}"
    cause += f" ({causes[0].subject}: {causes[0].cause})" if causes else ""
    return Problem("overdue", "memory", cause, "Run `memsync sync`.")


def untold(machine: Machine) -> list[Problem]:
    """What needs the person and has not been shown to them. From now on it counts as shown."""
    layout, now = Layout(machine), machine.clock()
    last, path = last_result(layout), os.path.join(layout.cache, "told.json")
    found = [*failures(layout), *last.problems, *last.remote_problems]
    # A store that plain git has left half-way is busy until someone acts.
    lasting = [problem for problem in found if not has(problem, Trait.PASSES) or problem.subject == layout.store]
    current = {f"{problem.subject} {problem.kind}": problem for problem in lasting}
    current |= {f"{notice.subject} {when}": notice for notice, when in recent_notices(last, now).items()}
    if late := overdue(layout, now):
        current[f"overdue {last.good}"] = late
    before = state.load(path, Told)
    known = {**before.of_remote, **before.shown}
    # Jobs may be refused by a remote that lets the hooks in, which must not make it news every time.
    of_remote = {name: when for name, when in before.of_remote.items() if now - when < _WEEK}
    of_remote |= {name: known.get(name, now) for name, problem in current.items() if problem.stops == "remote"}
    told = Told({name: known.get(name, now) for name in current}, of_remote)
    if told != before:
        with suppress(OSError):
            state.save(path, told)
    return [problem for name, problem in current.items() if name not in known]


def log(layout: Layout, now: float, lines: Iterable[str]) -> None:
    """Add to `cache/log`. A full one replaces `log.1`, so the two never outgrow twice the limit."""
    path, stamp = os.path.join(layout.cache, "log"), time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(now))
    kept = [line[:_MAX_LOG_WIDTH] for line in lines][:_MAX_LOG_LINES]
    data = "".join(f"{stamp} {line if line.isprintable() else ascii(line)}\n" for line in kept).encode()
    with suppress(OSError):
        os.makedirs(layout.cache, exist_ok=True)
        if os.path.exists(path) and os.path.getsize(path) + len(data) > MAX_LOG_BYTES:
            os.replace(path, f"{path}.1")
        with open(path, "ab") as file:
            file.write(data)
