"""`log` and `diff`: reading history. Both are offline and read-only."""

import difflib
from collections.abc import Iterator
from itertools import islice

from memsync.config import Machine, StrPath
from memsync.engine.commit import store_folders
from memsync.engine.findings import change
from memsync.engine.paths import is_below, store_path
from memsync.engine.round import Options, Round
from memsync.engine.session import Session, open_session
from memsync.errors import MemsyncError
from memsync.notes.blob import Blob, differing
from memsync.notes.secrets import blank_secrets
from memsync.reports import FileDiff, LogEntry
from memsync.store.commits import Commit
from memsync.store.repository import BRANCH
from memsync.store.trees import join, split

FileChange = tuple[str, Blob | None, Blob | None]
_SHORTEST_ID = 4


def history(session: Session) -> Iterator[Commit]:
    """Every commit, newest first."""
    head = session.head or session.store.ref(BRANCH)
    return session.store.commits.walk(head) if head else iter(())


def find_commit(session: Session, name: str) -> Commit:
    """The commit whose id starts so. `HEAD`, `HEAD~2` and `abc123^` mean what they do in git."""
    stem = name.partition("~")[0].partition("^")[0]
    steps = name[len(stem) :]
    if stem == "HEAD":
        found = list(islice(history(session), 1))
    else:
        found = [c for c in history(session) if len(stem) >= _SHORTEST_ID and c.id.startswith(stem.lower())]
    if steps[1:].isdecimal() and steps[0] == "~":
        steps = "~" * min(int(steps[1:]), 100_000)
    for step in steps if len(found) == 1 else ():
        found = [session.store.commits[parent] for commit in found for parent in commit.parents[:1] if step in "~^"]
    if len(found) != 1:
        cause = "several commits start so" if found else "there is no such commit"
        raise MemsyncError("usage", name, cause, "`memsync log` lists the commits.")
    return found[0]


def changes_in(session: Session, commit: Commit, top: str = "", *, own: bool = True) -> list[FileChange]:
    """What a commit changed at or below a path. A merge's `own` changes are those that neither parent had."""
    commits, folder = session.store.commits, split(top)[0]
    after, parents = commits.snapshot(commit.id), [commits.snapshot(parent) for parent in commit.parents or [None]]
    if folder and any(parent.folders.get(folder) == after.folders.get(folder) for parent in parents[: 1 + own]):
        return []
    changes = [item for item in commits.trees.changes(parents[0], after) if is_below(item[0], top)]
    for parent in parents[1:] if own else ():
        differs = {path for path, _, _ in commits.trees.changes(parent, after)}
        changes = [item for item in changes if item[0] in differs]
    return changes


def log(machine: Machine, path: StrPath | None = None, *, limit: int | None = None) -> list[LogEntry]:
    """Which device changed what, newest first: in all memory, or at or below a path."""
    with open_session(machine, writable=False) as session:
        top = "" if path is None else store_path(session, path)
        found = ((commit, changes_in(session, commit, top)) for commit in history(session))
        # A merge that only put two sides together has nothing to tell.
        shown = ((c, changes) for c, changes in found if changes or not (top or c.parents[1:]))
        return [_entry(commit, changes) for commit, changes in islice(shown, limit)]


def _entry(commit: Commit, changes: list[FileChange]) -> LogEntry:
    summary = commit.message.partition("\n")[0].removeprefix(f"{commit.author}: ")
    return LogEntry(commit.id, commit.author, commit.time, summary, tuple(change(*item) for item in changes))


def diff(machine: Machine, commit: str | None = None) -> list[FileDiff]:
    """What a commit changed or, with none, what is not yet committed. Secret-like text is blanked."""
    with open_session(machine, writable=False) as session:
        found = None if commit is None else find_commit(session, commit)
        changes = changes_in(session, found, own=False) if found else _uncommitted(session)
        return [FileDiff(path, change(path, old, new).action, _patch(path, old, new)) for path, old, new in changes]


def _uncommitted(session: Session) -> Iterator[FileChange]:
    committed = session.store.commits.snapshot(session.store.ref(BRANCH))
    Round(session, Options(fetch=False)).run()  # So that what is still to be swept shows too.
    for folder in sorted({*store_folders(session), *session.snapshot.folders} - {"meta"}):
        old, scan = session.store.trees.files(committed, folder), session.scan(session.layout.in_store(folder))
        for path in differing(old, scan.files):
            if not scan.hidden(path):
                yield join(folder, path), old.get(path), scan.files.get(path)


def _patch(path: str, old: Blob | None, new: Blob | None) -> str:
    sides = [blob.data if blob else b"" for blob in (old, new)]
    names = [f"{mark}/{path}" if blob else "/dev/null" for mark, blob in (("a", old), ("b", new))]
    if any(b"\0" in side for side in sides):
        return f"Binary files {names[0]} and {names[1]} differ\n"
    before, after = ([line.decode(errors="replace") for line in side.splitlines()] for side in sides)
    lines = list(difflib.unified_diff(before, after, names[0], names[1], lineterm=""))
    return blank_secrets("\n".join(lines or [f"{path}: no line differs, only line ends or an empty file"])) + "\n"
