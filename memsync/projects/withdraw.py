"""Taking back what was committed of a project that was then ignored, before it was sent."""

from collections.abc import Callable, Collection
from functools import partial

from memsync.device.device import Device
from memsync.history.commit import publish
from memsync.keys.meta import folder_record
from memsync.keys.names import fold, folder_of
from memsync.notes.blob import differing
from memsync.notes.folder import common_parts
from memsync.pairs.base import BaseFile
from memsync.pairs.plan import Base
from memsync.projects.detach import detached_pairs
from memsync.projects.places import Place
from memsync.projects.survey import Survey
from memsync.store.commits import Commit, Commits
from memsync.store.layout import with_records
from memsync.store.repository import Store
from memsync.store.trees import META, Snapshot, is_below, project_folder, setup_of


def may_withdraw(store: Store, survey: Survey, sent: str | None) -> bool:
    """Whether `withdraw` has anything to do."""
    return bool(_unsent_and_ignored(store, survey, sent))


def withdraw(device: Device, store: Store, survey: Survey, last_sent: Callable[[], str | None]) -> None:
    """Take back what this device has committed of its ignored projects since the last commit to leave.

    Their native folders have it. Where a detach is blocked, it stays on disk instead, uncommitted.
    The next push sends the unsent commits as one.
    """
    if not any(place.seen.private for place in survey.places):
        return
    sent = last_sent()
    ignored = _unsent_and_ignored(store, survey, sent)
    for _, key in ignored:
        device.sync.update(withdrawn=True)
        folder = store.meta.folder(key)
        target = reverted(store, store.meta.group(key), store.commits.snapshot(sent))
        committed, left = store.files(folder), store.trees.files(target, folder)
        if any(p.blocked and p.key and store.meta.folder(p.key) == folder for p in survey.places):
            untouched = {folder: {path: left.get(path) for path in differing(committed, left)}}
            publish(device, store, target, "withdraw", staged=untouched)
            continue
        if committed != left:  # What the store gives up is no edit for the native folders to follow.
            users = (place for place, other in ignored if store.meta.folder(other) == folder)
            for pair in (pair for place in users for pair in detached_pairs(device, place, folder)):
                base, outside = BaseFile(device, pair), device.disk.scan(pair.outside).files
                given = base.load(outside, partial(store.files, folder)).files
                base.save(Base(left if given == committed else common_parts(left, given)))
        publish(device, store, target, "withdraw")


def _unsent_and_ignored(store: Store, survey: Survey, sent: str | None) -> list[tuple[Place, str]]:
    private = [place for place in survey.places if place.seen.private]
    if not private or store.head is None or store.head == sent:
        return []
    meta, sent_keys = store.meta, store.meta_of(store.commits.snapshot(sent)).keys
    in_use = {meta.folder(p.key) for p in survey.places if p.key and p.exists and not p.seen.private}
    unsent, found = store.commits.since(store.head, [sent]), []
    for place in private:
        key = place.key or place.natural.key
        # If local/ was lost, only its record in an unsent commit says that it was ever adopted.
        was_adopted = place.key or (fold(key) in meta.keys and fold(key) not in sent_keys)
        folder = meta.folder(key)
        if was_adopted and folder not in in_use and any(_adds_to(store.commits, c, folder, key) for c in unsent):
            found.append((place, key))
    return found


def _adds_to(commits: Commits, commit: Commit, folder: str, key: str) -> bool:
    def version(id: str) -> tuple[object, object, object]:
        snapshot = commits.snapshot(id)
        own_setup = {name: tree for name, tree in snapshot.folders.items() if is_below(name, setup_of(folder))}
        return snapshot.folders.get(folder), own_setup, commits.trees.files(snapshot, META).get(folder_record(key))

    before = [version(parent) for parent in commit.parents]
    return any(part and all(part != old[n] for old in before) for n, part in enumerate(version(commit.id)))


def reverted(store: Store, keys: Collection[str], to: Snapshot) -> Snapshot:
    """What is committed, with some folded keys' folders and records as in another snapshot."""
    snapshot = with_records(store.trees, store.snapshot, store.meta.reverted(keys, store.meta_of(to)))
    # A folder that is gone was deleted on purpose, unless a link moved it.
    gone = {folder_of(key) for key in keys if store.meta.folder(key) not in snapshot.folders}
    folders = set(map(folder_of, keys))
    folders |= {folder for folder in snapshot.folders if project_folder(folder) in folders}
    return store.trees.with_files(snapshot, {folder: store.trees.files(to, folder) for folder in folders - gone})
