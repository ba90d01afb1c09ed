"""`garden`."""

import click

import memsync
from memsync.cli.environment import this_machine
from memsync.cli.output import DONE, PARTIAL, finish, say, say_json, show_changes, show_problems
from memsync.reports import Problem
from memsync.wording import plural


def _show(report: "memsync.GardenReport") -> None:
    for call in report.calls:
        sent = f"{plural(len(call.transcripts), 'conversation')} and its notes, {call.size / 1000:.1f} kB"
        if report.dry_run:
            say(f"{call.project}: would send {sent}", "bold")
            for path in call.transcripts:
                say(f"  {path}")
        else:
            say(f"{call.project}: {sent}, ${call.cost_usd:.4f}{'' if call.answered else ', no answer'}")
    if not (report.calls or report.waiting or report.problems):
        say("No finished conversation has anything new.")
    if report.commit:
        say(f"Changed {plural(len(report.changes), 'note')}:")
        show_changes(report.changes)
        commit = report.commit[:10]
        say(f"`memsync diff {commit}` shows the changes, and `memsync undo {commit}` reverses them.")
    elif any(call.answered for call in report.calls):
        say("No note was changed.")
    if report.waiting:
        say(f"More waits for the next `memsync garden`: {', '.join(report.waiting)}.")
    calls = f"{plural(len(report.calls), 'call')} to {report.model}"
    if report.dry_run:
        say(f"Dry run: nothing was sent or written. A run would make {calls}.")
    else:
        say(f"Cost: ${report.cost_usd:.4f} for {calls}.")


@click.command()
@click.option("--dry-run", is_flag=True, help="List what would be sent, with its size, and call nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def garden(dry_run: bool, as_json: bool) -> int:
    """Distil finished conversations into notes.

    This sends what you and Claude said, and the project's notes, to a model through `claude -p`, which spends
    your quota. The model and the limits are the garden_ settings in config.toml.

    \b
    Examples:
      memsync garden --dry-run
      memsync garden
    """

    def announce(notice: Problem) -> None:
        show_problems([notice], "*", None)

    report = memsync.run_garden(this_machine(), dry_run=dry_run, announce=None if as_json else announce)
    if as_json:
        say_json(report)
        return DONE if report.complete else PARTIAL
    _show(report)
    return finish(report)
