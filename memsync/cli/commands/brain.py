"""`brain`, `name`, `promote` and `search`."""

import os

import click

import memsync
from memsync.cli.environment import this_machine
from memsync.cli.output import DONE, PARTIAL, finish, say, say_json
from memsync.cli.stores import search_stores
from memsync.config import Layout
from memsync.wording import plural

_SHOWN_HITS = 50


@click.command()
@click.argument("directory", metavar="[DIR]", type=click.Path(), required=False)
@click.option("--take-over", is_flag=True, help="Write a Brain that another device has been writing.")
def brain(directory: str | None, take_over: bool) -> int:
    """Set or refresh the Brain: all memory, to read in Obsidian.

    Once it is set, every sync refreshes it. Its global/ folder syncs both ways.

    \b
    Examples:
      memsync brain ~/Vault/Brain
      memsync brain                   check every file now
    """
    report = memsync.refresh_brain(this_machine(), directory, take_over=take_over)
    if not any(problem.stops == "brain" for problem in report.problems):
        say(f"The Brain is in {report.brain}, and every sync refreshes it. Start at BRAIN.md.")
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
@click.option("--json", "as_json", is_flag=True, help="Print every hit, as JSON.")
@click.option("--all", "everywhere", is_flag=True, help="Search every named store too, not only this directory's.")
def search(words: tuple[str, ...], as_json: bool, everywhere: bool) -> int:
    """Find the notes that hold all the words.

    It looks in every project and global/. Case and accents do not matter. The best come first.

    \b
    Examples:
      memsync search postgres port
      memsync search --json -- --force-with-lease
    """
    machine = this_machine()
    report = search_stores(lambda store: memsync.search(store, words), everywhere=everywhere)
    if as_json:
        # Not left to `asdict`, which is slow for thousands of hits.
        say_json({**vars(report), "hits": [vars(hit) for hit in report.hits]})
        return DONE if report.complete else PARTIAL
    layout = Layout(machine)
    for hit in report.hits[:_SHOWN_HITS]:
        say(f"{layout.shorten(hit.file).replace('/', os.sep)}:{hit.line}  ({hit.project or 'global'})", "bold")
        say(f"  {hit.text}")
    if more := len(report.hits[_SHOWN_HITS:]):
        say(f"And {plural(more, 'more note')}. Add a word, or use --json for all of them.")
    if not report.hits:
        say("No note holds all of these words.")
    return finish(report)


COMMANDS = [brain, name, promote, search]
