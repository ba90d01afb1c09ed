"""`memsync unattended TASK`: what the scheduler runs, and what the hooks leave running. It is not for people."""

import io
import json
import os
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress

from memsync.cli.environment import this_machine
from memsync.cli.hook import take_options
from memsync.cli.output import DONE, PARTIAL, USAGE, finish, guarded, say
from memsync.commands import unattended as rounds
from memsync.config import Machine
from memsync.device.trouble import JobResult, log
from memsync.layout import Layout
from memsync.reports import Problem
from memsync.schedule.jobs import TIME_LIMIT_MINUTES


def unattended(task: str, arguments: list[str]) -> int:
    """Run one task."""
    return guarded(lambda: _run(task, arguments))


def _run(task: str, arguments: list[str]) -> int:
    options = take_options(arguments)
    os.environ["MEMSYNC_UNATTENDED"] = "1"
    machine = this_machine()
    if "--conversation" in options:
        rounds.note_hook(machine, options["--conversation"])
    if task in ("sync", "garden") and sys.platform != "win32":  # launchd and cron let a job run for ever.
        signal.alarm(TIME_LIMIT_MINUTES * 60)
    match task:
        case "sync":
            return finish(rounds.scheduled_round(machine))
        case "garden":
            return _garden(machine)
        case "start":
            rounds.before_conversation(machine, options.get("--directory", ""), _offer)
        case "turn":
            rounds.after_turn(machine)
        case "end":
            rounds.after_conversation(machine)
        case _:
            say(f"memsync: there is no task {task!r}. Run `memsync --help`.", error=True)
            return USAGE
    return DONE


def _offer(context: str) -> None:
    with suppress(OSError):  # The hook may have stopped waiting.
        os.write(1, json.dumps(context).encode() + b"\n")


def _garden(machine: Machine) -> int:
    """`memsync garden`, with what it prints, such as its cost, in the log."""
    from memsync.cli.app import run
    from memsync.commands.scouting import refused_folders

    def once_folders_open() -> int:
        refused_folders(machine)
        return run(["garden"])

    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
        code = guarded(once_folders_open)
    lines = list(filter(None, printed.getvalue().splitlines()))
    log(Layout(machine), machine.clock(), (f"garden: {line}" for line in lines))
    failed = code not in (DONE, PARTIAL)
    cause = lines[-1].removeprefix("memsync: ").rstrip(".") if lines else f"it ended with exit code {code}"
    problem = Problem("garden", "the scheduled garden", cause, "`memsync garden` tries again now.")
    rounds.record_job(machine, "garden", JobResult((problem,) if failed else (), failed=failed))
    return code
