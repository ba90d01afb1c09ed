"""Reports as text and exit codes."""

import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

from memsync.cli.environment import this_machine, use_store
from memsync.cli.progress import LINE
from memsync.device.names import DEFAULT, name_of, names_in_home
from memsync.device.stores import named_store
from memsync.errors import BusyError, MemsyncError
from memsync.keys.origins import redact
from memsync.layout import Layout
from memsync.reports import Change, Problem, Project, Report, SyncReport
from memsync.wording import for_default_store, for_store, plural, some

R = TypeVar("R", bound=Report)
DONE, FAILED, USAGE, PARTIAL = 0, 1, 2, 3
_INTERRUPTED = 130
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_COLOURS = {"good": 32, "warning": 33, "bad": 31, "bold": 1, "dim": 2}
_PATCH_STYLES = {"+": "good", "-": "bad", "@": "dim"}
_MARKS = {"added": "+", "changed": "~", "deleted": "-"}
STATES = {
    "adopted": "moved into the store",
    "attached": "in the store",
    "blocked": "left in place; see below",
    "orphan": "its directory is gone; the store keeps its notes",
    "detached": "back in Claude Code's own folder",
    "ignored": "ignored",
    "elsewhere": "from another machine",
}
# Before a round has acted on them.
PLANNED = {**STATES, "adopted": "to be moved into the store", "detached": "ignored; in Claude Code's own folder"}


def clean(text: str) -> str:
    """Text from notes and remotes, with nothing in it that a terminal would obey."""
    return text if text.isprintable() else re.sub(_CONTROL, lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "", style: str | None = None, *, error: bool = False) -> None:
    """Print a line: in colour only on a terminal, and never with `NO_COLOR`."""
    stream = sys.stderr if error else sys.stdout
    if stream is None:  # pythonw has no streams.
        return
    LINE.clear()
    coloured = style and stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    stream.write(f"\x1b[{_COLOURS[style]}m{clean(text)}\x1b[0m\n" if style and coloured else f"{clean(text)}\n")
    stream.flush()


def say_json(report: Any) -> None:
    """Print a report, or a list of them, as JSON."""
    say(json.dumps(report, indent=2, default=asdict))


def in_this_store(text: str) -> str:
    """A message whose commands reach the store that it came from."""
    if "`memsync " not in text:
        return text
    machine = this_machine()
    name = machine.store or name_of(machine.home, Layout(machine).root)
    if name != DEFAULT:
        return for_store(name, text)
    return for_default_store(text) if set(names_in_home(machine.home)) - {DEFAULT} else text


def guarded(command: Callable[[], int]) -> int:
    """Run a command so that every failure ends as a sentence and an exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        return command()
    except MemsyncError as error:
        say(in_this_store(f"memsync: {error}"), "bad", error=True)
        return PARTIAL if isinstance(error, BusyError) else FAILED
    except KeyboardInterrupt:
        say("memsync: interrupted. Nothing was lost; run the command again to finish.", error=True)
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return DONE
    except Exception as error:
        if os.environ.get("MEMSYNC_DEBUG"):
            raise
        say(f"memsync: unexpected {type(error).__name__}: {redact(str(error))}.", "bad", error=True)
        say("Nothing was lost. Run it again with MEMSYNC_DEBUG=1 for details to report.", error=True)
        return FAILED


def show_problems(problems: Iterable[Problem], label: str = "!", style: str | None = "warning") -> None:
    """Print each thing and its cause, with the remedy on a line of its own."""
    for problem in problems:
        say(f"{label} {problem.subject}: {problem.cause}.", style)
        if problem.remedy:
            say(f"  {in_this_store(problem.remedy)}")


def finish(report: Report, *, remind: bool = False) -> int:
    """Print a report's notices and problems, and give its exit code.

    Every round finds the set-up that waits for approval, but only a command that is about that should `remind` of it.
    """
    show_problems((notice for notice in report.notices if remind or notice.kind != "waiting"), "*", None)
    show_problems(report.problems)
    return DONE if report.complete else PARTIAL


def show_each(reports: Mapping[str, R], show: Callable[[R], int]) -> int:
    """Print each store's report, under its name unless it is the only store that could be meant."""
    machine, codes = this_machine(), set()
    if machine.memsync_home or list(reports) == [DEFAULT]:
        return show(next(iter(reports.values())))
    for position, (name, report) in enumerate(reports.items()):
        say("\n" * bool(position) + f"Store {name}:", "bold")
        use_store(named_store(machine, name))
        codes.add(finish(report) if has_failed(report) else show(report))
    use_store(machine)
    return DONE if codes == {DONE} else PARTIAL


