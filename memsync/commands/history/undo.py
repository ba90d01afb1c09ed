"""`undo`. It adds to history and never rewrites it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from memsync.commands.history.diff import diffs_of
from memsync.commands.history.log import entry_of
from memsync.commands.paths import store_path
from memsync.commands.reports import FileDiff, LogEntry
from memsync.config import Machine, StrPath
from memsync.device import trouble
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.errors import MemsyncError
from memsync.history.checkout import disk_base
from memsync.history.commit import Consent, is_open, is_settled, publish
from memsync.history.devices import Names
from memsync.history.reading import FileChange, as_seen, changes_in, find_commit
from memsync.history.recovery import resume
from memsync.notes.blob import INDEX, Files, differing, overlay
from memsync.notes.guard import is_mass_deletion
from memsync.notes.index import reconcile_index, with_entries_of
from memsync.projects.adopt import Projects
from memsync.projects.survey import Survey
from memsync.reports import Problem, SyncReport
from memsync.round.options import Options
from memsync.round.steps import Round, pairings, preview, run_round
from memsync.store.commits import Commit
from memsync.store.merge import merge_snapshots
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, META, Snapshot, holds_notes, is_below, is_setup, join, kind_of, split
from memsync.wording import some


@dataclass(frozen=True, kw_only=True)
class UndoReport(SyncReport):
    """A round's report, and what was taken back or, in a dry run, would be."""

    # None for an edit that was not yet committed.
    undone: LogEntry | None = None
    # Whether this device had made the change.
    is_own: bool = True
    # The change itself, as `diff` shows it.
    changes: tuple[FileDiff, ...] = ()


def undo(
    machine: Machine, commit: str | None = None, path: StrPath | None = None, *, dry_run: bool = False
) -> UndoReport:
    """Reverse a change to the notes, or only its part at or below a path, keeping later work, and sync.

    With no commit that is the last change: what is not yet committed or, if there is none, the last commit.
    The remote is heard first, since the change that is meant may not have arrived yet.
    """
    options = Options(dry_run=dry_run)
    with opened(machine, dry_run=True) as (device, store):
        start, commit = store.head, as_seen(store, commit)
        top, edits = "", []
        with suppress(MemsyncError):  # The path may be that of a note which is still to arrive.
            top = "" if path is None else store_path(device, store, path)
            edits = _uncommitted(device, store, top) if commit is None else []
        changes = tuple(diffs_of(edits))
    if edits:
        _refuse_if_changed_elsewhere(machine, top)
        return UndoReport(**vars(run_round(machine, options, before=partial(_discard, top))), changes=changes)
    chosen = UndoReport()

    def reverse(round: Round) -> None:
        nonlocal chosen
        device, store = round.device, round.store
        top = "" if path is None else store_path(device, store, path)
        mistake = find_commit(store, commit) if commit is not None else _last_change(device, store, start, top)
        if not mistake.parents:
            raise MemsyncError("usage", mistake.id[:10], "history starts there", "`memsync log` lists the commits.")
        edits = changes_in(store, mistake, top, own=False)
        undone = entry_of(store, Names(store.meta), mistake, edits)
        chosen = UndoReport(undone=undone, is_own=mistake.device == device.id, changes=tuple(diffs_of(edits)))
        _reverse(mistake, top, round)

    report = run_round(machine, options, reverse)
    return replace(chosen, **vars(report))


def _refuse_if_changed_elsewhere(machine: Machine, top: str) -> None:
    """A note that has an edit here, and a change on its way, does not say which of the two is to go."""
    if not top:
        return
    with opened(machine, dry_run=True) as (device, store):
        if any(is_below(change.path, top) for change in preview(device, store, fetch=True).report.received):
            cause = "it has an edit here since the last sync, and another device has changed it too"
            raise MemsyncError("usage", top, cause, "Run `memsync sync`, then `memsync log` to choose one.")


def _uncommitted(device: Device, store: Store, top: str) -> list[FileChange]:
    """What has changed since the last round. What it held counts only if nothing else has."""
    resume(device, store)
    projects = Projects(device, store, Survey(device, store), Consent())
    for pairing in pairings(device, store, projects):
        pairing.take_in()
    held = {problem.subject for problem in trouble.last_result(device.layout).problems if problem.kind == "secret"}
    # A project's first notes are no edit: without them it would have no memory at all.
    folders = {GLOBAL, *store.snapshot.folders, *map(store.meta.folder, store.meta.keys)}
    changed: list[FileChange] = []
    for folder in sorted(filter(partial(is_open, projects.is_closed), folders)):
        scan, owed = device.scan(folder), device.sync.value.owed
        if folder not in owed and is_settled(device, store.snapshot, folder, scan):
            continue
        committed = disk_base(store, owed, folder)
        for name in differing(committed, scan.files):
            if is_below(path := join(folder, name), top) and not scan.hidden(name):
                changed.append((path, committed.get(name), scan.files.get(name)))
    return [item for item in changed if device.shown(item[0]) not in held] or changed


