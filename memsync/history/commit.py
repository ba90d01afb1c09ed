"""Scan, index, commit."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from memsync.device.device import Device
from memsync.device.findings import change
from memsync.disk import atomic
from memsync.disk.names import is_accepted
from memsync.disk.scan import Scan
from memsync.disk.state import NOTHING
from memsync.errors import describe
from memsync.history.checkout import advance
from memsync.history.messages import create_commit
from memsync.keys.meta import Records
from memsync.notes.blob import INDEX, Blob, Files, differing, is_note, overlay
from memsync.notes.guard import MANY_NOTES, Staging, stage, vanished_files
from memsync.notes.header import is_misencoded
from memsync.notes.index import has_authored_text
from memsync.notes.secrets import blank_secrets
from memsync.progress import counted
from memsync.reports import Problem
from memsync.store.layout import with_marker, with_records
from memsync.store.merge import relocate
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, PROJECTS, SETUP, Snapshot, holds_notes, is_shelf, join, kind_of, project_folder
from memsync.wording import plural, quote

Closed = Callable[[str], bool]


class Consent(NamedTuple):
    """What may be committed beyond the usual, and what may not."""

    # By path in the store, the digests of the secrets that the person has let pass.
    secrets: Mapping[str, Collection[str]] = NOTHING
    # Which folders' changes are not this device's to commit, though their whole removal is.
    is_closed: Closed = lambda folder: False


def is_open(is_closed: Closed, folder: str) -> bool:
    """Whether a folder has notes that this device may change. An ignored project's would be sent."""
    return holds_notes(folder) and not is_closed(project_folder(folder))


def store_folders(device: Device, store: Store) -> list[str]:
    """Every folder of notes, on disk or committed, that no link has vacated."""
    folders, shelves = set(filter(holds_notes, store.snapshot.folders)), [PROJECTS, SETUP]
    for shelf in shelves:
        for name in atomic.names_in(device.layout.in_store(shelf)):
            folder = f"{shelf}/{name}"
            if folder not in folders and is_accepted(name) and os.path.isdir(device.layout.in_store(folder)):
                if is_shelf(tuple(folder.split("/"))):
                    shelves.append(folder)
                else:
                    folders.add(folder)
    return sorted({GLOBAL, *folders, *device.touched} - store.meta.vacated().keys())


def commit(
    device: Device,
    store: Store,
    folders: Iterable[str],
    consent: Consent,
    records: Records | None = None,
    trailers: Iterable[str] = (),
) -> None:
    """Commit what changed in some folders, with any records of `meta/`."""
    snapshot, folders = store.snapshot, sorted(set(folders) - store.meta.vacated().keys())
    staged: dict[str, Mapping[str, Blob | None]] = {}
    for folder in counted(device.progress, "Scanning", folders):
        try:
            if taken := _take(device, store, folder, consent):
                snapshot = store.trees.with_files(snapshot, {folder: taken.files})
                staged[folder] = taken.changes
        except OSError as error:
            problem = Problem("unreadable", device.shown(folder), describe(error), "Run `memsync sync` again.")
            device.findings.problems_of(("held", folder), [problem])
    if store.marker(snapshot) is None:
        snapshot = with_marker(store.trees, snapshot, {})
    verb = "update" if staged else "record projects"
    waiting = device.state.value.overlaps
    named = {join(folder, path) for folder, changes in staged.items() for path in changes}.intersection(waiting)
    publish(device, store, with_records(store.trees, snapshot, records or {}), verb, named, staged, trailers)
    device.state.update(overlaps=tuple(path for path in device.state.value.overlaps if path not in named))
    device.touched.difference_update(folders, store.meta.vacated())


def publish(
    device: Device,
    store: Store,
    snapshot: Snapshot,
    verb: str,
    overlaps: Collection[str] = (),
    staged: Mapping[str, Mapping[str, Blob | None]] | None = None,
    trailers: Iterable[str] = (),
) -> bool:
    """Commit a snapshot and check it out, moving whatever its links vacate. Returns whether `HEAD` moved."""
    trees = store.trees
    vacated = store.meta_of(snapshot).vacated()
    if not vacated.keys().isdisjoint(snapshot.folders):
        snapshot, more = relocate(trees, snapshot, vacated)
        overlaps = [*overlaps, *more]
    if snapshot == store.snapshot:
        if staged and store.head:  # An edit that the index undoes: a generated line was removed.
            advance(device, store, store.head, staged)
        return False
    target = create_commit(device, store, snapshot, [store.head], verb, overlaps, trailers)
    changes = {path: change(path, old, new) for path, old, new in trees.changes(store.snapshot, snapshot)}
    advance(device, store, target, staged)
    device.findings.committed.update(changes)
    device.findings.overlaps.update(overlaps)
    return True


class _Taken(NamedTuple):
    changes: Mapping[str, Blob | None]  # What was found on disk.
    files: Files  # The folder to commit, with its index in step.


def is_settled(device: Device, snapshot: Snapshot, folder: str, scan: Scan) -> bool:
    """Whether a folder is known to be as a snapshot has it, with no need to read either."""
    return bool(device.cache.get("settled", folder) == (scan.digest, snapshot.folders.get(folder)))


