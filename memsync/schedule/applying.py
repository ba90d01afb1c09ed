"""Adding, proving and removing the scheduler's jobs."""

import os
import shlex
import sys
import time
from collections.abc import Iterable
from functools import partial

from memsync import programs
from memsync.device.trouble import job_result, job_result_path
from memsync.disk import atomic
from memsync.errors import describe
from memsync.problems import Trait, has
from memsync.reports import Problem
from memsync.retrying import retrying
from memsync.schedule import cron
from memsync.schedule.footprint import GARDEN_EVERY, TASKS, Footprint
from memsync.schedule.jobs import Host, Run, Scheduler, SchedulerError, Step, Write
from memsync.schedule.launchd import Launchd
from memsync.schedule.systemd import Systemd
from memsync.schedule.windows import TaskScheduler

_PROOF_SECONDS = 90
_AGAIN = "Put that right, then run `memsync install`."


def schedulers(footprint: Footprint) -> list[Scheduler]:
    """Every scheduler, the best first. Each finds out for itself whether this machine has it."""
    layout, environ = footprint.layout, {**footprint.device.machine.environ, "LC_ALL": "C"}
    user_id = 0 if sys.platform == "win32" else os.getuid()
    host = Host(layout.home, layout.root, layout.cache, user_id, environ, partial(programs.run, environ=environ))
    return [TaskScheduler(host), Launchd(host), Systemd(host), cron.Cron(host)]


def _take(footprint: Footprint, steps: Iterable[Step], timeout: float = 30) -> None:
    for step in steps:
        if isinstance(step, Write):
            try:
                if step.data is None:
                    atomic.remove(step.path)
                elif atomic.read(step.path) != step.data:
                    atomic.write(step.path, step.data, step.mode)
            except OSError as error:
                raise SchedulerError(f"{step.path} cannot be changed ({describe(error)})") from error
            continue
        pauses = [0.5 * attempt for attempt in range(1, step.attempts)]
        retrying(partial(_run, footprint, step, timeout), lambda error: isinstance(error, SchedulerError), pauses)


def _run(footprint: Footprint, step: Run, timeout: float) -> None:
    answer = programs.run(step.arguments, footprint.device.machine.environ, step.stdin, timeout)
    if answer.code and not step.may_fail:
        raise SchedulerError(f"`{shlex.join(step.arguments)}` failed ({answer.errors or answer.code})")


def add_jobs(footprint: Footprint, every: int, garden: bool) -> Scheduler | None:
    """Give the jobs to the best scheduler, and take them from any other. Returns it, if that worked."""
    every_one, findings = schedulers(footprint), footprint.device.findings
    chosen = next((scheduler for scheduler in every_one if scheduler.is_available()), None)
    if chosen is None:
        cause = "there is no launchd, user systemd, cron or Task Scheduler here, so only conversations start a sync"
        remedy = "Install cron and run `memsync install`, or do without: `memsync install --no-schedule`."
        findings.problem(Problem("schedule", "the schedule", cause, remedy))
        return None
    try:
        _take(footprint, chosen.add(footprint.job("sync", every)))
        if garden:
            _take(footprint, chosen.add(footprint.job("garden", GARDEN_EVERY)))
        else:
            _take(footprint, chosen.remove(footprint.job_name("garden")))
            atomic.remove(job_result_path(footprint.layout, "garden"))
    except SchedulerError as error:
        findings.problem(Problem("schedule", chosen.name, str(error), _AGAIN))
        return None
    remove_jobs(footprint, [scheduler for scheduler in every_one if scheduler is not chosen])
    footprint.state.update(scheduler=chosen.name, every=every, garden=garden)
    if footprint.is_cron_stopped():
        findings.notice(cron.STOPPED)
    return chosen


def remove_jobs(footprint: Footprint, among: Iterable[Scheduler]) -> list[str]:
    """Take the jobs from some schedulers. Returns those that were there."""
    removed = []
    for scheduler in among:
        try:
            for name in map(footprint.job_name, TASKS):
                if steps := scheduler.remove(name):
                    footprint.device.disk.do(_take, footprint, steps)
                    removed.append(f"the {scheduler.name} job {name}")
        except SchedulerError as error:
            if scheduler.name == footprint.state.value.scheduler:  # One that is closed to this user has none.
                remedy = "Put that right, then run the command again."
                footprint.device.findings.problem(Problem("schedule", scheduler.name, str(error), remedy))
    return removed


def prove(footprint: Footprint, scheduler: Scheduler) -> bool:
    """Have the scheduler run one round, or run it as cron would. Returns whether all went well."""
    layout, findings = footprint.layout, footprint.device.findings
    job, failure = footprint.job("sync", footprint.state.value.every or 0), ""
    atomic.remove(job_result_path(layout, "sync"))
    deadline = time.monotonic() + _PROOF_SECONDS
    if start := scheduler.start(job.name):
        try:
            _take(footprint, [start], _PROOF_SECONDS)
        except SchedulerError as error:
            failure = str(error)
    else:
        answer = programs.run(job.command, {**cron.ENVIRONMENT, "HOME": layout.home}, timeout=_PROOF_SECONDS)
        failure = answer.errors or f"exit code {answer.code}"
    has_ended = failure or isinstance(scheduler, Systemd)  # The others return as soon as the job has started.
    while not (job_result(layout, "sync").time or has_ended) and time.monotonic() < deadline:
        time.sleep(0.1)
    if job_result(layout, "sync").time:
        problems = job_problems(footprint, scheduler.name)
        findings.problems_of("trial run", problems)
        return not problems
    if failure:
        findings.problem(Problem("schedule", scheduler.name, f"its trial run did not run: {failure}", _AGAIN))
    else:
        cause = "it took the job, but its trial run has left no result"
        findings.notice(Problem("schedule", scheduler.name, cause, "Run `memsync doctor` later."))
    return False


def job_problems(footprint: Footprint, scheduler: str) -> list[Problem]:
    """What kept the last scheduled round from syncing, which may be no trouble in a terminal."""
    result, problems = job_result(footprint.layout, "sync"), []
    for problem in result.problems:
        remedy = problem.remedy
        if problem.kind == "credentials":
            remedy = (
                "A job has neither your shell's ssh agent nor its tokens. Give it a key with no passphrase, an "
                "`IdentityAgent` in ~/.ssh/config or a git credential helper, then run `memsync install`."
            )
        if scheduler == Launchd.name and "no route to host" in problem.cause.lower():
            remedy = (
                "If `memsync sync` works in a terminal, macOS may be keeping the job off the local network: "
                "see System Settings > Privacy & Security > Local Network."
            )
        has_stopped_it = problem.stops == "remote" or (result.failed and not has(problem, Trait.PASSES))
        if has_stopped_it or problem.kind == "schedule":
            cause = f"in {scheduler}'s environment, {problem.cause}"
            problems.append(Problem(problem.kind, problem.subject, cause, remedy))
    return problems
