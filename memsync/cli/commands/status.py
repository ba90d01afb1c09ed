"""`status`."""

import time

import click

import memsync
from memsync.cli.environment import this_machine
from memsync.cli.output import DONE, PARTIAL, finish, say, say_json, show_projects
from memsync.engine.findings import plural


def _verdict(report: memsync.StatusReport) -> str:
    if report.safe:
        return f"Everything here has reached {report.remote}."
    if not report.remote and report.complete:
        return "Memory is on this machine only: there is no remote. Set one with `memsync remote URL`."
    waiting = [plural(len(report.uncommitted), "changed file")] * bool(report.uncommitted)
    waiting += [plural(report.unsent_commits, "unsent commit")] * bool(report.unsent_commits)
    waiting += [plural(len(report.problems), "problem")] * bool(report.problems)
    return f"Not everything here has reached the remote: {', '.join(waiting)}. Run `memsync sync`."


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def status(as_json: bool) -> int:
    """Say whether everything here has reached the remote.

    It does not contact the remote, and writes nothing.
    """
    report = memsync.status(this_machine())
    if as_json:
        say_json(report)
        return DONE if report.complete else PARTIAL
    say(_verdict(report), "good" if report.safe else "warning")
    say()
    show_projects(report.projects, planned=True)
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(report.last_sync)) if report.last_sync else "none on record"
    say(f"Last good sync: {when}")
    for path in report.overlaps:
        say(f"* {path}: an overlap; both versions were kept. Edit the note to settle it.")
    return finish(report)


COMMANDS = [status]
