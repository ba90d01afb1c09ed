"""`log`, `diff`, `undo`, `restore`, `allow` and `forget`."""

import time

import click

import memsync
from memsync.cli.environment import this_machine
from memsync.cli.output import DONE, FAILED, finish, say, show_changes, show_round
from memsync.cli.patches import show_patch

_LISTED_CHANGES = 20


@click.command()
@click.argument("path", required=False, type=click.Path())
@click.option("--limit", "-n", type=click.IntRange(min=1), help="Show only the newest commits.")
def log(path: str | None, limit: int | None) -> int:
    """Show which device changed what, newest first.

    PATH is a project's directory, or a file or folder in the store.

    \b
    Example:
      memsync log -n 5 ~/code/app
    """
    entries = memsync.log(this_machine(), path, limit=limit)
    for entry in entries:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(min(max(entry.time, 0), 2**32)))
        say(f"{entry.commit[:10]}  {when}  {entry.device}: {entry.summary}", "bold")
        show_changes(entry.changes[:_LISTED_CHANGES])
        if more := len(entry.changes[_LISTED_CHANGES:]):
            say(f"  and {more} more: see `memsync diff {entry.commit[:10]}`")
    if not entries:
        say("No commit has changed that.")
    return DONE


@click.command()
@click.argument("commit", required=False)
def diff(commit: str | None) -> int:
    """Show what COMMIT changed, or what is not yet committed.

    \b
    Example:
      memsync diff HEAD
    """
    files = memsync.diff(this_machine(), commit)
    for file in files:
        show_patch(file.patch)
    if not files:
        say("It changed no note." if commit else "Everything is committed. `memsync diff HEAD` shows the last commit.")
    return DONE


@click.command()
@click.argument("commit", required=False)
def undo(commit: str | None) -> int:
    """Reverse a commit, by default the last, on every device.

    Later work is kept, and so is history.

    \b
    Example:
      memsync undo 3f977ce75b
    """
    return show_round(memsync.undo(this_machine(), commit))


@click.command()
@click.argument("path", required=False, type=click.Path())
@click.option("--from", "commit", metavar="COMMIT", help="Take the notes as this commit had them.")
def restore(path: str | None, commit: str | None) -> int:
    """Bring back deleted notes.

    \b
    Examples:
      memsync restore                        what has just vanished, or was last deleted
      memsync restore NOTE --from 3f977ce    one note, as it was then
    """
    return show_round(memsync.restore(this_machine(), path, commit=commit))


@click.command()
@click.argument("path", type=click.Path())
def allow(path: str) -> int:
    """Approve what waits in your set-up, or commit secret-like text.

    An approval is for exactly what `memsync review` shows now, on this device. A folder covers all that is in it.

    \b
    Examples:
      memsync allow ~/.claude/skills/deploy
      memsync allow ~/.claude/settings.json#hooks
      memsync allow ~/.memsync/store/projects/code+app/fixtures.md
    """
    report = memsync.allow(this_machine(), path)
    if report.complete and not any(notice.kind == "approved" for notice in report.notices):
        say(f"Nothing of {path} is held now. Next: `memsync sync` sends what is committed.")
    return finish(report)


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def forget(yes: bool) -> int:
    """Replace all history, on every device, with the present notes.

    For text that should never have been sent: take it out of the note first. This cannot be undone.
    """
    machine = this_machine()
    if not yes and not machine.interactive:
        say("memsync: forget cannot be undone, and there is no terminal to ask on. Pass --yes.", "bad", error=True)
        return FAILED
    if not yes and not click.confirm("Drop every earlier version of every note, on all devices?"):
        return FAILED
    return show_round(memsync.forget(machine))


COMMANDS = [log, diff, undo, restore, allow, forget]
