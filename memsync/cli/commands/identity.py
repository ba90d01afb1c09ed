"""`link`, `unlink`, `ignore` and `unignore`."""

import click

import memsync
from memsync.cli.environment import this_machine
from memsync.cli.output import finish, show_projects, show_round

DIRECTORY = click.Path(file_okay=False)


@click.command()
@click.argument("directory", metavar="DIR", type=DIRECTORY)
@click.argument("key")
def link(directory: str, key: str) -> int:
    """Join a directory to the project KEY, uniting their notes.

    \b
    Example:
      memsync link ~/src/store '~/work/shop'
    """
    return show_round(memsync.link(this_machine(), directory, key))


@click.command()
@click.argument("directory", metavar="DIR", type=DIRECTORY)
def unlink(directory: str) -> int:
    """Give a directory a project of its own again.

    Both projects keep a copy of all the notes.
    """
    return show_round(memsync.unlink(this_machine(), directory))


@click.command()
@click.argument("directory", metavar="DIR", type=DIRECTORY)
def ignore(directory: str) -> int:
    """Keep every project at or below DIR on this machine.

    It works before migrate too.

    \b
    Example:
      memsync ignore ~/clients
    """
    report = memsync.ignore(this_machine(), directory)
    show_projects(report.projects)
    return finish(report)


@click.command()
@click.argument("directory", metavar="DIR", type=DIRECTORY)
def unignore(directory: str) -> int:
    """Let the projects at or below DIR sync."""
    report = memsync.unignore(this_machine(), directory)
    show_projects(report.projects)
    return finish(report)


COMMANDS = [link, unlink, ignore, unignore]
