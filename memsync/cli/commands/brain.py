"""`brain`, `name` and `promote`."""

import click

import memsync
from memsync.cli.environment import machine_for, this_machine
from memsync.cli.output import finish, say
from memsync.cli.parameters import complete_key, complete_note
from memsync.layout import Layout


@click.command()
@click.argument("directory", metavar="[DIR]", type=click.Path(), required=False)
@click.option("--take-over", is_flag=True, help="Write a Brain that another device has been writing.")
@click.option("--two-way/--one-way", default=None, help="Whether edits in projects/ sync back, from now on.")
@click.option("--off", is_flag=True, help="Stop writing the Brain. Its folder stays.")
def brain(directory: str | None, take_over: bool, two_way: bool | None, off: bool) -> int:
    """Set or refresh the Brain: all memory, to read in Obsidian.

    Once it is set, every sync refreshes it. Its global/ folder syncs both ways and, with --two-way, so does
    projects/: edits, new notes, renames and deletions.

    \b
    Examples:
      memsync brain ~/Vault/Brain --two-way
      memsync brain                   check every file now
    """
    report = memsync.refresh_brain(this_machine(), directory, take_over=take_over, two_way=two_way, off=off)
    folder = Layout(this_machine()).shorten(report.brain or "")
    if off:
        say(f"The Brain is off. {folder} stays as it is." if report.brain else "No Brain is kept here.")
    elif not any(problem.stops == "brain" for problem in report.problems):
        say(f"The Brain is in {folder}, and every sync refreshes it. Start at BRAIN.md.")
        say(f"Edits in global/{' and projects/' if report.two_way else ''} sync back.")
    return finish(report)


@click.command()
@click.argument("key", shell_complete=complete_key)
@click.argument("name")
def name(key: str, name: str) -> int:
    """Name a project in the Brain, on every device.

    \b
    Example:
      memsync name ~/work/api "Billing API"
    """
    report = memsync.name_project(machine_for(key), key, name)
    say(f"Its folder in the Brain is projects/{name.strip()}.")
    return finish(report)


@click.command()
@click.argument("path", type=click.Path(readable=False), shell_complete=complete_note)
def promote(path: str) -> int:
    """Copy a project's note into global/, for every project to know.

    \b
    Example:
      memsync promote ~/.memsync/store/projects/code+app/use-pnpm.md
    """
    report = memsync.promote(machine_for(path), path)
    say(f"Copied to {report.path}. The project keeps its own note.")
    return finish(report)