def _discard(top: str, device: Device, store: Store) -> None:
    """Put back what is committed. The edit goes to `backups/`, and so never leaves this device."""
    edits = _uncommitted(device, store, top)
    leaving = {path: new for path, _, new in edits if new}
    saved = device.back_up("undone", leaving)
    for folder in sorted({split(path)[0] for path, _, _ in edits}):
        own = [(split(path)[1], old, new) for path, old, new in edits if split(path)[0] == folder]
        files = overlay(device.scan(folder).files, {name: new for name, _, new in own})
        device.change(folder, files, overlay(files, {name: old for name, old, _ in own}))
    paths = some([path for path, _, _ in edits])
    if device.disk.is_dry:
        cause, remedy = f"would take back what has changed since the last sync, in {paths}", ""
    else:
        cause, remedy = f"took back what had changed since the last sync, in {paths}", f"That version is in {saved}."
    device.findings.notice(Problem("undone", "the last edit", cause, remedy if leaving else ""))


def _reverse(mistake: Commit, top: str, round: Round) -> None:
    device, store, closed = round.device, round.store, round.projects.is_closed
    after, before = store.commits.snapshot(mistake.id), store.commits.snapshot(mistake.parents[0])
    if top:
        before = _reversed_below(store, after, before, top)
    folders = {folder: tree for folder, tree in before.folders.items() if is_open(closed, folder)}
    folders.update({folder: tree for folder, tree in after.folders.items() if not is_open(closed, folder)})
    merged, overlaps = merge_snapshots(store.trees, after, store.snapshot, Snapshot(folders, after.rest))
    summary = mistake.message.partition("\n")[0]
    paths = [path for path, _, _ in store.trees.changes(store.snapshot, merged)]
    if not publish(device, store, merged, f"undo {mistake.id[:10]} in", overlaps):
        cause, remedy = "none of its changes to notes is left to reverse", ""
    elif device.disk.is_dry:
        cause, remedy = f'would reverse "{summary}", in {some(paths)}', ""
    else:
        cause, remedy = f'reversed "{summary}", in {some(paths)}', "`memsync undo` reverses this in turn."
    device.findings.notice(Problem("undone", mistake.id[:10], cause, remedy))


def _reversed_below(store: Store, after: Snapshot, before: Snapshot, top: str) -> Snapshot:
    """`after`, with only what is at or below a path as it was `before`."""
    reversed_folders = {}
    for folder in filter(holds_notes, after.changed_folders(before)):
        old, new = store.trees.files(before, folder), store.trees.files(after, folder)
        if names := [name for name in differing(old, new) if is_below(join(folder, name), top)]:
            files: Files = overlay(new, {name: old.get(name) for name in names})
            if kind_of(folder).has_index and INDEX not in names:
                files = reconcile_index(with_entries_of(files, old, files.keys() - new.keys()), [new])
            reversed_folders[folder] = files
    return store.trees.with_files(after, reversed_folders)


def _last_change(device: Device, store: Store, start: str | None, top: str) -> Commit:
    """The newest commit to change a note, but for those that this device has made since `start`, in this round."""
    assert store.head is not None
    new = store.commits.since(store.head, [start if start and store.objects.find(start) else None])
    passed_over = {commit.id for commit in new if start and commit.device == device.id}
    commits = (commit for commit in store.history() if len(commit.parents) == 1 and commit.id not in passed_over)
    last = next((commit for commit in commits if changes_in(store, commit, top)), None)
    if last is None:
        cause = f"no commit has changed {'it' if top else 'a note'}"
        raise MemsyncError("usage", top or "undo", cause, "`memsync log` lists the commits.")
    after, before = store.commits.snapshot(last.id), store.commits.snapshot(last.parents[0])
    changed = after.changed_folders(before)
    sides = ((store.trees.files(after, f), store.trees.files(before, f)) for f in filter(holds_notes, changed))
    if META in changed and store.meta_of(after).links != store.meta_of(before).links:
        remedy = "`memsync unlink DIR` parts projects, and `memsync link DIR KEY` joins them."
        raise MemsyncError("usage", last.id[:10], "the last commit joined or parted projects", remedy)
    if META in changed and any(is_mass_deletion(*pair) for pair in sides):
        cause = (
            "the last commit moved projects into the store, so reversing it would delete their notes on every device"
        )
        remedy = f"`memsync uninstall` puts memory back. If you do mean it, run `memsync undo {last.id[:10]}`."
        raise MemsyncError("usage", last.id[:10], cause, remedy)
    if sum(map(is_setup, after.folders.keys() - before.folders.keys())) > 1:
        cause = "the last commit began to carry a set-up, so reversing it would delete those files on every device"
        remedy = f"`memsync carry --off` stops carrying. If you do mean it, run `memsync undo {last.id[:10]}`."
        raise MemsyncError("usage", last.id[:10], cause, remedy)
    return last
