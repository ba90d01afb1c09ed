"""`undo`. It adds to history and never rewrites it."""

from functools import partial

from memsync.config import Machine
from memsync.device import trouble
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.errors import MemsyncError
from memsync.history.checkout import disk_base
from memsync.history.commit import Consent, is_open, publish
from memsync.history.reading import changes_in, find_commit
from memsync.history.recovery import resume
from memsync.notes.blob import differing, overlay
from memsync.notes.guard import is_mass_deletion
from memsync.projects.adopt import Projects
from memsync.projects.survey import Survey
from memsync.reports import Problem, SyncReport
from memsync.round.steps import Options, Round, pairings, run_round
from memsync.store.commits import Commit
from memsync.store.merge import merge_snapshots
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, META, Snapshot, holds_notes, is_setup, join
from memsync.wording import some


def undo(machine: Machine, commit: str | None = None) -> SyncReport:
    """Reverse a change to the notes, keeping later work, and sync.

    With no commit that is the last change: what is not yet committed or, if there is none, the last commit.
    """
    # Chosen before the round, which commits and fetches more.
    with opened(machine, dry_run=True) as (device, store):
        if commit is None and _uncommitted(device, store):
            return run_round(machine, Options(), before=_discard)
        mistake = find_commit(store, commit) if commit is not None else _last_change(store)
        if not mistake.parents:
            raise MemsyncError("usage", mistake.id[:10], "history starts there", "`memsync log` lists the commits.")
    return run_round(machine, Options(), partial(_reverse, mistake))


def _uncommitted(device: Device, store: Store) -> dict[str, list[str]]:
    """The paths that have changed since the last round, by folder. What it held counts only if nothing else has."""
    resume(device, store)
    projects = Projects(device, store, Survey(device, store), Consent())
    for pairing in pairings(device, store, projects):
        pairing.take_in()
    held = {problem.subject for problem in trouble.last_result(device.layout).problems if problem.kind == "secret"}
    # A project's first notes are no edit: without them it would have no memory at all.
    folders = {GLOBAL, *store.snapshot.folders, *map(store.meta.folder, store.meta.keys)}
    changed, newer = {}, {}
    for folder in sorted(filter(partial(is_open, projects.consent.closed), folders)):
        scan, committed = device.scan(folder), disk_base(store, device.sync.value.owed, folder)
        changed[folder] = [path for path in differing(committed, scan.files) if not scan.hidden(path)]
        newer[folder] = [path for path in changed[folder] if device.shown(join(folder, path)) not in held]
    last = newer if any(newer.values()) else changed
    return {folder: paths for folder, paths in last.items() if paths}


def _discard(device: Device, store: Store) -> None:
    """Put back what is committed. The edit goes to `backups/`, and so never leaves this device."""
    changed = _uncommitted(device, store)
    edited = {folder: device.scan(folder).files for folder in changed}
    paths = [(folder, path) for folder in changed for path in changed[folder]]
    leaving = {join(folder, path): edited[folder][path] for folder, path in paths if path in edited[folder]}
    saved = device.back_up("undone", leaving)
    for folder, files in edited.items():
        committed = disk_base(store, device.sync.value.owed, folder)
        device.change(folder, files, overlay(files, {path: committed.get(path) for path in changed[folder]}))
    cause = f"took back what was not yet committed, in {some([join(*item) for item in paths])}"
    device.findings.notice(Problem("undone", "the last edit", cause, f"That version is in {saved}." if leaving else ""))


def _reverse(mistake: Commit, round: Round) -> None:
    device, store, closed = round.device, round.store, round.projects.consent.closed
    find_commit(store, mistake.id)  # A `forget` may just have arrived.
    after, before = store.commits.snapshot(mistake.id), store.commits.snapshot(mistake.parents[0])
    folders = {folder: tree for folder, tree in before.folders.items() if is_open(closed, folder)}
    folders.update({folder: tree for folder, tree in after.folders.items() if not is_open(closed, folder)})
    merged, overlaps = merge_snapshots(store.trees, after, store.snapshot, Snapshot(folders, after.rest))
    summary = mistake.message.partition("\n")[0]
    paths = [path for path, _, _ in store.trees.changes(store.snapshot, merged)]
    if publish(device, store, merged, f"undo {mistake.id[:10]} in", overlaps):
        cause, remedy = f'reversed "{summary}", in {some(paths)}', "`memsync undo` reverses this in turn."
    else:
        cause, remedy = "none of its changes to notes is left to reverse", ""
    device.findings.notice(Problem("undone", mistake.id[:10], cause, remedy))


def _last_change(store: Store) -> Commit:
    last = next((c for c in store.history() if len(c.parents) == 1 and changes_in(store, c)), None)
    if last is None:
        raise MemsyncError("usage", "undo", "no commit has changed a note", "`memsync log` lists the commits.")
    commits = store.commits
    after, before = commits.snapshot(last.id), commits.snapshot(last.parents[0])
    changed = after.changed_folders(before)
    sides = ((commits.trees.files(after, f), commits.trees.files(before, f)) for f in filter(holds_notes, changed))
    if META in changed and store.meta_of(after).links != store.meta_of(before).links:
        remedy = "`memsync unlink DIR` parts projects, and `memsync link DIR KEY` joins them."
        raise MemsyncError("usage", last.id[:10], "the last commit joined or parted projects", remedy)
    if META in changed and any(is_mass_deletion(*pair) for pair in sides):
        cause = "the last commit adopted projects, so reversing it would delete their notes on every device"
        remedy = f"`memsync uninstall` puts memory back. If you do mean it, run `memsync undo {last.id[:10]}`."
        raise MemsyncError("usage", last.id[:10], cause, remedy)
    if sum(map(is_setup, after.folders.keys() - before.folders.keys())) > 1:
        cause = "the last commit began to carry a set-up, so reversing it would delete those files on every device"
        remedy = f"`memsync carry --off` stops carrying. If you do mean it, run `memsync undo {last.id[:10]}`."
        raise MemsyncError("usage", last.id[:10], cause, remedy)
    return last
