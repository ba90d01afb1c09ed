"""`search`: it reads the store's folders as they are now, takes no lock and writes only its cache."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest

from memsync.commands.stores import on_each
from memsync.config import Machine, StrPath
from memsync.device.device import Device
from memsync.device.names import DEFAULT, has_a_choice
from memsync.device.opening import opened
from memsync.device.stores import every_store
from memsync.disk import atomic
from memsync.disk.names import is_accepted
from memsync.errors import MemsyncError
from memsync.fulltext.index import Found, Index, Results, with_index
from memsync.fulltext.text import Query, excerpt
from memsync.reports import Problem, Report
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, PROJECTS, join

MAX_WORDS, NEAR = 32, 10


@dataclass(frozen=True)
class Hit:
    """A note that was found, and its best line. `project` is a key, or None for a global note."""

    path: str  # Relative to the store.
    file: str
    project: str | None
    line: int
    text: str


@dataclass(frozen=True, kw_only=True)
class SearchReport(Report):
    """The notes that hold every word, and the best of the rest, best first. An unreadable file is a problem."""

    hits: tuple[Hit, ...]
    near: tuple[Hit, ...] = ()
    # How many hits a `limit` left out.
    more: int = 0


def search(
    machine: Machine, words: str | Iterable[str], *, project: StrPath | None = None, limit: int | None = None
) -> SearchReport:
    """Find notes by some words, whatever their case and accents: in one project, or in all and `global/`."""
    query = Query([words] if isinstance(words, str) else words)
    if not 0 < len(query.words) <= MAX_WORDS:
        raise MemsyncError("usage", "search", f"it takes 1 to {MAX_WORDS} words", "Run `memsync search WORDS...`.")
    with opened(machine, dry_run=True) as (device, store):
        only = None
        if project is not None:
            from memsync.commands.notes import folder_of  # Claude waits, and to load this takes a third of a search.

            only = folder_of(device, store, project)
        scans = {folder: device.scan(folder) for folder in _folders(device, store)}

        def look(index: Index) -> tuple[Mapping[str, Mapping[str, str]], Results]:
            return index.update(scans, device.progress), index.find(query, only, limit, NEAR)

        def hit(found: Found, words: list[bytes]) -> Hit:
            folder, path, line = found
            file, text = device.layout.in_store(join(folder, path)), ""
            if not (path.isascii() and os.path.exists(file)):
                file = scans[folder].locate(path)
            with suppress(OSError):  # It has just gone.
                text = excerpt(atomic.read(file) or b"", line, words)
            return Hit(join(folder, path), file, store.key_of(folder), line + 1, text)

        unread, results = with_index(device.layout.cache, look)
        remedy, stems = "Put that right, then search again.", query.stems
        return SearchReport(
            problems=tuple(
                Problem("unreadable", device.shown(join(folder, path)), f"not searched: {reason}", remedy)
                for folder, reasons in unread.items()
                for path, reason in reasons.items()
                if only in (None, folder)
            ),
            hits=tuple(hit(found, query.words) for found in results.hits),
            near=tuple(hit(found, stems) for found in results.near),
            more=results.more,
        )


def _folders(device: Device, store: Store) -> list[str]:
    listed = filter(is_accepted, atomic.names_in(device.layout.in_store(PROJECTS)))
    names = (name for name in listed if not os.path.isfile(device.layout.in_store(join(PROJECTS, name))))
    return sorted({GLOBAL, *(join(PROJECTS, name) for name in names)} - store.meta.vacated().keys())


def search_all(
    machine: Machine, words: Sequence[str], *, directory: StrPath | None = None, limit: int | None = None
) -> SearchReport:
    """One report from a directory's store and the default one or, with no directory, from every store."""
    machines = every_store(machine)
    if directory is not None and has_a_choice(machine):
        from memsync.commands.projects.routing import store_at  # As slow to load as `folder_of`.

        here = store_at(machine, directory)
        machines = {name: machines[name] for name in (here and here.store, DEFAULT) if name and name in machines}
        if not machines:
            cause, remedy = "it belongs to no store, and there is no default one", "Add --all, or --store NAME."
            raise MemsyncError("usage", "this directory", cause, remedy)
    failed = SearchReport(hits=())
    reports = list(on_each(machines, lambda each: search(each, words, limit=limit), failed).values())
    return SearchReport(
        hits=tuple(hit for report in reports for hit in report.hits),
        # Scores of two indexes cannot be compared, so the stores take turns.
        near=tuple(hit for hits in zip_longest(*(report.near for report in reports)) for hit in hits if hit),
        more=sum(report.more for report in reports),
        problems=tuple(problem for report in reports for problem in report.problems),
        notices=tuple(notice for report in reports for notice in report.notices),
    )
