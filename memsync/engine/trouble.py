"""What earlier runs left for the person to hear of. `hook start` reads it, so it imports little."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from memsync.config import Layout, Machine
from memsync.disk import state
from memsync.reports import Problem

DAY = 24 * 60 * 60
# These go away by themselves, and are worth telling only once they have lasted a day.
PASSING = ("offline", "stalled", "remote-moved", "busy")
# The remote answered without our history, so what it had before counts for nothing.
REMOTE_LOST = ("no-repository", "not-a-store", "remote-damaged")
_WEEK = 7 * DAY


def result_path(layout: Layout) -> str:
    """Where the last round left its result."""
    return os.path.join(layout.cache, "last.json")


def failure_path(layout: Layout) -> str:
    """Where an unattended round that could do nothing says why. The next round that works removes it."""
    return os.path.join(layout.cache, "failure.json")


def job_result_path(layout: Layout, task: str) -> str:
    """Where the scheduled `sync` or `garden` last left its result."""
    return os.path.join(layout.cache, f"scheduled-{task}.json")


def last_result(layout: Layout) -> dict[str, Any]:
    """The last round's `time` and problems, the time of the last `good` sync, and since when it is `behind`."""
    return state.load(result_path(layout))


def job_result(layout: Layout, task: str) -> dict[str, Any]:
    """A scheduled job's last `time` and `problems`, and whether it `failed` altogether."""
    return state.load(job_result_path(layout, task))


def _problem(fields: Mapping[str, Any]) -> Problem:
    return Problem(*(str(fields.get(name, "")) for name in ("kind", "subject", "cause", "remedy")))


def problems_in(result: Mapping[str, Any], name: str) -> list[Problem]:
    """One of a result's lists."""
    return [_problem(fields) for fields in result.get(name, [])]


def is_of_remote(problem: Problem) -> bool:
    """Whether a problem is about the remote."""
    return problem.subject.startswith("remote ")


def recent_notices(result: Mapping[str, Any], now: float) -> dict[Problem, float]:
    """What unattended rounds had to say in the last week, with nobody there to read it, and when."""
    notices = result.get("unattended_notices", [])
    return {_problem(fields): fields["time"] for fields in notices if now - fields["time"] < _WEEK}


def failures(layout: Layout) -> list[Problem]:
    """Why the last unattended round, or the scheduled garden, could do nothing."""
    results = (state.load(failure_path(layout)), job_result(layout, "garden"))
    return [problem for result in results for problem in problems_in(result, "problems")]


def overdue(layout: Layout, now: float) -> Problem | None:
    """No good sync for a day, although rounds have been tried. A laptop that was only asleep has none."""
    last = last_result(layout)
    causes = problems_in(last, "remote_problems") + problems_in(state.load(failure_path(layout)), "problems")
    since = (causes and last.get("good")) or last.get("behind")
    if not since or now - since < DAY:
        return None
    cause = f"it has not synced since {time.strftime('%Y-%m-%d %H:%M', time.localtime(last.get('good') or since))}"
    cause += f" ({causes[0].subject}: {causes[0].cause})" if causes else ""
    return Problem("overdue", "memory", cause, "Run `memsync sync`.")


def untold(machine: Machine) -> list[Problem]:
    """What needs the person and has not been shown to them. From now on it counts as shown."""
    layout, now = Layout(machine), machine.clock()
    last, path = last_result(layout), os.path.join(layout.cache, "told.json")
    found = [*failures(layout), *problems_in(last, "problems"), *problems_in(last, "remote_problems")]
    # A store that plain git has left half-way is busy until someone acts.
    lasting = [problem for problem in found if problem.kind not in PASSING or problem.subject == layout.store]
    current = {f"{problem.subject} {problem.kind}": problem for problem in lasting}
    current |= {f"{notice.subject} {when}": notice for notice, when in recent_notices(last, now).items()}
    if late := overdue(layout, now):
        current[f"overdue {last.get('good')}"] = late
    before = state.load(path)
    # Jobs may be refused by a remote that lets the hooks in, which must not make it news every time.
    told = {name: when for name, when in before.items() if name.startswith("remote ") and now - when < _WEEK}
    told |= {name: before.get(name, now) for name in current}
    if told != before:
        with suppress(OSError):
            state.save(path, told)
    return [problem for name, problem in current.items() if name not in before]
