"""`brain`, `name`, `promote` and `search`."""

import click

import memsync
from memsync.cli.environment import this_machine
from memsync.cli.output import finish, say
from memsync.cli.searching import run_search


@click.command()
@click.argument("directory", metavar="[DIR]", type=click.Path(), required=False)
@click.option("--take-over", is_flag=True, help="Write a Brain that another device has been writing.")
@click.option("--two-way/--one-way", default=None, help="Whether edits in projects/ sync back, from now on.")
def brain(directory: str | None, take_over: bool, two_way: bool | None) -> int:
    """Set or refresh the Brain: all memory, to read in Obsidian.

    Once it is set, every sync refreshes it. Its global/ folder syncs both ways and, with --two-way, so does
    projects/: edits, new notes, renames and deletions.

    \b
    Examples:
      memsync brain ~/Vault/Brain --two-way
      memsync brain                   check every file now
    """
    report = memsync.refresh_brain(this_machine(), directory, take_over=take_over, two_way=two_way)
    if not any(problem.stops == "brain" for problem in report.problems):
        say(f"The Brain is in {report.brain}, and every sync refreshes it. Start at BRAIN.md.")
        say(f"Edits in global/{' and projects/' if report.two_way else ''} sync back.")
    return finish(report)


@click.command()
@click.argument("key")
@click.argument("name")
def name(key: str, name: str) -> int:
    """Name a project in the Brain, on every device.

    \b
    Example:
      memsync name ~/work/api "Billing API"
    """
    report = memsync.name_project(this_machine(), key, name)
    say(f"Its folder in the Brain is projects/{name.strip()}.")
    return finish(report)


@click.command()
@click.argument("path", type=click.Path(readable=False))
def promote(path: str) -> int:
    """Copy a project's note into global/, for every project to know.

    \b
    Example:
      memsync promote ~/.memsync/store/projects/code+app/use-pnpm.md
    """
    report = memsync.promote(this_machine(), path)
    say(f"Copied to {report.path}. The project keeps its own note.")
    return finish(report)


@click.command()
@click.argument("words", nargs=-1, required=True)
@click.option("--project", metavar="KEY", help="Look only in this project, given by key or by name, or in `global`.")
@click.option("--all", "everywhere", is_flag=True, help="Look in the other named stores too.")
@click.option("--json", "as_json", is_flag=True, help="Print every hit, as JSON.")
def search(words: tuple[str, ...], project: str | None, everywhere: bool, as_json: bool) -> int:
    """Find a note by some of its words, or by a question.

    It looks in every project and global/. Notes that hold all the words come first, and then the nearest
    others. Case and accents do not matter.

    \b
    Examples:
      memsync search postgres port
      memsync search how do we roll back a deploy --project app
      memsync search --json -- --force-with-lease
    """
    return run_search(this_machine(), words, project=project, everywhere=everywhere, as_json=as_json)


COMMANDS = [brain, name, promote, search]
