"""`review`. Each kind of thing that waits gives `Question`s, which are listed or, on a terminal, asked."""

import shutil
from collections.abc import Iterator
from functools import partial
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING

import click

import memsync
from memsync.cli.asking import Answer, Question
from memsync.cli.commands.review_setup import about_versions, about_waiting
from memsync.cli.environment import machine_for, this_machine
from memsync.cli.output import DONE, PARTIAL, clean, in_this_store, say, say_json, show_each, show_problems, show_round
from memsync.cli.parameters import complete_note
from memsync.commands.stores import on_each
from memsync.config import Machine
from memsync.device.stores import every_store
from memsync.errors import MemsyncError
from memsync.layout import Layout
from memsync.reports import SyncReport
from memsync.wording import plural, quote

if TYPE_CHECKING:
    from memsync.commands.review.settle import Keep

_NARROWEST_COLUMN = 24
_OFFERED = 5  # Of the notes that repeat one thing.
_KEEP: "dict[str, Keep]" = {"1": "1", "2": "2", "both": "both", "all": "both"}


def _questions(machine: Machine, report: "memsync.ReviewReport") -> list[Question]:
    kinds = (_about_overlaps, _about_held, about_versions, about_waiting, _about_repeated)
    return [question for about in kinds for question in about(machine, report)]


@click.command()
@click.argument("path", required=False, type=click.Path(), shell_complete=complete_note)
@click.option("--keep", type=click.Choice(list(_KEEP)), help="Settle what is in PATH, on every device.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON, and ask nothing.")
def review(path: str | None, keep: str | None, as_json: bool) -> int:
    """Show what waits for you, and settle it.

    That is each overlap, where two devices rewrote the same text and both wordings were kept, all that is
    held, each change to your set-up that needs approval, and what Claude was taught in several projects. On a
    terminal it asks about each in turn. PATH is a note, a project or a part of the set-up.

    \b
    Examples:
      memsync review
      memsync review db.md --keep 2
    """
    machine = machine_for(path)
    if not (path or keep or as_json):
        nothing = memsync.ReviewReport(overlaps=(), held=(), waiting=(), versions=())
        return show_each(on_each(every_store(machine, uninstalled=False), memsync.review, nothing), _show)
    report = memsync.review(machine, path, shown=not keep)
    if keep:
        return _keep(machine, report, path, _KEEP[keep], as_json)
    if as_json:
        say_json(report)
        return DONE
    return _show(report)


def _show(report: "memsync.ReviewReport") -> int:
    machine = this_machine()
    questions = _questions(machine, report)
    if not questions:
        say("Nothing waits for you.", "good")
    elif machine.interactive:
        return _walk_through(questions)
    for question in questions:
        question.show()
        say(f"  {in_this_store(question.hint)}\n" if question.hint else "")
    return DONE


def _keep(machine: Machine, report: "memsync.ReviewReport", path: str | None, keep: "Keep", as_json: bool) -> int:
    notes = {overlap.path for overlap in report.overlaps}
    if report.versions and not notes:
        return _show_result(_keep_version(machine, report, path, keep), as_json)
    if report.repeated and not notes:
        return _show_result(memsync.settle(machine, {each.id: keep for each in report.repeated}), as_json)
    if not notes:
        raise MemsyncError("usage", path or "review", "it has no open overlap", "`memsync review` lists them.")
    if len(notes) > 1 and keep != "both":
        cause = f"{plural(len(notes), 'note')} have overlaps, and wording {keep} is not the same device's in all"
        raise MemsyncError("usage", path or "review", cause, f"Name one: {', '.join(sorted(notes))}.")
    return _show_result(memsync.settle(machine, {overlap.id: keep for overlap in report.overlaps}), as_json)


def _keep_version(machine: Machine, report: "memsync.ReviewReport", path: str | None, keep: "Keep") -> SyncReport:
    if keep == "both":
        cause, remedy = "a script or setting can have only one version", "Keep 1 or 2, and then edit it."
        raise MemsyncError("usage", path or "review", cause, remedy)
    if report.versions[1:] and (keep == "2" or path is None):
        cause = f"it has {plural(len(report.versions), 'second version')}"
        raise MemsyncError("usage", path or "review", cause, "Name one file, or run `memsync review` on a terminal.")
    return memsync.choose_version(machine, [version.id for version in report.versions], second=keep == "2")


def _show_result(done: SyncReport, as_json: bool) -> int:
    if as_json:
        say_json(done)
        return DONE if done.complete else PARTIAL
    return show_round(done, remind=True)


