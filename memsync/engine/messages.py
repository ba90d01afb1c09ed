"""Commit messages: which device changed which project, and the overlaps."""

from collections.abc import Iterable

from memsync.engine.session import Session
from memsync.store.commits import Commit
from memsync.store.trees import Snapshot, holds_notes, split

OVERLAP = "Overlap"
_NAMED = 3


def message(
    session: Session, verb: str, snapshot: Snapshot, overlaps: Iterable[str] = (), more: Iterable[str] = ()
) -> str:
    """The message of a commit that takes `HEAD` to a snapshot. `more` are further trailers."""
    meta, trees = session.store.meta(snapshot), session.store.trees
    folders = filter(holds_notes, session.snapshot.changed_folders(snapshot))
    names = [meta.key_of(folder) or session.meta.key_of(folder) or folder for folder in folders]
    summary = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if names[_NAMED:] else "")
    device = " ".join(session.machine.name.split())
    parts = [f"{device}: {verb} {summary}" if names else f"{device}: {verb}"]
    if names[_NAMED:]:
        parts.append("\n".join(names))
    trailers = []
    for path in sorted(overlaps):
        folder, name = split(path)
        if blob := trees.files(snapshot, folder).get(name):
            trailers.append(f"{OVERLAP}: {blob.id} {path}")
    return "\n\n".join([*parts, "\n".join([*trailers, *more])])


def named_overlaps(commits: Iterable[Commit]) -> list[str]:
    """The overlaps that some commits name, each as a blob id and a path."""
    return [line for commit in commits for line in commit.trailers(OVERLAP)]


def still_open(session: Session, overlaps: Iterable[str]) -> list[str]:
    """Those of the named overlaps whose note has not changed since."""
    open_ones = []
    for line in sorted(set(overlaps)):
        id, _, path = line.partition(" ")
        folder, name = split(path)
        if (blob := session.files(folder).get(name)) and blob.id == id:
            open_ones.append(line)
    return open_ones


def open_overlaps(session: Session) -> list[str]:
    """The paths in the store of the notes that still hold an overlap."""
    if session.head is None:
        return []
    commits = session.store.commits
    last, known = session.cache.get("overlaps", "open") or (None, [])
    if last != session.head:
        if last and not (session.store.objects.find(last) and commits.contains(session.head, last)):
            last, known = None, []
        known = still_open(session, known + named_overlaps(commits.since(session.head, [last])))
        session.cache.put("overlaps", "open", (session.head, known))
    return sorted({line.partition(" ")[2] for line in known})
