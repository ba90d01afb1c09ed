"""`search`."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace

import click

import memsync
from memsync.cli.environment import machine_for, this_machine
from memsync.cli.output import DONE, PARTIAL, clean, finish, say, say_json
from memsync.device.permissions import CLAUDES_SEARCH
from memsync.layout import Layout
from memsync.wording import plural

_SHOWN_HITS, _SHOWN_NEAR = 50, 5
_CLAUDES_BYTES = 3600  # All that Claude is shown stays in its context for the rest of the conversation.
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
    return _show(report, words, _CLAUDES_BYTES if os.environ.get("CLAUDECODE") else math.inf)


class _WordsOnly(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, ["--", *args])


@click.command(CLAUDES_SEARCH, cls=_WordsOnly, hidden=True)
@click.argument("words", nargs=-1, required=True)
def claude_search(words: tuple[str, ...]) -> int:
    """The search that Claude may run unasked. Every argument is a word, so none can lead to another store.

    \b
    Example:
      memsync claude-search postgres port
    """
    return _show(memsync.search(this_machine(), words, limit=_SHOWN_HITS), words, _CLAUDES_BYTES)


def _show(report: "memsync.SearchReport", words: Sequence[str], room: float) -> int:
    """Print the best notes that fit in about `room` bytes."""
    if room < math.inf:
        report = replace(report, problems=report.problems[:1])
    shown, room = _show_hits(report.hits, room)
    if more := report.more + len(report.hits) - shown:
        say(f"And {plural(more, 'more note')}. Add a word to find fewer.")
    if not report.hits:
        asked = "all of these words" if " ".join(words).split()[1:] else "that word"
        say(f"No note holds {asked}.{' The nearest:' if report.near else ''}")
    if not more and (not report.hits or len(" ".join(words).split()) >= _QUESTION_WORDS):
        if report.hits and report.near:
            say("\nThe nearest of the others:")
        _show_hits(report.near[:_SHOWN_NEAR], room)
    return finish(report)


def _show_hits(hits: "Sequence[memsync.Hit]", room: float) -> tuple[int, float]:
    """Returns how many there was room for, and the room that is left."""
    layout = Layout(this_machine())
    for number, hit in enumerate(hits):
        place = f"{layout.shorten(hit.file).replace('/', os.sep)}:{hit.line}  ({hit.project or 'global'})"
        room -= len(clean(f"{place}\n  {hit.text}\n").encode(errors="replace"))
        if room < 0:
            return number, 0
        say(place, "bold")
        say(f"  {hit.text}")
    return len(hits), room
