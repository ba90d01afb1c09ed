"""`status` and `doctor`."""

import time

import click

import memsync
from memsync.cli.environment import this_machine
from memsync.cli.output import (
    DONE,
    PARTIAL,
    PLANNED,
    finish,
    in_this_store,
    say,
    say_json_of_each,
    show_changes,
    show_each,
    show_projects,
    show_table,
)
from memsync.cli.parameters import JSON
from memsync.wording import plural, quote

_SHOWN_CHANGES = 10
_STYLES = {"ok": "good", "warning": "warning", "failed": "bad", "unknown": "dim"}


def _verdict(report: memsync.StatusReport) -> str:
    if report.uninstalled:
        return "memsync is uninstalled: memory is in Claude Code's own folders, and nothing backs it up."
    if report.safe and report.local_only:
        kept = plural(len(report.local_only), "project")
        return f"Everything here has reached {report.remote}, except the memory of {kept} kept off the store."
    if report.safe:
        return f"Everything here has reached {report.remote}."
    if not report.remote:
        return "Memory is on this machine only: there is no remote. Set one with `memsync remote URL`."
    if not (report.uncommitted or report.unsent_commits) and any(p.stops == "remote" for p in report.problems):
        return "The remote is not there now, so nothing shows that it still has this memory. See below."
    waiting = [plural(len(report.uncommitted), "changed file")] * bool(report.uncommitted)
    waiting += [plural(report.unsent_commits, "unsent commit")] * bool(report.unsent_commits)
    waiting += [plural(len(report.problems), "problem")] * bool(report.problems)
    waiting += [f"memory in {', '.join(report.uncovered)}, which memsync does not sync"] * bool(report.uncovered)
    next_step = "Run `memsync sync`." if report.uncommitted or report.unsent_commits else "See below."
    return f"Not everything here has reached the remote: {', '.join(waiting)}. {next_step}"


def _automatic(report: memsync.StatusReport) -> str:
    ways = ["when a conversation starts and ends"] * report.hooks
    if report.scheduler and report.every:
        ways.append(f"every {plural(report.every, 'minute')} ({report.scheduler})")
    return " and ".join(ways) or "only by hand; `memsync install` makes it automatic"


@click.command()
@JSON
def status(as_json: bool) -> int:
    """Say whether everything here has reached the remote.

    It does not contact the remote, and writes nothing.

    \b
    Example:
      memsync status --json | jq .safe
    """
    reports = memsync.status_all(this_machine())
    behind = [name for name, report in reports.items() if not report.safe]
    if as_json:
        return say_json_of_each(reports, safe=not behind)
    if len(reports) > 1 and behind:
        say(f"Not everything here has reached a remote: see {' and '.join(behind)} below.\n", "warning")
    elif len(reports) > 1:
        kept = len({project for report in reports.values() for project in report.local_only})
        but = f", except the memory of {plural(kept, 'project')} kept out" if kept else ""
        say(f"Everything here has reached the remote of its store{but}.\n", "warning" if kept else "good")
    return show_each(reports, _show_status)


def _kept_state(kept: memsync.KeptOut) -> str:
    if kept.sent_as:
        return "sent before it was ignored"
    return "purged" if kept.purged else "never sent"


def _show_kept_out(report: memsync.StatusReport) -> None:
    if report.kept_out:
        say()
        show_table(("Kept out", "Rule", "State"), ((k.directory, k.rule, _kept_state(k)) for k in report.kept_out))
    for key in sorted({kept.sent_as for kept in report.kept_out if kept.sent_as}):
        say(in_this_store(f"The remote still has {key}. To remove it everywhere: `memsync purge {quote(key)}`."))


def _show_status(report: memsync.StatusReport) -> int:
    say(in_this_store(_verdict(report)), "good" if report.safe and not report.local_only else "warning")
    show_changes(report.uncommitted[:_SHOWN_CHANGES])
    if report.uncommitted[_SHOWN_CHANGES:]:
        say(f"  and {len(report.uncommitted) - _SHOWN_CHANGES} more: see `memsync diff`")
    say()
    show_projects(report.projects, PLANNED)
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(report.last_sync)) if report.last_sync else "none on record"
    say(f"Last good sync: {when}")
    if not report.uninstalled:
        say(f"Syncs {_automatic(report)}.")
        _show_kept_out(report)
    for path in report.overlaps:
        say(f"* {path}: an overlap; both versions were kept. `memsync review` settles it.")
    return finish(report, remind=True)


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