def _walk_through(questions: list[Question]) -> int:
    """Each answer takes effect at once, so that leaving early loses none."""
    code, answered = DONE, 0
    singles = [question for question in questions if not any(answer.covers for answer in question.answers.values())]
    for number, question in enumerate(questions, 1):
        if number <= answered:
            continue
        if question in singles:
            say(f"[{singles.index(question) + 1} of {len(singles)}]", "dim")
        question.show()
        if question.answers:
            labels = {**{key: answer.label for key, answer in question.answers.items()}, "s": "skip", "q": "quit"}
            keys = click.Choice(list(labels), case_sensitive=False)
            menu = ", ".join(f"{'/'.join(same)} {label}" for label, same in groupby(labels, labels.get))
            key = click.prompt(menu, "s", type=keys, show_choices=False)
            if key == "q":
                break
            if key != "s":
                done = question.answers[key].act()
                # What else waits is about to be asked.
                code = show_round(done)
                answered = number + question.answers[key].covers
        say()
    return code


def _about_overlaps(machine: Machine, report: "memsync.ReviewReport") -> Iterator[Question]:
    for overlap in report.overlaps:
        choices: dict[str, Keep] = {"1": "1", "2": "2", "b": "both"} if overlap.sides[0].text else {"b": "both"}
        answers = {
            key: Answer(f"keep {keep}", partial(memsync.settle, machine, {overlap.id: keep}))
            for key, keep in choices.items()
        }
        hint = f"Edit the note, or run `memsync review {quote(overlap.path)} --keep {'|'.join(choices.values())}`."
        yield Question(partial(_show_overlap, machine, overlap), answers, hint)


def _show_overlap(machine: Machine, overlap: "memsync.Overlap") -> None:
    line = min((side.line for side in overlap.sides if side.line), default=None)
    place = Layout(machine).shorten(overlap.file) + (f":{line}" if line else "")
    say(f"{place}: two devices rewrote the same text", "bold")
    columns = [[f"{number}: {side.device}", *side.text.split("\n")] for number, side in enumerate(overlap.sides, 1)]
    width = (shutil.get_terminal_size().columns - 6) // 2
    if not overlap.sides[0].text:
        say("  Both versions are in the note, but history does not tell them apart.")
    elif machine.interactive and width >= _NARROWEST_COLUMN:
        _show_side_by_side(columns, width)
    else:
        for heading, *lines in columns:
            say("\n     ".join([f"  {heading}", *lines]))


def _show_side_by_side(columns: list[list[str]], width: int) -> None:
    from rich.cells import cell_len
    from rich.console import Console
    from rich.text import Text

    def wrapped(lines: list[str]) -> list[str]:
        return [part.plain.rstrip() for line in lines for part in Text(clean(line)).wrap(console, width)]

    console = Console()
    width = min(width, max(cell_len(clean(line).expandtabs()) for column in columns for line in column))
    for part, style in ((slice(1), "bold"), (slice(1, None), None)):
        for left, right in zip_longest(*(wrapped(column[part]) for column in columns), fillvalue=""):
            say(f"  {left}{' ' * (width - cell_len(left))} | {right}".rstrip(), style)


def _about_held(machine: Machine, report: "memsync.ReviewReport") -> Iterator[Question]:
    for problem in report.held:
        path, answers = Layout(machine).expand(problem.subject), {}
        if problem.kind == "secret":
            answers["a"] = Answer("allow it to be sent", partial(memsync.allow, machine, path))
        elif problem.kind == "deletions":
            answers["r"] = Answer("restore them", partial(memsync.restore, machine, path))
            answers["d"] = Answer("delete them everywhere", partial(memsync.confirm_deletion, machine, path))
        yield Question(partial(show_problems, [problem]), answers)


def _about_repeated(machine: Machine, report: "memsync.ReviewReport") -> Iterator[Question]:
    for repeated in report.repeated:
        answers = {
            str(number): Answer("tell every project that one", partial(memsync.promote, machine, path))
            for number, path in enumerate(repeated.paths[:_OFFERED], 1)
        }
        answers["b"] = Answer("leave them be", partial(memsync.settle, machine, {repeated.id: "both"}))
        first = quote(repeated.paths[0])
        hint = f"To tell every project, promote the best: `memsync promote {first}`.\n  "
        hint += f"To leave them be, run `memsync review {first} --keep {'all' if repeated.paths[2:] else 'both'}`."
        yield Question(partial(_show_repeated, repeated), answers, in_this_store(hint))


def _show_repeated(repeated: "memsync.Repeated") -> None:
    say("Claude seems to have been taught the same thing in several projects", "bold")
    for number, (path, description) in enumerate(
        zip(repeated.paths, repeated.descriptions[:_OFFERED], strict=False), 1
    ):
        say(f"  {number}: {path}\n     {description}")
    if more := len(repeated.paths[_OFFERED:]):
        say(f"  and {more} more")
