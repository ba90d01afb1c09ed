"""Starting a store's history: for the first time, or again after its `.git` was damaged or lost."""

import os
from collections.abc import Mapping

from memsync.device.device import Device
from memsync.device.state import PendingCheckout, SyncState
from memsync.disk import atomic
from memsync.disk.moving import move_folder
from memsync.errors import DamagedError
from memsync.history.checkout import advance, finish_checkout, repair_own_files
from memsync.history.commit import store_folders
from memsync.history.messages import create_commit
from memsync.keys.meta import Record, parse_record
from memsync.notes.blob import Blob, Files, differing
from memsync.notes.folder import common_part
from memsync.pairs.finding import closest_base, nearest, versions_in
from memsync.reports import Problem
from memsync.store.commits import Commit
from memsync.store.layout import MARKER, check_format, read_records, with_marker, with_records
from memsync.store.lineage import RESTARTS
from memsync.store.repository import Store
from memsync.store.trees import EMPTY, GLOBAL, META, Snapshot, holds_notes


def resume(device: Device, store: Store) -> None:
    """Make the store ready for a round, finishing whatever a killed run left."""
    disk, where = device.disk, device.shown("")
    on_disk = parse_record(atomic.read(device.layout.in_store(MARKER)) or b"") or {}
    check_format(on_disk, where)
    disk.do(store.create)
    if os.path.exists(os.path.join(store.git_dir, "HEAD")):
        store.check_idle()
    disk.do(store.wait_for_git, crashed=device.crashed)
    disk.do(store.check_objects)
    if device.state.value.has_met_remote and not device.sync.value.tip and store.head:
        raise DamagedError(store.git_dir, "the record of its last sync is lost")
    _notice_rewind(device, store)
    finish_checkout(device, store)
    if store.head is None:
        _start_history(device, store, on_disk)
    check_format(store.marker(store.snapshot) or {}, where)
    disk.do(atomic.make_folder, device.layout.in_store(GLOBAL))
    repair_own_files(device, store, marker_is_intact=on_disk == store.marker(store.snapshot))
    device.has_resumed = True


def _notice_rewind(device: Device, store: Store) -> None:
    """A store that was lost, or restored from a backup, lacks notes that the bases say it was given."""
    last, head = device.state.value.head, store.head
    if head and (last in (None, head) or device.sync.value.purge):  # A `forget` ends commits on purpose.
        return
    if not (head and last and store.objects.find(last) and store.commits.contains(head, last)):
        device.state.update(rewinds=device.state.value.rewinds + 1, head=None)
        device.sync.update(restored=head is not None)


def _start_history(device: Device, store: Store, marker: Record) -> None:
    device.state.update(has_met_remote=False)
    records = read_records(device.scan(META).files)
    has_notes = any(device.scan(folder).paths for folder in store_folders(device, store))
    # Notes with none of our files beside them are new: a pointer has outlived the store.
    recovered = bool(device.config.remote and (marker or records) and has_notes)
    device.sync.update(recovered=recovered, synced=None, tip=None)
    snapshot = with_records(store.trees, with_marker(store.trees, EMPTY, marker), records)
    trailers = [f"{RESTARTS}: from the notes on disk"] if recovered else []
    advance(device, store, create_commit(device, store, snapshot, [], "start the store", trailers=trailers))


def set_aside(device: Device, store: Store, damage: DamagedError) -> None:
    """Move a damaged `.git` to `backups/`. The notes on disk stay, and `resume` starts from them."""
    store.objects.close()
    device.cache.clear()
    device.state_file("checkout", PendingCheckout).reset()
    move_folder(store.git_dir, saved := device.backup_path("damaged-git"))
    store.reopen()
    device.sync.value = SyncState()
    cause = f"{damage.problem.cause}, so that was moved to {device.layout.shorten(saved)} and rebuilt"
    device.findings.notice(Problem("repaired", device.shown(""), cause, "Your notes were not touched."))


def best_match(store: Store, theirs: str) -> Snapshot:
    """A merge base for notes that lost their history: of each, the version in `theirs` that it best matches.

    It holds only lines that the disk has too, so what the disk lacks is never read as removed.
    """
    ours = {folder: store.files(folder) for folder in _differing(store, theirs)}
    return store.trees.with_files(EMPTY, closest_versions(store, theirs, ours))


def held_matches(device: Device, store: Store, theirs: str) -> dict[str, dict[str, Blob]]:
    """The same for the checkout of files that are held: a secret that was allowed in the lost history is new again."""
    held = {}
    for folder in _differing(store, theirs):
        disk, committed = device.scan(folder).files, store.files(folder)
        if files := {path: blob for path, blob in disk.items() if path not in committed}:
            held[folder] = files
    return closest_versions(store, theirs, held)


def _differing(store: Store, theirs: str) -> list[str]:
    return list(filter(holds_notes, store.snapshot.changed_folders(store.commits.snapshot(theirs))))


def closest_versions(store: Store, theirs: str, ours: Mapping[str, Files]) -> dict[str, dict[str, Blob]]:
    """A base for the files of some folders, from the history of a commit."""
    versions = versions_in(store, store.commits.walk(theirs), ours)
    return {folder: closest_base(files, versions[folder], is_same_folder=True) for folder, files in ours.items()}


def already_seen(store: Store, base: Snapshot, theirs: str, *, restored: bool) -> Snapshot:
    """A merge base that has those of our changes which the other side has made too, and perhaps taken back.

    A store from a backup takes in again what it had once given out. If it is known to be `restored`, a file need
    only be nearer to one of their versions than to the base.
    """
    assert store.head is not None
    folders = list(filter(holds_notes, base.changed_folders(store.snapshot)))
    versions, seen = versions_in(store, _after_parting(store, store.head, theirs) if folders else (), folders), {}
    for folder in folders:
        old, ours, found = store.trees.files(base, folder), store.files(folder), {}
        for path in (path for path in differing(old, ours) if path in ours):
            candidates = [version[path] for version in versions[folder] if path in version]
            if ours[path] in candidates:
                found[path] = ours[path]
            elif restored and (near := nearest(ours[path], (*candidates, *filter(None, [old.get(path)])))):
                known = Blob.of(ours[path].data + b"\n" + (old[path].data if path in old else b""))
                found[path] = common_part(near, known)
        if found:
            seen[folder] = {**old, **found}
    return store.trees.with_files(base, seen) if seen else base


def _after_parting(store: Store, ours: str, theirs: str) -> list[Commit]:
    """Their commits that build on all that the two sides share, newest first. Others may hold versions from before."""
    later = unheard = store.commits.since(theirs, [ours])
    for base in store.commits.merge_bases(ours, theirs):
        after = {base}
        for commit in unheard:
            if after.intersection(commit.parents):
                after.add(commit.id)
        later = [commit for commit in later if commit.id in after]
    return later[::-1]
