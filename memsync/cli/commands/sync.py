"""`sync`, `pull` and `push`."""

from functools import partial

import click

import memsync
from memsync.cli.environment import this_machine
from memsync.cli.output import show_each, show_round

_show = partial(show_round, remind=True)


@click.command()
@click.option("--dry-run", is_flag=True, help="Show what would be sent and received, and write nothing.")
@click.option("--allow-deletes", is_flag=True, help="Commit the deletions that are held.")
def sync(dry_run: bool, allow_deletes: bool) -> int:
    """Commit, merge what other devices sent, and push.

    \b
    Example:
      memsync sync --dry-run
    """
    return show_each(memsync.sync_all(this_machine(), dry_run=dry_run, allow_deletes=allow_deletes), _show)


@click.command()
def pull() -> int:
    """Sync, but send nothing.

    \b
    Example:
      memsync pull
    """
    return show_each(memsync.pull_all(this_machine()), _show)


@click.command()
def push() -> int:
    """The same as sync, since a push must merge first.

    \b
    Example:
      memsync push
    """
    return show_each(memsync.sync_all(this_machine()), _show)
