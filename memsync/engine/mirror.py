"""The Brain's `projects/` and front page: a one-way mirror of what is committed."""

import marshal
import os
import re
import zlib
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from memsync.disk import atomic, state
from memsync.engine.brain_folder import LEDGER_PREFIX, OneWayFolder, ledger_name
from memsync.engine.brain_place import Brain
from memsync.engine.messages import open_overlaps
from memsync.engine.session import Session
from memsync.notes.blob import Blob
from memsync.reports import Problem
from memsync.store.lineage import replaced_commits
from memsync.store.trees import GLOBAL, META, PROJECTS, ROOT, Snapshot, join, split

if TYPE_CHECKING:
    from memsync.brain.front import Attention
    from memsync.brain.pages import Page

# Looking at every file of a large Brain would double a round's cost, so projects take turns.
CHECKED_PER_ROUND = 500
_FRONT_PAGE, _LAST_BACKUP = _TOP_FILES = ("BRAIN.md", "last-backup.txt")
_SHELVES = 64
_ADAPTATION = 1  # Raise it when notes are adapted differently, so that nothing cached is used.


def names_in(session: Session, snapshot: Snapshot) -> dict[str, str]:
    """The name of each project that has files, by its folder in the store."""
    folders = sorted(folder for folder in snapshot.folders if folder not in (GLOBAL, META))

    def compute() -> dict[str, str]:
        from memsync.brain.names import project_names

        _, last = session.cache.get("brain", "names") or (None, {})
        for gone in last.keys() - folders:  # Its descriptions must not outlive a `forget`.
            session.cache.put(_shelf(gone), gone, None)
        return project_names(session.store.meta(snapshot), folders)

    return session.cache.memo("brain", "names", (snapshot.folders.get(META), folders), compute)


def look_at_everything(session: Session) -> None:
    """Make the next refresh check every project."""
    session.cache.put("brain", "projects", None)


class Mirror:
    """One refresh. For each name, the cache has the tree shown, the folder's stamp and a summary."""

    def __init__(self, brain: Brain) -> None:
        self._brain, self._session = brain, brain.session
        self._names = names_in(self._session, self._session.snapshot)
        self._version = (_ADAPTATION, brain.state.get("claim"))
        cached = self._session.cache.get("brain", "projects")
        self._shown: dict[str, Any] = dict(cached[1]) if cached and cached[0] == self._version else {}
        self._problems: list[Problem] = []

    def refresh(self) -> None:
        """Write what changed, and nothing else."""
        session = self._session
        self._remove_old_folders()
        present = set(atomic.names_in(self._brain.locate(PROJECTS)))
        self._shown = {name: self._shown[name] for name in self._names.values() if name in self._shown}
        checked, unchanged = 0, {}
        for folder, name in self._names.items():
            if name in present and name in self._shown and self._shown[name][0] == session.snapshot.folders[folder]:
                unchanged[name] = folder
            else:
                checked += self._project(folder, name)
        self._check_in_turn(unchanged, CHECKED_PER_ROUND - checked)
        session.cache.put("brain", "projects", (self._version, self._shown))
        session.findings.problems_of("brain projects", self._problems)
        self._front()

    @cached_property
    def _history_lost(self) -> bool:
        """Whether the mirror shows a commit that the store has lost, so that it may be the only copy of some notes."""
        session, commit = self._session, _backed_up_commit(self._brain)
        if commit is None or session.head is None or session.store.objects.find(commit):
            return False
        return commit not in replaced_commits(session.store.commits.walk(session.head))

    def _remove_old_folders(self) -> None:
        """First, since a project's new name may be its old one in another case."""
        wanted = {ledger_name(ROOT), *(ledger_name(join(PROJECTS, name)) for name in self._names.values())}
        for file in sorted(set(atomic.names_in(self._brain.records)) - wanted):
            ledger = state.load(os.path.join(self._brain.records, file)) if file.startswith(LEDGER_PREFIX) else {}
            if "folder" in ledger:
                folder = OneWayFolder(self._brain, ledger["folder"])
                self._problems += folder.write({}, folder.scan(), last_copy=self._history_lost)

    def _check_in_turn(self, folders: dict[str, str], files: int) -> None:
        """Look at about this many files, for those that were edited, deleted or evicted. `folders` is by name."""
        cache = self._session.cache
        last = cache.get("brain-turn", "last") or ""
        for name in sorted(folders, key=lambda name: (name <= last, name)):
            if files <= 0:
                break
            files -= self._project(folders[name], name)
            last = name
        cache.put("brain-turn", "last", last)

    def _project(self, folder: str, name: str) -> int:
        """Bring one project's mirror into step. Returns how many files that looked at."""
        tree, place = self._session.snapshot.folders[folder], OneWayFolder(self._brain, join(PROJECTS, name))
        scan, shown = place.scan(), self._shown.get(name)
        if not (shown and scan.stamp and shown[:2] == (tree, scan.stamp)):
            from memsync.brain.front import summarise

            pages, files = _pages(self._session, self._session.snapshot, folder)
            problems = place.write(files, scan, last_copy=self._history_lost)
            self._problems += problems
            self._shown[name] = (None if problems else tree, scan.stamp, tuple(summarise(pages)))
        return len(scan.paths)

    def _front(self) -> None:
        session, place = self._session, OneWayFolder(self._brain, ROOT)
        overlaps = open_overlaps(session)
        problems = [(p.subject, f"{p.cause}. {p.remedy}") for p in session.findings.problems]
        there = [Blob.of(atomic.read(self._brain.locate(name)) or b"") for name in _TOP_FILES]
        version = (self._version, session.head, problems, overlaps)
        if session.cache.get("brain", "front") == (version, [blob.id for blob in there]):
            return
        from memsync.brain import front

        def summarise_global() -> tuple[Any, ...]:
            return tuple(front.summarise(_pages(session, session.snapshot, GLOBAL)[0], is_global=True))

        tree = session.snapshot.folders.get(GLOBAL)
        shared = front.Summary(*session.cache.memo("brain", "global", tree, summarise_global))
        projects = {name: front.Summary(*shown[2]) for name, shown in self._shown.items()}
        keys = {name: session.meta.key_of(folder) or "" for folder, name in self._names.items()}
        page = front.front_page(projects, keys, shared, self._attention(problems, overlaps))
        backup = front.last_backup(session.now(), session.machine.name, session.head or "", projects, shared)
        is_current = front.without_time(there[1].data) == front.without_time(backup)
        files = {_FRONT_PAGE: Blob.of(page), _LAST_BACKUP: there[1] if is_current else Blob.of(backup)}
        left = place.write(files, place.scan())
        session.findings.problems_of("brain front", left)
        session.cache.put("brain", "front", None if left else (version, [files[name].id for name in _TOP_FILES]))

    def _attention(self, problems: list[tuple[str, str]], overlaps: list[str]) -> "list[Attention]":
        from memsync.brain.front import Attention

        items = []
        if problems:
            from memsync.notes.secrets import blank_secrets

            items = [Attention(blank_secrets(subject), blank_secrets(text)) for subject, text in problems]
        for overlap in overlaps:
            folder, path = split(overlap)
            shown = join(GLOBAL if folder == GLOBAL else join(PROJECTS, self._names[folder]), path)
            text = f"both sides rewrote the same text, and both versions were kept. Edit {self._session.shown(overlap)}"
            items.append(Attention(shown.removeprefix(f"{PROJECTS}/"), f"{text} to settle it.", shown))
        return items


