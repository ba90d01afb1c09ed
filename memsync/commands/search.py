"""`search`: it reads the store's folders as they are now, takes no lock and writes nothing."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from memsync.brain.search import Match, Query
from memsync.config import Machine
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.disk import atomic
from memsync.disk.names import is_accepted
from memsync.errors import MemsyncError, describe
from memsync.notes.blob import INDEX_FILES, is_note
from memsync.reports import Problem, Report
from memsync.store.trees import GLOBAL, PROJECTS, join

MAX_WORDS = 32


@dataclass(frozen=True)
class Hit:
    """A note that holds all the words, and its best line. `project` is a key, or None for a global note."""

    path: str  # Relative to the store.
    file: str
    project: str | None
    line: int
    text: str


@dataclass(frozen=True, kw_only=True)
class SearchReport(Report):
    """The hits, best first. A file that could not be read is a problem."""

    hits: tuple[Hit, ...]


def search(machine: Machine, words: str | Iterable[str]) -> SearchReport:
    """Find the notes that hold all the words, in every project and `global/`, whatever their case and accents."""
    query = Query([words] if isinstance(words, str) else words)
    if not 0 < len(query.words) <= MAX_WORDS:
        raise MemsyncError("usage", "search", f"it takes 1 to {MAX_WORDS} words", "Run `memsync search WORDS...`.")
    with opened(machine, dry_run=True) as (device, store):
        listed = filter(is_accepted, atomic.names_in(device.layout.in_store(PROJECTS)))
        names = (name for name in listed if not os.path.isfile(device.layout.in_store(join(PROJECTS, name))))
        folders = {GLOBAL, *(join(PROJECTS, name) for name in names)} - store.meta.vacated().keys()
        ranked = []
        for folder in sorted(folders):
            key = None if folder == GLOBAL else store.meta.key_of(folder) or folder
            for path, (file, match) in _search_folder(device, folder, query).items():
                ranked.append((match.score, Hit(join(folder, path), file, key, match.line, match.text)))
        ranked.sort(key=lambda item: (-item[0], item[1].path))
        return SearchReport(problems=device.findings.problems, hits=tuple(hit for _, hit in ranked))


def _search_folder(device: Device, folder: str, query: Query) -> dict[str, tuple[str, Match]]:
    scan = device.scan(folder)
    unread = {path: reason for path, reason in scan.unread.items() if reason.startswith("cannot be read")}
    unread |= {path: reason for path, reason in scan.unread.items() if is_note(path)}
    found: dict[str, tuple[str, Match]] = {}
    paths = scan.paths
    for path in [*filter(is_note, paths), *(index for index in INDEX_FILES if index in paths)]:
        try:
            with open(file := scan.locate(path), "rb", buffering=0) as opened:
                data = opened.read()
        except FileNotFoundError:
            continue
        except OSError as error:
            unread[path] = f"cannot be read ({describe(error)})"
            continue
        if match := query.match_index(data, found) if path in INDEX_FILES else query.match_note(path, data):
            found[path] = (file, match)
    for path, reason in unread.items():
        remedy = "Put that right, then search again."
        problem = Problem("unreadable", device.shown(join(folder, path)), f"not searched: {reason}", remedy)
        device.findings.problem(problem)
    return found