def has_failed(report: Report) -> bool:
    """Whether a report is that of a store which could do nothing."""
    return any(problem.stops == "store" for problem in report.problems)


def say_json_of_each(reports: Mapping[str, Report], **overall: object) -> int:
    """Print a report as JSON. For several stores it is the first one's, with the problems of all and each one's own."""
    problems = [problem for report in reports.values() for problem in report.problems]
    answered = {name: report for name, report in reports.items() if not has_failed(report)}
    first = next(iter(answered.values()))
    is_alone = this_machine().memsync_home or list(reports) == [DEFAULT]
    say_json(first if is_alone else {**vars(first), **overall, "problems": problems, "stores": answered})
    return PARTIAL if problems else DONE


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, error: bool = False) -> None:
    """Print a table. Cells are never wrapped or cut, so that paths can be copied."""
    from rich.cells import cell_len

    lines = [headings, *([clean(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        say("  ".join(cells).rstrip(), None if number else "bold", error=error)


def name_of_project(project: Project) -> str:
    """A project by its path here, and by its key too where that says something else."""
    if project.directory is None:
        return project.key
    path = Layout(this_machine()).shorten(project.directory)
    return path if path == project.key else f"{path} ({project.key})"


def notes_of(project: Project) -> str:
    """How much memory a project has. A bare 0 would pass one that keeps it all in its index off as empty."""
    return f"all in {some(project.other_files, 1)}" if project.other_files else str(project.notes)


def show_projects(projects: Sequence[Project], states: Mapping[str, str] = STATES) -> None:
    """Print a table of projects."""
    if projects:
        rows = ((name_of_project(project), notes_of(project), states[project.state]) for project in projects)
        show_table(("Project", "Notes", "State"), rows)
        say()


def show_changes(changes: Iterable[Change]) -> None:
    """Print one line for each changed file."""
    for change in changes:
        say(f"  {_MARKS[change.action]} {change.path}")


def show_round(report: SyncReport, *, list_changes: bool = True, remind: bool = False) -> int:
    """Print what a round did, and give its exit code."""
    show_projects(report.projects, PLANNED if report.dry_run else STATES)
    committed, received = plural(len(report.committed), "file"), plural(len(report.received), "file")
    if report.dry_run:
        for text, changes in (
            (f"commit {committed}", report.committed),
            (f"receive {received}", report.received),
        ):
            if changes:
                say(f"Would {text}{':' if list_changes else '.'}")
                show_changes(changes if list_changes else ())
        if report.sent:
            say(f"Would send to {report.remote}.")
        if report.complete and not (report.projects or report.committed or report.received or report.sent):
            say("Nothing new.")
        say("Dry run: nothing was written.")
        return finish(report, remind=remind)
    done = [f"committed {committed}"] * bool(report.committed) + [f"received {received}"] * bool(report.received)
    done += [f"sent to {report.remote}"] * report.sent
    if done:
        say(f"{', '.join(done)[0].upper()}{', '.join(done)[1:]}.")
    elif not report.notices and any(project.state == "detached" for project in report.projects):
        say("`memsync status` says what keeps a project out.")
    elif report.complete and not report.notices:
        no_remote = " There is no remote: set one with `memsync remote URL`." * (not report.remote)
        say(in_this_store(f"Nothing new.{no_remote}"))
    show_problems(map(overlap_notice, report.overlaps), "*", None)
    return finish(report, remind=remind)


def overlap_notice(path: str) -> Problem:
    """What to say of a note that holds two wordings."""
    cause = "two machines rewrote the same text, and both wordings were kept"
    return Problem("overlap", path, cause, "`memsync review` lets you choose.")


def show_patch(patch: str, indent: str = "") -> None:
    """Print a patch, in colour on a terminal."""
    for line in patch.removesuffix("\n").split("\n"):
        say(f"{indent}{line}", _PATCH_STYLES.get(line[:1]))
