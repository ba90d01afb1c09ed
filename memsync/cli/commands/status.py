"""`status` and `doctor`."""

import time

import click

import memsync
from memsync.cli.environment import this_machine
from memsync.cli.output import DONE, PARTIAL, finish, say, say_json, show_changes, show_projects
from memsync.wording import plural

_SHOWN_CHANGES = 10
_STYLES = {"ok": "good", "warning": "warning", "failed": "bad", "unknown": "dim"}
_JSON = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")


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
@_JSON
def status(as_json: bool) -> int:
    """Say whether everything here has reached the remote.

    It does not contact the remote, and writes nothing.

    \b
    Example:
      memsync status --json | jq .safe
    """
    report = memsync.status(this_machine())
    if as_json:
        say_json(report)
        return DONE if report.complete else PARTIAL
    say(_verdict(report), "good" if report.safe and not report.local_only else "warning")
    show_changes(report.uncommitted[:_SHOWN_CHANGES])
    if report.uncommitted[_SHOWN_CHANGES:]:
        say(f"  and {len(report.uncommitted) - _SHOWN_CHANGES} more: see `memsync diff`")
    say()
    show_projects(report.projects, planned=True)
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(report.last_sync)) if report.last_sync else "none on record"
    say(f"Last good sync: {when}")
    if not report.uninstalled:
        say(f"Syncs {_automatic(report)}.")
        if report.local_only:
            say(f"On this machine only: {', '.join(report.local_only)}")
    for path in report.overlaps:
        say(f"* {path}: an overlap; both versions were kept. Edit the note to settle it.")
    return finish(report)


@click.command()
@_JSON
def doctor(as_json: bool) -> int:
    """Check all that syncing depends on, and give remedies.

    It contacts the remote, and writes nothing. It exits 3 if a check failed.

    \b
    Example:
      memsync doctor --json | jq '.checks[] | select(.grade != "ok")'
    """
    report = memsync.doctor(this_machine())
    if as_json:
        say_json(report)
    else:
        width = max(len(check.name) for check in report.checks)
        for check in report.checks:
            say(f"{check.grade:8} {check.name:{width}}  {check.detail}", _STYLES[check.grade])
            if check.remedy:
                say(f"{'':8} {'':{width}}  {check.remedy}")
    return DONE if report.complete else PARTIAL


COMMANDS = [status, doctor]
