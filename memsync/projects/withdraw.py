"""Taking back what was committed of a project that was then ignored, before it was sent."""

from collections.abc import Callable, Collection

from memsync.device.device import Device
from memsync.history.commit import publish
from memsync.keys.matching import own_key
from memsync.keys.meta import folder_record
from memsync.keys.names import fold, folder_of
from memsync.notes.blob import differing
from memsync.notes.folder import common_parts
from memsync.pairs.bases import base_of, start_from
from memsync.projects.detach import detached_pairs
from memsync.projects.places import Place
from memsync.projects.survey import Survey
from memsync.store.commits import Commit, Commits
from memsync.store.layout import with_records
from memsync.store.repository import Store
from memsync.store.trees import META, Snapshot, is_below, project_folder, setup_of


def may_withdraw(store: Store, survey: Survey, sent: str | None) -> bool:
    """Whether `withdraw` has anything to do."""
    return bool(_unsent_and_kept_out(store, survey, sent))


def withdraw(device: Device, store: Store, survey: Survey, last_sent: Callable[[], str | None]) -> None:
    """Take back what this device has committed, since the last commit to leave, of the projects that are kept out.

    Their native folders have it. Where there is none, or a detach is blocked, it stays on disk, uncommitted.
    The next push sends the unsent commits as one.
    """
    if not (survey.scope.shared or any(place.is_private for place in survey.places)):
        return
    sent = last_sent()
    for folder, (key, users) in _unsent_and_kept_out(store, survey, sent).items():
        device.sync.update(withdrawn=True)
        target = reverted(store, store.meta.group(key), store.commits.snapshot(sent))
        committed, left = store.files(folder), store.trees.files(target, folder)
        if not users or any(place.blocked for place in users):
            untouched = {folder: {path: left.get(path) for path in differing(committed, left)}}
            publish(device, store, target, "withdraw", staged=untouched)
            continue
        if committed != left:  # What the store gives up is no edit for the native folders to follow.
            for pair in (pair for place in users for pair in detached_pairs(device, place, folder)):
                given = base_of(device, pair).files
                # A place that left the folder earlier has an older base, which holds where nothing is given up.
                older = {path: given[path] for path in given.keys() & left.keys() if left[path] == committed.get(path)}
                start_from(device, pair, left if given == committed else {**common_parts(left, given), **older})
        publish(device, store, target, "withdraw")


def _unsent_and_kept_out(store: Store, survey: Survey, sent: str | None) -> dict[str, tuple[str, list[Place]]]:
    """Each folder that may not be sent and to which an unsent commit adds, with a key of it and its places here."""
    private = [place for place in survey.places if place.is_private]
    if not (private or survey.scope.shared) or store.head is None or store.head == sent:
        return {}
    meta, before = store.meta, store.commits.snapshot(sent)
    in_use = {meta.folder(p.key) for p in survey.places if p.key and p.exists and not p.is_private}
    kept_out: dict[str, tuple[str, list[Place]]] = {}
    for place in private:
        key = place.key or own_key(place.natural, meta)
        # If local/ was lost, only its record in an unsent commit says that it was ever adopted.
        was_adopted = place.key or (fold(key) in meta.keys and fold(key) not in store.meta_of(before).keys)
        if was_adopted and meta.folder(key) not in in_use:
            kept_out.setdefault(meta.folder(key), (key, []))[1].append(place)
    unsent = store.commits.since(store.head, [sent])
    for folder in {name for c in unsent for name in before.changed_folders(store.commits.snapshot(c.id))}:
        if folder not in kept_out and (other := meta.key_of(folder)) and survey.is_ruled_out(folder):
            kept_out[folder] = (other, [])  # It was edited in the Brain, or came from a container's spare copy.
    return {f: found for f, found in kept_out.items() if any(_adds_to(store.commits, c, f, found[0]) for c in unsent)}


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
