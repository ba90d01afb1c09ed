"""`cache/search-*.sqlite`: every note's text, and an FTS5 index of it. It may be lost or damaged at any time."""

import os
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from heapq import nlargest
from typing import NamedTuple, TypeVar

from memsync.disk.scan import Scan
from memsync.errors import describe
from memsync.fulltext.text import Query, best_line, entries_in, fold, index_document, note_document
from memsync.notes.blob import INDEX_FILES, Blob, is_note
from memsync.progress import Progress, counted, untold

T = TypeVar("T")
_STEM = "search-2-"  # Raise the 2 when notes are indexed differently.
FILE_NAME = f"{_STEM}{sqlite3.sqlite_version}.sqlite"
_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA temp_store = MEMORY;
CREATE TABLE IF NOT EXISTS folders (folder TEXT PRIMARY KEY, stamp BLOB);
CREATE TABLE IF NOT EXISTS notes (
    id INTEGER PRIMARY KEY, folder TEXT, path TEXT, version BLOB, body_line INTEGER, name BLOB, text BLOB
);
CREATE UNIQUE INDEX IF NOT EXISTS places ON notes (folder, path);
CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5(
    title, summary, body, tokenize = "porter unicode61 remove_diacritics 0 categories 'L* N* M*'"
);
"""
# A term counts for most in a note's name, then in its description. Two in a row add a little.
_SCORES = "SELECT rowid, -bm25(terms, 6, 4, 1) FROM terms WHERE terms MATCH ?"
_PAIR_WEIGHT = 0.2
_TIED = 5  # Times as many of the nearest are looked at, so that a tie is seldom cut.
_WAIT = 2.0  # Seconds, for another search that is writing.
_NOT_DAMAGE = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_READONLY", "SQLITE_FULL")


class Found(NamedTuple):
    """A file, and its best line, counted from 0."""

    folder: str
    path: str
    line: int


class Results(NamedTuple):
    """The best of the files that hold every word, how many more do, and the best of the rest."""

    hits: list[Found]
    more: int
    near: list[Found]


def with_index(cache: str, work: "Callable[[Index], T]") -> T:
    """Do some work on the index. A damaged one is made anew and, if none can be written, one in memory serves."""

    def attempt(path: str) -> T:
        with closing(sqlite3.connect(path, timeout=_WAIT, isolation_level=None)) as connection:
            return work(Index(connection))

    path = os.path.join(cache, FILE_NAME)
    for _ in range(2):
        try:
            os.makedirs(cache, exist_ok=True)
            for name in os.listdir(cache):
                if name.startswith("search-") and not name.startswith(_STEM):
                    with suppress(OSError):  # An index of another kind is as large as all memory.
                        os.unlink(os.path.join(cache, name))
            return attempt(path)
        except (sqlite3.Error, OSError, ValueError, TypeError) as error:  # A damaged row can hold anything.
            if getattr(error, "sqlite_errorname", "").startswith(_NOT_DAMAGE):
                break
            for name in (f"{path}-journal", path):
                with suppress(OSError):
                    os.unlink(name)
    return attempt(":memory:")


class Index:
    """One open index."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute
        connection.executescript(_SCHEMA)

    def update(self, scans: Mapping[str, Scan], progress: Progress = untold) -> dict[str, Mapping[str, str]]:
        """Bring it up to these folders, and drop all others. Returns, by folder, why each file could not be read."""
        stamps = dict(self._run("SELECT folder, stamp FROM folders"))
        stale = {folder: scan for folder, scan in scans.items() if stamps.get(folder) != (scan.stamp or b"")}
        unread: dict[str, Mapping[str, str]] = {}
        if not stale and stamps.keys() == scans.keys():
            return unread
        self._run("BEGIN IMMEDIATE")
        for folder in stamps.keys() - scans.keys():
            self._put(folder, {})
            self._run("DELETE FROM folders WHERE folder = ?", [folder])
        for folder, scan in counted(progress, "Indexing", stale.items()):
            files = {path: blob for path, blob in scan.files.items() if path in INDEX_FILES or is_note(path)}
            skipped = {path: why for path, why in scan.unread.items() if is_note(path) or why.startswith("cannot be")}
            unread[folder] = skipped | self._put(folder, files)
            self._run("REPLACE INTO folders VALUES (?, ?)", [folder, None if unread[folder] else scan.stamp])
        self._run("COMMIT")
        return unread

    def _put(self, folder: str, files: Mapping[str, Blob]) -> dict[str, str]:
        entries, unread = dict[bytes, bytes](), {}
        for path in files.keys() & INDEX_FILES:
            with suppress(OSError):  # It is reported below.
                entries |= entries_in(files[path].data)
        entry_of = {path: entries.get(fold(path.encode()), b"") for path in files}
        wanted = {path: blob.id.encode() + entry_of[path] for path, blob in files.items()}
        for id, path, version in self._run("SELECT id, path, version FROM notes WHERE folder = ?", [folder]).fetchall():
            if wanted.get(path) == version:
                del wanted[path]
            else:
                self._run("DELETE FROM notes WHERE id = ?", [id])
                self._run("DELETE FROM terms WHERE rowid = ?", [id])
        for path, version in wanted.items():
            try:
                data = files[path].data
            except OSError as error:
                unread[path] = f"cannot be read ({describe(error)})"
                continue
            note = index_document(data) if path in INDEX_FILES else note_document(path, data, entry_of[path])
            row = (folder, path, version, note.body_line, note.name, note.text)
            id = self._run("INSERT INTO notes VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
            columns = (id, note.title, note.summary, note.body)
            self._run("INSERT INTO terms (rowid, title, summary, body) VALUES (?, ?, ?, ?)", columns)
        return unread

    def find(self, query: Query, folder: str | None, limit: int | None, near: int) -> Results:
        """Search one folder, or all. A tie goes by path."""
        scores: dict[int, float] = dict(self._run(_SCORES, [query.any_term])) if query.any_term else {}
        for id, score in self._run(_SCORES, [query.any_pair]) if query.any_pair else ():
            scores[id] = scores.get(id, 0) + _PAIR_WEIGHT * score
        holding, narrowed = self._holding(query)
        if folder is not None:
            scores = {
                id: scores[id] for (id,) in self._run("SELECT id FROM notes WHERE folder = ?", [folder]) if id in scores
            }
        rest = nlargest(near * _TIED, scores.keys() - {id for id, _, _ in holding}, key=scores.__getitem__)
        nearest = [self._run("SELECT id, folder, path FROM notes WHERE id = ?", [id]).fetchone() for id in rest]
        hits = [row for row in holding if folder in (None, row[1])]
        for rows in (hits, nearest):
            rows.sort(key=lambda row: (-scores.get(row[0], 0), row[1:]))

        def found(id: int, folder: str, path: str, words: list[bytes]) -> Found:
            text, body_line = self._run("SELECT text, body_line FROM notes WHERE id = ?", [id]).fetchone()
            return Found(folder, path, best_line(narrowed.get(id, text), body_line, words))

        return Results(
            [found(id, folder, path, query.words) for id, folder, path in hits[:limit]],
            len(hits) - len(hits[:limit]),
            [found(id, folder, path, query.stems) for id, folder, path in nearest[:near]],
        )

    def _holding(self, query: Query) -> tuple[list[tuple[int, str, str]], dict[int, bytes]]:
        """The files that hold every word and, of the indexes among them, the lines that count.

        A word may be part of a term, so this reads all the text. An index of parts would save milliseconds, and
        make the first search three times as long.
        """
        words = sorted(query.words, key=len, reverse=True)  # The longest is likely to rule out most.
        test = " AND ".join(f"(instr(text, ?{n}) OR instr(name, ?{n}))" for n in range(1, len(words) + 1))
        rows = self._run(f"SELECT id, folder, path FROM notes WHERE {test}", words).fetchall()
        paths: dict[str, list[str]] = {}
        for _, folder, path in rows:
            paths.setdefault(folder, []).append(path)
        narrowed = {}
        for id, folder, _ in (row for row in rows if row[2] in INDEX_FILES):
            (text,) = self._run("SELECT text FROM notes WHERE id = ?", [id]).fetchone()
            if lines := query.in_index(text, {fold(path.encode()) for path in paths[folder]}):
                narrowed[id] = lines
        return [row for row in rows if row[2] not in INDEX_FILES or row[0] in narrowed], narrowed