def _shelf(folder: str) -> str:
    """The cache's section for a folder's pages. There are many, so that a round loads few pages."""
    return f"brain-{_ADAPTATION}-{zlib.crc32(folder.encode()) % _SHELVES}"


def _pages(session: Session, snapshot: Snapshot, folder: str) -> "tuple[dict[str, Page], dict[str, Blob]]":
    """A folder's pages and adapted files."""
    from memsync.brain.pages import Page, plan_pages

    def age(path: str) -> float:
        with suppress(OSError):
            return os.stat(session.layout.in_store(join(folder, path))).st_mtime
        return session.now()

    packed = session.cache.get(shelf := _shelf(folder), folder)
    known = {path: Page._make(page) for path, page in marshal.loads(packed).items()} if packed else {}
    pages, files = plan_pages(session.store.trees.files(snapshot, folder), known, age)
    if pages != known:
        session.cache.put(shelf, folder, marshal.dumps({path: tuple(page) for path, page in pages.items()}))
    return pages, files


def _backed_up_commit(brain: Brain) -> str | None:
    """The commit that `last-backup.txt` names, if memsync wrote it."""
    text = atomic.read(brain.locate(_LAST_BACKUP)) or b""
    found = re.search(rb"(?m)^Written by memsync on: .*\nCommit: ([0-9a-f]{40})\r?$", text)
    return found[1].decode() if found else None


def inherit(brain: Brain, *, was_brain: bool) -> None:
    """Work out which files are memsync's in a Brain that this device has no record of.

    The mirror is a function of the commit that `last-backup.txt` names. Where that commit is not to be had, the
    present one says which paths are memsync's: such a file is saved before it is replaced, and no other is touched.
    """
    from memsync.brain.front import is_generated

    session, top, commit = brain.session, OneWayFolder(brain, ROOT), _backed_up_commit(brain)
    if not (commit or was_brain):
        return
    exact = commit and session.head and session.store.objects.find(commit)
    snapshot = session.store.commits.snapshot(commit if exact else session.head)
    for folder, name in names_in(session, snapshot).items():
        files = _pages(session, snapshot, folder)[1]
        OneWayFolder(brain, join(PROJECTS, name)).record({path: [blob.id] for path, blob in files.items()})
    found = {name: blob for name, blob in top.scan().files.items() if name in _TOP_FILES}
    ours = [name for name in _TOP_FILES if name not in found or is_generated(found[name].data)]
    # There is no telling whether these were edited.
    session.back_up("brain", {name: found[name] for name in ours if name in found})
    top.record({name: [found[name].id] if name in found else [] for name in ours})
    if exact:
        there = session.scan(brain.locate(GLOBAL)).files
        shared = session.store.trees.files(snapshot, GLOBAL)
        brain.base.save({path: blob for path, blob in shared.items() if there.get(path) == blob})
