"""Moving `HEAD`, and the store's folders with it.

The disk's base is `HEAD`, except for the paths in an *owed* table, which gives the blob that each such file
really started from. A file that could not be written stays owed, and so is never read back as an edit.
"""

import os
from collections.abc import Mapping
from functools import cache, partial

from memsync.device.device import Device
from memsync.device.state import Owed, PendingCheckout
from memsync.disk import atomic
from memsync.disk.names import is_accepted, is_skipped
from memsync.disk.reconcile import Dated
from memsync.notes.blob import INDEX, INDEX_MORE, Blob, Files, is_note, overlay
from memsync.notes.folder import index_keeping_base
from memsync.notes.index import pushed_out
from memsync.pairs.apply import replacing
from memsync.pairs.bases import base_of, forget, has_base, start_from
from memsync.pairs.finding import closest_base, sent_history, versions_in
from memsync.pairs.pair import Kind, Pair
from memsync.progress import counted
from memsync.reports import Problem
from memsync.store.layout import MARKER
from memsync.store.objects import BLOB
from memsync.store.repository import Store
from memsync.store.trees import META, ROOT, TREE_MODE, Snapshot, holds_notes, is_memory, is_setup, join, kind_of
from memsync.wording import plural

_DATED_COMMITS = 500
_PLANTED_AT_ONCE = 250  # Folders. Their notes are all in memory.


def disk_base(store: Store, owed: Owed, folder: str) -> dict[str, Blob]:
    """What a folder of the store would hold if nobody had edited it."""
    ids = owed.get(folder, {})
    return overlay(store.files(folder), {path: store.trees.blob(id) if id else None for path, id in ids.items()})


def vacated_pair(device: Device, vacated: str, owner: str) -> Pair:
    """A folder that a link has emptied. Pointers still name it, so it is swept and retired like a native folder."""
    outside, inside = (device.layout.in_store(folder) for folder in (vacated, owner))
    return Pair("", outside, inside, kind=Kind(is_native=True))


def advance(
    device: Device, store: Store, target: str, staged: Mapping[str, Mapping[str, Blob | None]] | None = None
) -> None:
    """Check out a commit and move `HEAD` to it. `staged` is what the commit took from the disk."""
    owed = dict(device.sync.value.owed)
    for folder, changes in (staged or {}).items():
        owed[folder] = {**owed.get(folder, {}), **_stored(store, changes)}
    before = store.snapshot
    _check_out(device, store, target, owed)
    for folder in filter(is_memory, before.changed_folders(store.snapshot)):
        if count := pushed_out(store.trees.files(before, folder), store.files(folder)):
            cause = f"it is full, so {plural(count, 'link')} moved to {INDEX_MORE}, which Claude reads on demand"
            remedy = f"To have them load at every start, ask Claude to shorten {INDEX} and move them back."
            device.findings.notice(Problem("index", device.shown(join(folder, INDEX)), cause, remedy))


def _stored(store: Store, files: Mapping[str, Blob | None]) -> dict[str, str | None]:
    return {path: store.objects.add(BLOB, blob.data, blob.id) if blob else None for path, blob in files.items()}


def finish_checkout(device: Device, store: Store) -> None:
    """Finish the checkout of a run that was killed, and try again what is owed."""
    pending = device.state_file("checkout", PendingCheckout)
    start, target, owed = pending.value
    if target and start == store.head and store.objects.find(target):
        _check_out(device, store, target, owed, again=True)
    pending.reset()
    if missing := _missing_setup(device, store):
        # What they held that was not committed is gone, and no base may say otherwise.
        device.state.update(rewinds=device.state.value.rewinds + 1)
        device.sync.update(owed={**device.sync.value.owed, **missing})
    if store.head and device.sync.value.owed:
        advance(device, store, store.head)


def _missing_setup(device: Device, store: Store) -> Owed:
    """Nobody works in the set-up's folders, so one that is missing was not deleted: the first release makes none."""
    folders = (folder for folder in filter(is_setup, store.snapshot.folders) if folder not in device.sync.value.owed)
    missing = (folder for folder in folders if not os.path.isdir(device.layout.in_store(folder)))
    return {folder: dict.fromkeys(files) for folder in missing if (files := store.files(folder))}


def _check_out(device: Device, store: Store, target: str, owed: Owed, *, again: bool = False) -> None:
    goal = store.commits.snapshot(target)
    candidates = sorted({*store.snapshot.changed_folders(goal), *owed})
    folders = [folder for folder in candidates if disk_base(store, owed, folder) != store.trees.files(goal, folder)]
    pending = device.state_file("checkout", PendingCheckout)
    if folders and target != store.head:
        store.flush()
        pending.update(start=store.head, target=target, owed=owed)
    dates = cache(partial(_dates, store, target))

    def dated(blob: Blob) -> float | None:
        return dates().get(blob.id)

    vacated = store.meta_of(goal).vacated() if any(folder not in goal.folders for folder in folders) else {}
    planted = _plant(device, store, goal, folders, dated)
    if planted and not store.commits[target].ours:  # Plain git does not look after the index.
        device.touched.update(planted)
    still_owed, problems, revived = {}, [], []
    for folder in counted(device.progress, "Checking out", folders):
        if folder in planted:
            continue
        base, files = disk_base(store, owed, folder), store.trees.files(goal, folder)
        swept = vacated_pair(device, folder, vacated.get(folder, folder))
        if folder in vacated and not files:
            start_from(device, swept, base, device.state.value.held_deletions.get(folder, ()))
            device.findings.problems_of(("held", folder), [])
            continue
        if not base and has_base(device, swept):  # It was vacated, and is in use again before it was retired.
            base = dict(base_of(device, swept).files)
            revived.append(swept)
        base |= _last_versions(device, store, folder, overlay(files, dict.fromkeys(base)))
        behind = _change(device, folder, base, files, dated, again=again)
        if behind:
            still_owed[folder] = _stored(store, {path: base.get(path) for path in behind})
        remedy = "The other devices keep it, and every `memsync sync` tries again."
        for path, reason in behind.items():
            problems.append(Problem("skipped", device.shown(join(folder, path)), f"not checked out: {reason}", remedy))
    device.findings.problems_of("checkout", problems)
    _report_odd(device, store, goal)
    if still_owed:
        store.flush()
    device.sync.update(owed=still_owed)
    if target != store.head:
        store.move_head(target)
    pending.reset()
    forget(device, revived)


