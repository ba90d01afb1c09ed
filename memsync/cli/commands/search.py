"""`search`."""

import os
from collections.abc import Iterable

import click

import memsync
from memsync.cli.environment import machine_for, this_machine
from memsync.cli.output import DONE, PARTIAL, finish, say, say_json
from memsync.layout import Layout
from memsync.wording import plural

_SHOWN_HITS, _SHOWN_NEAR = 50, 5
_QUESTION_WORDS = 4  # So many words are seldom all in the note that is meant.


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
    limit = None if as_json else _SHOWN_HITS
    if project:
        machine = machine_for(None if project.rstrip("/") == "global" else project)
        report = memsync.search(machine, words, project=project, limit=limit)
    else:
        report = memsync.search_all(this_machine(), words, directory=None if everywhere else os.curdir, limit=limit)
    if as_json:
        # Not left to `asdict`, which is slow for thousands of hits.
        say_json({**vars(report), "hits": [vars(hit) for hit in report.hits]})
        return DONE if report.complete else PARTIAL
    _show_hits(report.hits)
    if report.more:
        say(f"And {plural(report.more, 'more note')}. Add a word, or use --json for all of them.")
    if not report.hits:
        say(f"No note holds all of these words.{' The nearest:' if report.near else ''}")
    if not report.hits or len(" ".join(words).split()) >= _QUESTION_WORDS:
        if report.hits and report.near:
            say("\nThe nearest of the others:")
        _show_hits(report.near[:_SHOWN_NEAR])
    return finish(report)


def _show_hits(hits: "Iterable[memsync.Hit]") -> None:
    layout = Layout(this_machine())
    for hit in hits:
        say(f"{layout.shorten(hit.file).replace('/', os.sep)}:{hit.line}  ({hit.project or 'global'})", "bold")
        say(f"  {hit.text}")