def _take(device: Device, store: Store, folder: str, consent: Consent) -> _Taken | None:
    scan, tree = device.scan(folder), store.snapshot.folders.get(folder)
    if (scan.missing and tree is None) or not (is_open(consent.is_closed, folder) or scan.missing):
        return None
    behind, held = device.sync.value.owed.get(folder, {}), device.state.value.held_deletions
    if not behind and folder not in held and is_settled(device, store.snapshot, folder, scan):
        return None
    for leftover in scan.leftovers:
        device.disk.remove(leftover)
    committed, kind = store.files(folder), kind_of(folder)
    may_delete = device.may_delete(device.layout.in_store(folder))
    staging = stage(
        committed,
        scan.files,
        unknown=lambda path: path in behind or scan.hidden(path),
        held_before=held.get(folder, ()),
        allow_deletes=may_delete,
        allowed=lambda path: consent.secrets.get(join(folder, path), ()),
        is_too_much=kind.is_mass_deletion,
    )
    held = {**held, folder: tuple(staging.vanished)}
    device.state.update(held_deletions={name: paths for name, paths in held.items() if paths})
    device.findings.problems_of(("held", folder), _holds(device, folder, scan, staging))
    edited = overlay(committed, staging.changes)
    files = kind.indexed(edited, [committed, *_before_git(store, folder)])
    if staging.changes and store.head and kind.has_index:
        if not may_delete:
            _say_what_vanished(device, folder, committed, edited, store.head)
        _say_what_is_misencoded(device, folder, staging.changes)
    if staging.changes or files != committed:
        return _Taken(staging.changes, files)
    if (stamp := scan.stamp) and not (scan.unread or scan.leftovers) and not differing(committed, scan.files):
        device.cache.put("settled", folder, (stamp, tree))
    return None


def deletion_notice(device: Device, folder: str, cause: str, commit: str) -> Problem:
    """The notice of notes that are gone from a folder, and that a commit still has."""
    remedy = f"To bring them back, run `memsync restore {quote(device.shown(folder))} --from {commit[:10]}`."
    return Problem("deleted", device.shown(folder), cause, remedy)


def _say_what_vanished(device: Device, folder: str, before: Files, after: Files, head: str) -> None:
    """Another program may have done it, and nobody would know."""
    vanished = vanished_files(before, after)
    if (notes := sum(map(is_note, vanished))) >= MANY_NOTES:
        cause = f"{notes} of its {sum(map(is_note, before))} notes were deleted here"
        device.findings.notice(deletion_notice(device, folder, cause, head))
    if INDEX in vanished and has_authored_text(before):
        shown, cause = device.shown(join(folder, INDEX)), "it was deleted or emptied, so only generated entries remain"
        remedy = f"To bring its text back, run `memsync restore {quote(shown)} --from {head[:10]}`."
        device.findings.notice(Problem("deleted", shown, cause, remedy))


def _say_what_is_misencoded(device: Device, folder: str, changes: Mapping[str, Blob | None]) -> None:
    for path, blob in changes.items():
        if blob and is_note(path) and is_misencoded(blob.data):
            cause = "it is not saved as UTF-8, so it syncs as it is but the index cannot describe it"
            device.findings.notice(Problem("encoding", device.shown(join(folder, path)), cause, "Save it as UTF-8."))


def _before_git(store: Store, folder: str) -> list[Files]:
    """The folder before the latest commits made with plain git, which did not look after the index."""
    commits = store.commits
    if store.head is None or commits[store.head].ours:
        return []
    last = next((commit for commit in commits.walk(store.head) if commit.ours), None)
    return [commits.trees.files(commits.snapshot(last.id), folder)] if last else []


def _holds(device: Device, folder: str, scan: Scan, staging: Staging) -> list[Problem]:
    problems = []
    for path, reason in scan.unread.items():
        remedy = "It stays on this device only. Change that or move it away, then run `memsync sync`."
        problems.append(Problem("held", device.shown(join(folder, path)), f"held: {reason}", remedy))
    for path, secrets in staging.secrets.items():
        shown = blank_secrets(device.shown(join(folder, path)))
        remedy = f"Take it out, or run `memsync allow {quote(shown)}`."
        named = ", ".join(dict.fromkeys(f"line {secret.line} looks like {secret.kind}" for secret in secrets))
        problems.append(Problem("secret", shown, f"held: {named}", remedy))
        device.findings.secrets[join(folder, path)] = (problems[-1], tuple(secret.digest for secret in secrets))
    if staging.vanished:
        notes = sum(map(is_note, staging.vanished))
        count = plural(notes, "note") if notes else plural(len(staging.vanished), "file")
        remedy = "Run `memsync restore` to undo that, or `memsync sync --allow-deletes` to delete everywhere."
        how = " at once" if any(map(is_note, scan.files)) else ", leaving none"
        problems.append(Problem("deletions", device.shown(folder), f"held: {count} vanished{how}", remedy))
    return problems