def _last_versions(device: Device, store: Store, folder: str, arriving: Files) -> Files:
    """A base for each arriving note that is on disk and not in `HEAD`, as one is that was deleted while it was held."""
    disk = device.scan(folder).files if is_memory(folder) and arriving else {}
    ours = {path: disk[path] for path, blob in arriving.items() if is_note(path) and disk.get(path, blob) != blob}
    versions = versions_in(store, sent_history(device), [folder])[folder] if ours else []
    return closest_base(ours, versions, is_same_folder=False)


def _change(device: Device, folder: str, base: Files, files: Files, dated: Dated, *, again: bool) -> dict[str, str]:
    if not holds_notes(folder):
        return _change_own_files(device, folder, base, files)
    if folder in device.state.value.held_deletions:  # What arrives may lift the hold, and must not leave a wiped index.
        base = index_keeping_base(base, device.scan(folder).files)
    return device.change(folder, base, files, merge=partial(kind_of(folder).merge, again=again), dated=dated)


def _plant(device: Device, store: Store, goal: Snapshot, folders: list[str], dated: Dated) -> set[str]:
    """Make the folders that are new here all at once, which is much quicker. Returns those that were made."""
    new = [folder for folder in folders if holds_notes(folder) and folder not in store.snapshot.folders]
    planted: set[str] = set()
    for start in range(0, len(new), _PLANTED_AT_ONCE):
        paths = {device.layout.in_store(folder): folder for folder in new[start : start + _PLANTED_AT_ONCE]}
        wanted = {path: store.trees.files(goal, folder) for path, folder in paths.items()}
        planted.update(paths[path] for path in device.disk.plant(wanted, dated))
    return planted


def repair_own_files(device: Device, store: Store, *, marker_is_intact: bool) -> None:
    """Put back what is missing or damaged on disk of `memsync.json` and `meta/`, from which a lost `.git` restarts."""
    if not marker_is_intact and (marker := store.files(ROOT).get(MARKER)):
        _change_own_files(device, ROOT, {}, {MARKER: marker})
    scan = device.scan(META)
    settled = (scan.stamp, store.snapshot.folders.get(META))
    if not scan.stamp or device.cache.get("settled", META) != settled:
        damaged = {path: blob for path, blob in store.files(META).items() if scan.files.get(path) != blob}
        _change_own_files(device, META, {}, damaged)
        device.cache.put("settled", META, None if damaged else settled)


def _change_own_files(device: Device, folder: str, base: Files, target: Files) -> dict[str, str]:
    path, merge = device.layout.in_store(folder), partial(replacing, partial(_save_own_files, device))
    with atomic.batch(len(target) - len(base)):  # If a power cut damages a new one, `repair_own_files` mends it.
        return device.disk.reconcile(path, base, target, merge=merge, deep=folder != ROOT).behind


def _save_own_files(device: Device, edited: Files) -> None:
    """JSON cannot be merged by line, so an edit made by hand is saved and replaced."""
    cause = f"it was damaged, or edited and not committed; that version is in {device.back_up('store', edited)}"
    device.findings.notice(Problem("replaced", ", ".join(edited), cause))


def _report_odd(device: Device, store: Store, goal: Snapshot) -> None:
    """Say once, as it arrives, what is in the tree and will never be checked out."""
    trees = store.trees
    for folder in store.snapshot.changed_folders(goal):
        old = trees.contents(store.snapshot, folder).odd
        for place, entry in trees.contents(goal, folder).odd.items():
            is_litter = is_skipped(place[-1]) and place[-1].lower() not in (".", "..", ".git")
            is_own_folder = folder == ROOT and entry[0] == TREE_MODE and is_accepted(place[-1])
            harmless = is_litter or is_own_folder
            if old.get(place) != entry and not harmless:
                subject = os.path.join(device.shown(folder), *place)
                cause = "not copied to this machine: it is a link, or its name is unsafe"
                device.findings.problem(Problem("unsafe", subject, cause, "Remove it from the remote with git."))


def _dates(store: Store, target: str) -> dict[str, float]:
    """When each arriving blob was first committed, as far back as is cheap to look."""
    commits, dates = store.commits, dict[str, float]()
    arriving = commits.since(target, [store.head])[-_DATED_COMMITS:]
    for position, commit in enumerate(arriving):
        parents = [commits[parent].tree for parent in commit.parents if position]
        for _, id in commits.trees.changed_files(commit.tree, parents):
            dates.setdefault(id, commit.time)
    return dates
