"""`link`, `unlink`, `ignore`, `unignore` and `purge`."""

from collections.abc import Callable, Mapping

import click

import memsync
from memsync.cli.asking import answer, can_ask, is_yes
from memsync.cli.environment import machine_for, this_machine, use_store
from memsync.cli.output import DONE, FAILED, finish, say, show_each, show_projects, show_round
from memsync.cli.parameters import complete_key
from memsync.device.names import DEFAULT
from memsync.wording import plural

DIRECTORY = click.Path(file_okay=False)


@click.command()
@click.argument("directory", metavar="DIR", type=DIRECTORY)
@click.argument("key", shell_complete=complete_key)
def link(directory: str, key: str) -> int:
    """Join a directory to the project KEY, uniting their notes.

    \b
    Example:
      memsync link ~/src/store '~/work/shop'
    """
    return show_round(memsync.link(machine_for(directory), directory, key))


@click.command()
@click.argument("directory", metavar="DIR", type=DIRECTORY)
def unlink(directory: str) -> int:
    """Give a directory a project of its own again.

    Both projects keep a copy of all the notes.

    \b
    Example:
      memsync unlink ~/src/store
    """
    return show_round(memsync.unlink(machine_for(directory), directory))


def _rule_options(command: Callable[..., int]) -> Callable[..., int]:
    command = click.option("--here", is_flag=True, help="For this machine alone, in its config.toml.")(command)
    origin = click.option("--origin", metavar="HOST/PATH", help="The repositories at or below this, wherever they lie.")
    return click.argument("directory", metavar="[DIR]", type=DIRECTORY, required=False)(origin(command))


def _change_rule(
    change: Callable[..., Mapping[str, memsync.SyncReport]], directory: str | None, origin: str | None, here: bool
) -> int:
    if (directory is None) == (origin is None):
        raise click.UsageError("Name either a directory or --origin HOST/PATH.")

    def show(report: memsync.SyncReport) -> int:
        show_projects(report.projects)
        return finish(report)

    return show_each(change(this_machine(), directory, origin=origin, here=here), show)


@click.command()
@_rule_options
def ignore(directory: str | None, origin: str | None, here: bool) -> int:
    """Keep the projects in DIR, or of an origin, off the remote.

    The rule reaches every device, without the name, and covers other clones of the repositories in DIR.
    It works before migrate too.

    \b
    Examples:
      memsync ignore ~/clients
      memsync ignore --origin github.com/acme
      memsync ignore --here ~/hobby
    """
    return _change_rule(memsync.ignore_all, directory, origin, here)


@click.command()
@_rule_options
def unignore(directory: str | None, origin: str | None, here: bool) -> int:
    """Let the projects in DIR, or of an origin, sync again.

    \b
    Example:
      memsync unignore ~/clients
    """
    return _change_rule(memsync.unignore_all, directory, origin, here)


@click.command()
@click.argument("key", shell_complete=complete_key)
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Show what would be removed, and write nothing.")
def purge(key: str, yes: bool, dry_run: bool) -> int:
    """Remove one project from every device's store, and from history.

    It is ignored from then on. A device that has its checkout keeps the notes in Claude Code's own folder.
    Other projects keep their history. This cannot be undone, and the remote must allow a forced push.

    \b
    Example:
      memsync purge ~/clients/acme --dry-run
    """
    machine = memsync.store_to_purge(this_machine(), key)
    store = machine.store or (DEFAULT if len(memsync.stores(machine)) > 1 else None)
    use_store(machine)
    plan, asks = memsync.purge(machine, key, dry_run=True), not (yes or dry_run) and can_ask(machine)
    _show_purge(plan, store, error=asks)
    if dry_run:
        say("Dry run: nothing was written.")
        return DONE
    if plan.keys and not (yes or asks):
        say("memsync: purge cannot be undone, and there is no terminal to ask on. Pass --yes.", "bad", error=True)
        return FAILED
    if plan.keys and asks and not is_yes(answer("Remove it for good? [y/N]")):
        say("Nothing was changed.", error=True)
        return FAILED
    report = memsync.purge(machine, key)
    if report.purged and report.keys:
        say(f"Purged {', '.join(report.keys)}.", "good")
    return finish(report)


def _show_purge(plan: "memsync.PurgeReport", store: str | None, *, error: bool) -> None:
    where = f"the {store} store" if store else "the store"
    if not plan.keys:
        say(f"It has been purged from {where} already.")
        return
    lines = [
        f"To remove from {where} on every device{f', and from {plan.remote}' if plan.remote else ''}:",
        f"  {', '.join(plan.keys)}: {plural(plan.notes, 'note')}, and all history",
        *(f"  its origin, {origin}" for origin in plan.origins),
        *(f"{directory} keeps its notes on this machine." for directory in plan.kept_in),
    ]
    if not plan.kept_in:
        lines.append("It has no checkout on this machine, so only a device that has one keeps the notes.")
    for line in lines:
        say(line, error=error)
