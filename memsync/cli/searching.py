"""`search`, apart from its options: Claude runs it often, and importing every command would double its time."""

import os
from collections.abc import Iterable, Sequence
from functools import partial

import memsync
from memsync.cli.output import DONE, PARTIAL, finish, say, say_json
from memsync.config import Machine
from memsync.device.names import has_a_choice
from memsync.layout import Layout
from memsync.wording import plural

_SHOWN_HITS, _SHOWN_NEAR = 50, 5
_QUESTION_WORDS = 4  # So many words are seldom all in the note that is meant.


def run_search(
    machine: Machine,
    words: Sequence[str],
    *,
    project: str | None = None,
    everywhere: bool = False,
    as_json: bool = False,
) -> int:
    """Search, print what was found, and give the exit code."""
    search = partial(memsync.search, words=words, project=project, limit=None if as_json else _SHOWN_HITS)
    if has_a_choice(machine):
        from memsync.cli.stores import search_stores

        report = search_stores(search, project, everywhere=everywhere)
    else:
        report = search(machine)
    if as_json:
        # Not left to `asdict`, which is slow for thousands of hits.
        say_json({**vars(report), "hits": [vars(hit) for hit in report.hits]})
        return DONE if report.complete else PARTIAL
    _show_hits(Layout(machine), report.hits)
    if report.more:
        say(f"And {plural(report.more, 'more note')}. Add a word, or use --json for all of them.")
    if not report.hits:
        say(f"No note holds all of these words.{' The nearest:' if report.near else ''}")
    if not report.hits or len(" ".join(words).split()) >= _QUESTION_WORDS:
        if report.hits and report.near:
            say("\nThe nearest of the others:")
        _show_hits(Layout(machine), report.near[:_SHOWN_NEAR])
    return finish(report)


def _show_hits(layout: Layout, hits: "Iterable[memsync.Hit]") -> None:
    for hit in hits:
        say(f"{layout.shorten(hit.file).replace('/', os.sep)}:{hit.line}  ({hit.project or 'global'})", "bold")
        say(f"  {hit.text}")
