"""What two histories are to each other, given that `forget` or `purge` may have ended some of either.

A commit that replaces history names every commit that it replaces. Only those names decide what is dropped, never
the epoch's number, which two unrelated stores count separately.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from memsync.store.commits import Commit, Commits
from memsync.store.trees import EMPTY, Snapshot, holds_notes

REPLACES, WRITTEN, RESTARTS, REWRITES = "Replaces", "Written", "Restarts", "Rewrites"
_SHORT = 12


class Meeting(NamedTuple):
    """Two heads. A side is `ended` if it builds on a commit that the other has replaced."""

    ours_ended: bool
    theirs_ended: bool
    # The newest commits that both sides have, or once had.
    bases: list[str]
    # The newest commits of either side that nothing has ended.
    parents: list[str]
    # The ended commits that the history of `parents` does not name as replaced.
    unnamed: list[str]


def replaced_commits(history: Iterable[Commit]) -> set[str]:
    """The commits that a history stands in for."""
    return {id for commit in history for id in commit.trailers(REPLACES)}


def has_forgotten_since_parting(commits: Commits, ours: str, theirs: str) -> bool:
    """Whether either head has replaced history that the other does not know to be replaced."""
    return bool(replaced_commits([*commits.since(ours, [theirs]), *commits.since(theirs, [ours])]))


def meet(commits: Commits, ours: str, theirs: str, unwanted: Collection[str] = ()) -> Meeting:
    """Compare two whole histories. `unwanted` are commits to end although nothing names them."""
    histories = [commits.since(head, []) for head in (ours, theirs)]
    our_ids, their_ids = ({commit.id for commit in history} for history in histories)
    our_replaced, their_replaced = map(replaced_commits, histories)
    ended = our_replaced | their_replaced | set(unwanted)
    for own, other in (histories, histories[::-1]):
        ended |= _ended_roots(commits, own, other)
    for history in histories:
        for commit in history:
            if not ended.isdisjoint(commit.parents):
                ended.add(commit.id)
    present = our_ids | their_ids
    known_to_both = (our_ids | our_replaced) & (their_ids | their_replaced) & present
    return Meeting(
        ours_ended=ours in ended,
        theirs_ended=theirs in ended,
        bases=_newest(commits, known_to_both),
        parents=_newest(commits, present - ended),
        unnamed=sorted(ended - replaced_commits(commits[id] for id in present - ended)),
    )


def _ended_roots(commits: Commits, own: list[Commit], other: list[Commit]) -> set[str]:
    """The roots that hold text of a history which the other side has replaced, though it cannot name them."""
    replaced = replaced_commits(other)
    still_kept = {blob for commit in other for blob in _writers(commit)}
    was_replaced = any(commit.id in replaced for commit in own)
    # What a purge has copied of a history is as forgotten as that is.
    forgotten = replaced_commits(commit for commit in other if not (commit.parents or commit.trailers(REWRITES)))
    return {
        root.id
        for root in own
        if not root.parents and root not in other
        if (was_replaced and root.trailers(RESTARTS))
        or _written_by(root, replaced) - still_kept
        or not forgotten.isdisjoint(root.trailers(REWRITES))
    }


def _newest(commits: Commits, ids: Collection[str]) -> list[str]:
    """Of some commits that include their ancestors, those that are no other's parent."""
    return sorted(set(ids) - {parent for id in ids for parent in commits[id].parents})


def ending_trailers(commits: Commits, head: str, kept: Snapshot) -> list[str]:
    """What a root that replaces a history must record of it: its commits, and which of them wrote each kept file."""
    history = commits.since(head, [])
    writers: dict[str, str] = {}
    for commit in history:
        added = commits.trees.changed_files(commit.tree, [commits[parent].tree for parent in commit.parents])
        writers |= {id[:_SHORT]: commit.id[:_SHORT] for _, id in added} | _writers(commit)
    written: dict[str, set[str]] = {}
    for folder in filter(holds_notes, kept.folders):
        for short in (blob.id[:_SHORT] for blob in commits.trees.files(kept, folder).values()):
            if short in writers:
                written.setdefault(writers[short], set()).add(short)
    replaced = replaced_commits(history) | {commit.id for commit in history}
    return [
        *(f"{REPLACES}: {id}" for id in sorted(replaced)),
        *(f"{WRITTEN}: {writer} {' '.join(sorted(blobs))}" for writer, blobs in sorted(written.items())),
    ]


def _writers(root: Commit) -> dict[str, str]:
    rows = (line.split() for line in root.trailers(WRITTEN))
    return {blob: row[0] for row in rows for blob in row[1:]}


def _written_by(root: Commit, known: Iterable[str]) -> set[str]:
    """The blobs that a root has kept of some commits that it replaced."""
    short = {id[:_SHORT] for id in known}
    return {blob for blob, writer in _writers(root).items() if writer in short}


def remembered_base(commits: Commits, ours: str, theirs: str) -> Snapshot:
    """A merge base for two sides that have each forgotten the history that they shared.

    It has each file that one side kept as it was written by a commit that the other side also knew.
    """
    base, histories = EMPTY, [commits.since(head, []) for head in (ours, theirs)]
    for own, other in (histories, histories[::-1]):
        for root in (commit for commit in own if not commit.parents):
            shared = _written_by(root, replaced_commits(other))
            kept = commits.snapshot(root.id)
            for folder in filter(holds_notes, kept.folders) if shared else ():
                files = {p: blob for p, blob in commits.trees.files(kept, folder).items() if blob.id[:_SHORT] in shared}
                base = commits.trees.with_files(base, {folder: {**commits.trees.files(base, folder), **files}})
    return base
