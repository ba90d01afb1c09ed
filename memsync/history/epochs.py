"""Epochs: how one device's `forget` or `purge` replaces history on all of them."""

from collections.abc import Collection

from memsync.device.device import Device
from memsync.history.messages import create_commit
from memsync.history.overlaps import carried_trailers
from memsync.history.rewriting import Pruning, rewritten
from memsync.keys.rules import Rule, rules_in
from memsync.notes.renames import keeping_forgotten
from memsync.pairs.base import seal_bases
from memsync.reports import Problem
from memsync.store import lineage
from memsync.store.commits import Commits
from memsync.store.layout import epoch_of, with_marker, with_records
from memsync.store.lineage import Meeting
from memsync.store.merge import merge_snapshots, relocate
from memsync.store.repository import Store
from memsync.store.trees import META, Snapshot, Trees, holds_notes


def new_root(device: Device, store: Store, head: str, snapshot: Snapshot, *, shared: bool) -> str:
    """A commit of a snapshot with no past. A history that no other device has needs no new epoch."""
    marker = store.marker(snapshot) or {}
    snapshot = with_marker(store.trees, snapshot, {**marker, "epoch": epoch_of(marker) + shared})
    trailers = lineage.ending_trailers(store.commits, head, snapshot)
    trailers += carried_trailers(store, snapshot, store.commits.walk(head))
    return create_commit(device, store, snapshot, [], "forget all history", trailers=trailers)


def purged_history(device: Device, store: Store, rules: Collection[Rule]) -> str:
    """The head of a history without the projects that some rules name. Its last commit says that they are purged."""
    assert store.head is not None
    head = rewritten(store, store.head, Pruning(store, rules))
    records = {rule.path: rule._replace(purged=True).record for rule in rules}
    snapshot = with_records(store.trees, store.commits.snapshot(head), records)
    marker = store.marker(snapshot) or {}
    snapshot = with_marker(store.trees, snapshot, {**marker, "epoch": epoch_of(marker) + 1})
    return create_commit(device, store, snapshot, [head], "purge a project", since=snapshot)  # It names none.


def purges_only_in(store: Store, snapshot: Snapshot, other: Snapshot) -> list[Rule]:
    """The purges that one snapshot has been through, and another has not."""
    if snapshot.folders.get(META) == other.folders.get(META):
        return []
    rules, known = (rules_in(store.meta_of(side).records) for side in (snapshot, other))
    return [rule for id, rule in rules.items() if rule.purged and not (id in known and known[id].purged)]


def across_epochs(
    device: Device, store: Store, head: str, theirs: str, meeting: Meeting, purges: Collection[Rule]
) -> str:
    """The commit that unites two histories without what either has ended, but with the work done on top of that.

    `purges` are those that their side brings.
    """
    commits = store.commits
    base = base_of(commits, meeting.bases) if meeting.bases else lineage.remembered_base(commits, head, theirs)
    ours, incoming = commits.snapshot(head), commits.snapshot(theirs)
    our_purges = purges_only_in(store, ours, incoming) if meeting.theirs_ended else []
    base = _without(store, base, [*purges, *our_purges])
    ours, incoming = _without(store, ours, purges), _without(store, incoming, our_purges)
    our_epoch, their_epoch = (epoch_of(store.marker(side)) for side in (ours, incoming))
    # If purges account for every epoch that was missed, no other project has anything to keep forgotten.
    if meeting.ours_ended and not (purges and their_epoch - our_epoch == len(purges)):
        base, ours, incoming = _without_forgotten(store.trees, base, ours, incoming, store.meta_of(incoming).vacated())
    if meeting.theirs_ended:
        base, incoming, ours = _without_forgotten(store.trees, base, incoming, ours, store.meta_of(ours).vacated())
    merged, overlaps = merge_snapshots(store.trees, base, ours, incoming)
    # The first release follows a replaced history only if the epoch rises.
    epoch = max(our_epoch, their_epoch + meeting.theirs_ended)
    merged = with_marker(store.trees, merged, {**(store.marker(merged) or {}), "epoch": epoch})
    if len(meeting.parents) == 1 and merged == commits.snapshot(meeting.parents[0]):
        return meeting.parents[0]
    device.findings.overlaps.update(overlaps)
    trailers = [f"{lineage.REPLACES}: {id}" for id in meeting.unnamed]
    return create_commit(device, store, merged, meeting.parents, "merge", overlaps, trailers, since=ours)


def _without(store: Store, snapshot: Snapshot, purges: Collection[Rule]) -> Snapshot:
    return Pruning(store, purges).snapshot(snapshot) if purges else snapshot


def base_of(commits: Commits, bases: list[str]) -> Snapshot:
    """Several newest common commits, as one snapshot."""
    base = commits.snapshot(next(iter(bases), None))
    for other in bases[1:]:
        ancestor = commits.snapshot(commits.merge_base(bases[0], other))
        base = merge_snapshots(commits.trees, ancestor, base, commits.snapshot(other)).snapshot
    return base


def _without_forgotten(
    trees: Trees, base: Snapshot, ended: Snapshot, kept: Snapshot, vacated: dict[str, str]
) -> tuple[Snapshot, Snapshot, Snapshot]:
    base, ended = (relocate(trees, side, vacated).snapshot for side in (base, ended))
    for folder in filter(holds_notes, base.changed_folders(ended)):
        sides = (base, ended, kept)
        versions = keeping_forgotten(*(trees.files(side, folder) for side in sides))
        base, ended, kept = (trees.with_files(s, {folder: files}) for s, files in zip(sides, versions, strict=True))
    return base, ended, kept


def back_up_difference(device: Device, store: Store, sent: Snapshot, staying: Snapshot, why: str) -> None:
    """Save the committed files that are neither as they were last `sent` nor as in the snapshot that is `staying`."""
    unsent = {path for path, _, _ in store.trees.changes(sent, store.snapshot)}
    files = {path: old for path, old, _ in store.trees.changes(store.snapshot, staying) if old and path in unsent}
    if files:
        cause = f"{why}, so the notes that differed were saved in {device.back_up('before-forget', files)}"
        device.findings.notice(Problem("backed-up", device.shown(""), cause))


def drop_old_history(device: Device, store: Store, head: str) -> None:
    """Remove the text of ended commits from the objects and the bases."""
    seal_bases(device)
    owed = [id for ids in device.sync.value.owed.values() for id in ids.values() if id]
    device.disk.do(store.drop_history, head, owed)
    device.disk.do(device.cache.clear)
    device.sync.update(purge=False)
