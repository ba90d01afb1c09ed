"""`log`, `diff`, `undo`, `devices`, `restore`, `allow` and `forget`."""

import re
import time
from dataclasses import replace
from datetime import date, datetime, timedelta

import click

import memsync
from memsync.cli.environment import machine_for, machine_here, this_machine
from memsync.cli.output import (
    DONE,
    FAILED,
    PARTIAL,
    clean,
    finish,
    in_this_store,
    say,
    say_json,
    show_changes,
    show_patch,
    show_round,
    show_table,
)
from memsync.cli.parameters import JSON, complete_device, complete_note
from memsync.commands.history.log import is_commit
from memsync.commands.reports import LogEntry
from memsync.device.names import DEFAULT, has_a_choice, names_in_home
from memsync.reports import Change

_LISTED_CHANGES, _LONGEST_DESCRIPTION = 20, 100
_SECONDS = {"minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400, "month": 30 * 86400, "year": 365 * 86400}


def _time(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    """A time as people give one, in seconds since the epoch. A date starts at its local midnight."""
    if text is None:
        return None
    words = text.strip().lower()
    if words in ("today", "yesterday"):
        text = str(date.today() - timedelta(days=words == "yesterday"))
    elif match := re.fullmatch(r"(\d{1,6}) *([a-z]+?)s?(?: ago)?", words):
        for unit, seconds in _SECONDS.items():
            if unit.startswith(match[2]):
                return time.time() - int(match[1]) * seconds
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise click.BadParameter("give a date such as 2026-03-01, or yesterday, today, 12h, 3d or 2w.") from None


def _when(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(min(max(seconds, 0), 2**32)))


def _heading(entry: LogEntry) -> str:
    return f"{entry.commit[:10]}  {_when(entry.time)}  {entry.device}: {entry.summary}"


def _store_meant(named: str | None, *, quietly: bool = False) -> memsync.Machine:
    """Act on the store that has what is named, or else on the current directory's. Of several, say which it is."""
    is_one_of_several = has_a_choice(this_machine())
    machine = machine_for(named) if named else machine_here()
    if is_one_of_several and not quietly and (name := machine.store or DEFAULT) in names_in_home(machine.home):
        say(f"Store {name}:", "bold")
    return machine


def _commit_and_path(machine: memsync.Machine, first: str | None, second: str | None) -> tuple[str | None, str | None]:
    is_in_order = first is None or second is not None or is_commit(machine, first)
    return (first, second) if is_in_order else (None, first)


@click.command()
@click.argument("path", required=False, type=click.Path(), shell_complete=complete_note)
@click.option("--limit", "-n", type=click.IntRange(min=1), help="Show only the newest commits.")
@click.option("--since", metavar="WHEN", callback=_time, help="A date, or yesterday, today, 12h, 3d or 2w.")
@JSON
def log(path: str | None, limit: int | None, since: float | None, as_json: bool) -> int:
    """Show which device changed what, newest first.

    PATH is a project or a note, by name or by path. `memsync diff COMMIT` shows a change, and
    `memsync undo COMMIT` takes it back.

    \b
    Examples:
      memsync log --since yesterday
      memsync log -n 5 ~/code/app
    """
    machine, described = _store_meant(path, quietly=as_json), None if as_json else _LISTED_CHANGES
    entries = memsync.log(machine, path, limit=limit, since=since, described=described)
    if as_json:
        say_json(entries)
        return DONE
    for entry in entries:
        say(_heading(entry), "bold")
        for change in entry.changes[:_LISTED_CHANGES]:
            about = getattr(change, "description", "")
            about = f"{about[:_LONGEST_DESCRIPTION]}…" if about[_LONGEST_DESCRIPTION:] else about
            show_changes([Change(f"{change.path}  ({about})" if about else change.path, change.action)])
        if more := len(entry.changes[_LISTED_CHANGES:]):
            say(f"  and {more} more: see `memsync diff {entry.commit[:10]}`")
    if not entries:
        say("No change is on record." if since is None else "No note has changed since then.")
    return DONE


@click.command()
@click.argument("commit", required=False, shell_complete=complete_note)
@click.argument("path", required=False, type=click.Path(), shell_complete=complete_note)
def diff(commit: str | None, path: str | None) -> int:
    """Show what COMMIT changed, or what has changed since the last sync.

    PATH is a project or a note, by name or by path. If that has not changed, its last change is shown.

    \b
    Examples:
      memsync diff HEAD
      memsync diff db.md
    """
    machine = _store_meant(path or commit)
    commit, path = _commit_and_path(machine, commit, path)
    files = memsync.diff(machine, commit, path)
    if path and not (files or commit):
        for last in memsync.log(machine, path, limit=1, described=0):
            say("It has not changed since the last sync. Its last change:")
            say(_heading(last), "bold")
            files = memsync.diff(machine, last.commit, path)
    for file in files:
        show_patch(file.patch)
    if not files and commit:
        say("It changed no note there." if path else "It changed no note.")
    elif not files:
        say(in_this_store("No note has changed since the last sync. `memsync log` lists earlier changes."))
    return DONE


@click.command()
@click.argument("commit", required=False, shell_complete=complete_note)
@click.argument("path", required=False, type=click.Path(), shell_complete=complete_note)
@click.option("--dry-run", is_flag=True, help="Show the change that would be reversed, and write nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before reversing another device's change.")
def undo(commit: str | None, path: str | None, dry_run: bool, yes: bool) -> int:
    """Take back a change, by default the last, on every device.

    Later work is kept, and so is history. An edit since the last sync counts as the last change. With a
    PATH, only that note or project is taken back. `memsync log` lists the commits.

    \b
    Examples:
      memsync undo --dry-run          what is the last change?
      memsync undo db.md              the last change to one note
      memsync undo 3f977ce75b         one commit
    """
    machine = _store_meant(path or commit)
    commit, path = _commit_and_path(machine, commit, path)
    if dry_run or (machine.interactive and not yes):
        plan = memsync.undo(machine, commit, path, dry_run=True)
        if dry_run or not plan.is_own:
            say(_heading(plan.undone) if plan.undone else "Changed here since the last sync:", "bold")
            for file in plan.changes:
                show_patch(file.patch)
        if dry_run:
            code = finish(plan)
            say("Dry run: nothing was written.")
            return code
        if plan.undone and not plan.is_own:
            if not click.confirm(clean(f"{plan.undone.device} made this change. Take it back on every device?")):
                return FAILED
            commit = plan.undone.commit  # What was shown, whatever has changed while the question waited.
    return show_round(memsync.undo(machine, commit, path))


@click.command()
@click.option("--rename", metavar="NAME", help="Give this device a name.")
@click.option(
    "--retire", metavar="DEVICE", shell_complete=complete_device, help="Take a device that is gone off the list."
)
@JSON
def devices(rename: str | None, retire: str | None, as_json: bool) -> int:
    """List, name and retire the devices that share this memory.

    \b
    Examples:
      memsync devices --rename studio
      memsync devices --retire old-laptop
    """
    machine, rounds = this_machine(), []
    if rename is not None:
        rounds.append(memsync.rename_device(machine, rename))
    if retire is not None:
        rounds.append(memsync.retire_device(machine, retire))
    report = memsync.devices(machine)
    if rounds:
        report = replace(report, problems=rounds[-1].problems, notices=rounds[-1].notices)
    if as_json:
        say_json(report)
        return DONE if report.complete else PARTIAL
    if retire is not None:
        say("Retired; its notes stay. It can still reach the remote until you remove its key or token there.\n")
    rows = (
        (
            f"{each.name} (this one)" if each.is_this else each.name,
            each.platform or "?",
            each.version or "?",
            _when(each.last_change) if each.last_change else "none in history",
        )
        for each in report.devices
    )
    show_table(("Device", "Platform", "Version", "Last change"), rows)
    return finish(report)


@click.command()
@click.argument("path", required=False, type=click.Path(), shell_complete=complete_note)
@click.option("--from", "commit", metavar="COMMIT", help="Take the notes as this commit had them.")
def restore(path: str | None, commit: str | None) -> int:
    """Bring back deleted notes.

    \b
    Examples:
      memsync restore                        what has just vanished, or was last deleted
      memsync restore NOTE --from 3f977ce    one note, as it was then
    """
    return show_round(memsync.restore(_store_meant(path or commit), path, commit=commit))


@click.command()
@click.argument("path", type=click.Path(), shell_complete=complete_note)
def allow(path: str) -> int:
    """Approve what waits in your set-up, or commit secret-like text.

    An approval is for exactly what `memsync review` shows now, on this device. A folder covers all that is in it.

    \b
    Examples:
      memsync allow ~/.claude/skills/deploy
      memsync allow ~/.claude/settings.json#hooks
      memsync allow ~/.memsync/store/projects/code+app/fixtures.md
    """
    report = memsync.allow(machine_for(path), path)
    if report.complete and not any(notice.kind == "approved" for notice in report.notices):
        say(f"Nothing of {path} is held now. The next sync sends it.")
    return finish(report, remind=True)


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def forget(yes: bool) -> int:
    """Erase all history, on every device. It deletes no note.

    The notes stay as they are now, and every earlier version goes. It is for text that should never have been
    sent, so take that out of the note first. It cannot be undone, and the remote must allow a forced push.

    To drop a note, delete its file. To remove one project, see `memsync purge`.

    \b
    Example:
      memsync forget
    """
    machine = this_machine()
    if not yes and not machine.interactive:
        say("memsync: forget cannot be undone, and there is no terminal to ask on. Pass --yes.", "bad", error=True)
        return FAILED
    which = f" in the {machine.store or DEFAULT} store" * bool(machine.store or has_a_choice(machine))
    if not yes and not click.confirm(f"Erase every earlier version of every note{which}, on all devices?"):
        return FAILED
    return show_round(memsync.forget(machine))
