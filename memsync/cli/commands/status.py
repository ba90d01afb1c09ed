"""`status` and `doctor`."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import click

import memsync
from memsync.cli.environment import this_machine, use_store
from memsync.cli.output import (
    DONE,
    PARTIAL,
    PLANNED,
    has_failed,
    in_this_store,
    name_of_project,
    overlap_notice,
    say,
    say_json_of_each,
    show_changes,
    show_each,
    show_problems,
    show_projects,
    show_table,
)
from memsync.cli.parameters import JSON
from memsync.device.names import is_named
from memsync.layout import Layout
from memsync.problems import Trait, has
from memsync.reports import Problem
from memsync.wording import plural, quote, some

_FEW = 3  # How many of one kind are named, so that all fits on a screen.
_NOT_CARRIED = "not carried; `memsync carry` syncs CLAUDE.md, skills and settings"
_NO_BRAIN = "not kept; `memsync brain DIR` shows all memory in Obsidian"
_AS_DONE = r"you \1d"  # For a rule that is given as its command.
_STYLES = {"ok": "good", "warning": "warning", "failed": "bad", "unknown": "dim"}


@click.command()
@click.option("--all", "in_full", is_flag=True, help="List every project, changed file and notice.")
@JSON
def status(in_full: bool, as_json: bool) -> int:
    """Say whether everything here has reached the remote.

    It does not contact the remote, and writes nothing.

    \b
    Example:
      memsync status --json | jq .safe
    """
    reports = memsync.status_all(this_machine())
    if as_json:
        return say_json_of_each(reports, safe=all(report.safe for report in reports.values()))
    _show_verdicts(reports)
    say()
    return show_each(reports, partial(_show_store, in_full=in_full))


def _show_verdicts(reports: Mapping[str, memsync.StatusReport]) -> None:
    """The first lines. A store that has something unsent comes first, so that the very first speaks for all."""
    machine = this_machine()
    troubled = [name for name, report in reports.items() if not report.safe or _worst(report)]
    for name in sorted(troubled, key=lambda name: reports[name].safe):
        if len(reports) > 1 or not machine.memsync_home:
            use_store(memsync.named_store(machine, name))
        say(f"Store {name}: " * (len(reports) > 1) + in_this_store(_verdict(reports[name])), "warning")
        if (worst := _worst(reports[name])) and worst.remedy:
            say(f"{'!' if worst in reports[name].problems else '*'} {in_this_store(worst.remedy)}")
    use_store(machine)
    if not troubled:
        first, *others = reports.values()
        kept = {directory for report in reports.values() for directory in report.local_only}
        say(f"{_all_sent('the remote of its store' if others else first.remote, len(kept))}.", "good")


def _all_sent(remote: str | None, kept: int) -> str:
    but = f", except {plural(kept, 'project')} that you keep out" if kept else ""
    return f"Everything here has reached {remote}{but}"


def _worst(report: memsync.StatusReport) -> Problem | None:
    """What most needs the person. The verdict tells it, and nothing repeats it."""
    amiss = [notice for notice in report.notices if has(notice, Trait.AMISS)]
    found = [*report.problems, *amiss, *map(overlap_notice, report.overlaps)]
    # What explains the verdict comes first.
    found.sort(key=lambda each: (each.stops != "remote", not _holds_memory_back(report, each)))
    return found[0] if found and report.remote and not report.uninstalled else None


def _holds_memory_back(report: memsync.StatusReport, each: Problem) -> bool:
    return each.subject in report.uncovered or (each in report.problems and not has(each, Trait.HOLDS_NOTHING))


def _verdict(report: memsync.StatusReport) -> str:
    if has_failed(report):
        return "It cannot be read, so nothing shows that its memory is safe. See below."
    if report.uninstalled:
        return "memsync is uninstalled: memory is in Claude Code's own folders, and nothing backs it up."
    if not report.remote:
        return "Memory is on this machine only: there is no remote. Set one with `memsync remote URL`."
    wrong = [f"{worst.subject}: {worst.cause}"] if (worst := _worst(report)) else []
    if report.safe:
        return f"{_all_sent(report.remote, len(report.local_only))}. But look at {wrong[0]}."
    unsent = [plural(len(report.uncommitted), "changed file")] * bool(report.uncommitted)
    unsent += [plural(report.unsent_commits, "unsent change")] * bool(report.unsent_commits)
    if not unsent and worst and worst.stops == "remote":
        return f"Nothing shows that this memory is still on {wrong[0]}."
    next_step = "" if worst and _holds_memory_back(report, worst) else " Run `memsync sync`."
    return f"Not everything here has reached the remote: {'; '.join([*unsent, *wrong])}.{next_step}"


def _show_store(report: memsync.StatusReport, *, in_full: bool) -> int:
    for label, text in _facts(report, in_full=in_full):
        say(f"{label:10}{in_this_store(text)}")
    if in_full:
        say()
        show_projects(report.projects, PLANNED)
        if report.kept_out:
            show_table(("Kept out", "Rule", "State"), ((k.directory, k.rule, _kept_state(k)) for k in report.kept_out))
        show_changes(report.uncommitted)
    told = _worst(report)
    notices = [notice for notice in _notices(report) if notice != told]
    shown = notices if in_full else _few_of_each_kind(notices)
    show_problems(shown, "*", None)
    if more := len(notices) - len(shown):
        say(f"* And {more} more like these: see `memsync status --all`.")
    show_problems(problem for problem in report.problems if problem != told)
    return DONE if report.complete else PARTIAL


def _facts(report: memsync.StatusReport, *, in_full: bool) -> Iterator[tuple[str, str]]:
    """The lines about one store, each with its label."""
    if not in_full:
        yield from _about_memory(report)
    if report.remote:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(report.last_sync)) if report.last_sync else "unknown"
        yield "Remote", f"{report.remote}, {'encrypted' if report.encrypted else 'not encrypted'}; last sync {when}"
    if not report.uninstalled:
        yield "Syncs", _automatic(report)
        offers = not is_named(Layout(this_machine()))  # A named store's remote may be an employer's.
        if report.carried or offers:
            yield "Set-up", f"carried: {', '.join(report.carried)}" if report.carried else _NOT_CARRIED
        if report.brain or offers:
            yield "Brain", f"kept in {report.brain}" if report.brain else _NO_BRAIN


def _about_memory(report: memsync.StatusReport) -> Iterator[tuple[str, str]]:
    """The projects that have memory, summed up, and then those that do not simply sync."""
    filled = [project for project in report.projects if not project.is_empty]
    stored = [project for project in filled if project.state not in ("ignored", "detached")]
    if stored and not report.uninstalled:
        count = f"{plural(sum(project.notes for project in stored), 'note')} in {plural(len(stored), 'project')}"
        yield "Memory", f"{count}: {some([name_of_project(project) for project in stored], _FEW)}"
    if gone := [project.key for project in filled if project.state == "orphan"]:
        yield "", f"the directory is gone, and the notes are kept: {some(gone, _FEW)}"
    if report.uncommitted:
        yield "Changed", some([change.path for change in report.uncommitted], _FEW)
    rules = list(dict.fromkeys(kept.rule for kept in report.kept_out))
    for rule in rules[:_FEW]:
        names = some([kept.directory for kept in report.kept_out if kept.rule == rule], _FEW)
        yield "Kept out" * (rule == rules[0]), f"{names} ({re.sub('^(ignore|purge)', _AS_DONE, rule)})"
    if rules[_FEW:]:
        yield "", "and more: see `memsync status --all`"


def _automatic(report: memsync.StatusReport) -> str:
    ways = ["when a conversation starts and ends"] * report.hooks
    if report.scheduler and report.every:
        ways.append(f"every {plural(report.every, 'minute')} ({report.scheduler})")
    return ", and ".join(ways) or "only by hand; `memsync install` makes it automatic"


def _kept_state(kept: memsync.KeptOut) -> str:
    if kept.sent_as:
        return "sent before it was ignored"
    return "purged" if kept.purged else "never sent"


def _notices(report: memsync.StatusReport) -> list[Problem]:
    notices = [*dict.fromkeys(report.notices), *map(overlap_notice, report.overlaps)]
    for key in sorted({kept.sent_as for kept in report.kept_out if kept.sent_as}):
        cause = "it was sent before it was kept out, so the remote still has that"
        notices.append(Problem("ignored", key, cause, f"To remove it everywhere: `memsync purge {quote(key)}`."))
    return notices


def _few_of_each_kind(notices: Sequence[Problem]) -> list[Problem]:
    seen, shown = Counter[str](), []
    for notice in notices:
        seen[notice.kind] += 1
        if seen[notice.kind] <= _FEW:
            shown.append(notice)
    return shown


@click.command()
@JSON
def doctor(as_json: bool) -> int:
    """Check all that syncing depends on, and give remedies.

    It contacts the remote, and writes nothing. It exits 3 if a check failed.

    \b
    Example:
      memsync doctor --json | jq '.checks[] | select(.grade != "ok")'
    """
    reports = memsync.doctor_all(this_machine())
    return say_json_of_each(reports) if as_json else show_each(reports, _show_checks)


def _show_checks(report: memsync.DoctorReport) -> int:
    width = max(len(check.name) for check in report.checks)
    for check in report.checks:
        say(f"{check.grade:8} {check.name:{width}}  {check.detail}", _STYLES[check.grade])
        if check.remedy:
            say(f"{'':8} {'':{width}}  {in_this_store(check.remedy)}")
    return DONE if report.complete else PARTIAL
