"""The pairs of a project: the folders that Claude Code uses without a pointer, each with the store's."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from memsync.checkouts.roots import git_dir, submodule_of, worktrees
from memsync.claude.paths import native_folder
from memsync.device.device import Device
from memsync.disk.moving import move_folder
from memsync.history.checkout import disk_base
from memsync.keys.names import fold
from memsync.notes.blob import Files
from memsync.notes.folder import common_parts, merge_folder, sweep_base
from memsync.notes.guard import is_mass_deletion
from memsync.pairs.bases import base_of, base_stamp, forget, has_base, put_back, start_from
from memsync.pairs.pair import Kind, Pair, Side
from memsync.pairs.sync import give_out, is_taken_in, take_in
from memsync.projects.places import Place
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.store.trees import join

_TRY_AGAIN = "It stays where it is. Put that right, then run `memsync sync`."


def native_pair(device: Device, place: Place, native: str, folder: str) -> Pair:
    """A base says what a project has been given, so each place has its own, and a new key starts afresh."""
    id, inside = f"{place.id}\0{fold(place.key or '')}", device.layout.in_store(folder)
    return Pair(id, native, inside, kind=Kind(is_native=True))


def other_natives(place: Place) -> list[str]:
    """A submodule's git directory, if it has worktrees: Claude Code names their memory after that, pointer or not."""
    own = git_dir(place.directory) if place.seen.is_checkout and os.path.isfile(f"{place.directory}/.git") else None
    return [own] if own and submodule_of(own) and worktrees(place.directory) else []


def native_folders(claude_dirs: Sequence[str], place: Place) -> list[str]:
    """A place's own native folder in each config directory that has run there, or else in the first."""
    folders = [native_folder(claude_dir, place.directory) for claude_dir in claude_dirs]
    used = {os.path.realpath(os.path.dirname(path)): path for path in reversed(folders)}
    own = [path for path in folders if path in used.values() and os.path.isdir(os.path.dirname(path))] or folders[:1]
    return own + [native_folder(claude_dir, other) for other in other_natives(place) for claude_dir in claude_dirs[:1]]


def report(device: Device, source: str, left: Mapping[str, str], what: str, remedy: str = _TRY_AGAIN) -> None:
    """Say which files of a folder were not copied."""
    shown = device.layout.shorten(source)
    problems = [Problem("unreadable", join(shown, path), f"{what}: {why}", remedy) for path, why in left.items()]
    device.findings.problems_of((what, source), problems)


def fill_native(device: Device, store: Store, pair: Pair, folder: str) -> bool:
    """Bring a native folder up to a folder of the store, as it is on disk. Returns whether all of it is there."""
    scan, is_held = device.scan(folder), folder in device.state.value.held_deletions

    def inside() -> Side:
        committed = disk_base(store, device.sync.value.owed, folder)
        if is_held or is_mass_deletion(committed, scan.files):  # They are not deletions yet.
            return Side(merge_folder(sweep_base(committed, scan.files), scan.files, committed).files)
        return Side({**{path: blob for path, blob in committed.items() if scan.hidden(path)}, **scan.files})

    version = (scan.stamp, store.snapshot.folders.get(folder), is_held) if scan.stamp else None
    left = give_out(device, pair, inside, version).left
    report(device, pair.outside, left, "not copied from the store")
    return not left


def drain_pair(device: Device, folder: str, destination: str) -> Pair:
    """Here the outside is a folder of the store that this device may not commit, and the base is what is committed."""
    return Pair(f"drain\0{destination}", device.layout.in_store(folder), destination, kind=Kind(is_native=True))


def drain(device: Device, store: Store, folder: str, destinations: Mapping[str, Pair | None]) -> None:
    """Move what is not committed in a folder of the store to other folders.

    A destination's own pair says what it has been given before, which is all there is to go by if history was lost.
    """
    scan, committed = device.scan(folder), disk_base(store, device.sync.value.owed, folder)
    pairs = [drain_pair(device, folder, destination) for destination in destinations]
    if not scan.missing and (scan.files != committed or any(base_stamp(device, pair) is None for pair in pairs)):
        for pair, own in zip(pairs, destinations.values(), strict=True):
            if not has_base(device, pair):
                given = _share(device, own, committed, scan.files) if own else {}
                start_from(device, pair, {**common_parts(given, scan.files), **committed})
        for pair, outcome in zip(pairs, take_in(device, pairs), strict=True):
            left = {path: reason for path, reason in outcome.left.items() if not scan.hidden(path)}
            report(device, pair.inside, left, "not copied from the store")
            if left:
                return
        forget(device, pairs[1:])  # Once the folder is put back, they would read that as an edit.
        put_back(device, pairs[0])
        if give_out(device, pairs[0], lambda: Side(committed)).left:
            return
    forget(device, pairs)


def _share(device: Device, pair: Pair, committed: Files, edited: Files) -> Files:
    """A pair's base, which gains the committed version of each edited file that is about to reach its outside."""
    outside = device.disk.scan(pair.outside).files
    given = base_of(device, pair, outside).files
    if new := {p: blob for p, blob in committed.items() if p not in outside and edited.get(p, blob) != blob}:
        start_from(device, pair, {**given, **new})
    return given


def backup_label(name: str) -> str:
    """What a retired folder is called in `backups/`."""
    return name.lstrip("-")[-120:]


def retire(device: Device, source: str, pairs: Sequence[Pair]) -> None:
    """Move a swept folder to `backups/`, and empty the bases of its pairs."""
    if os.path.islink(source) or os.listdir(source):
        parent, name = os.path.split(source)
        backup = device.backup_path(backup_label(os.path.basename(parent) if name == "memory" else name))
        before = device.disk.scan(source)
        bases = {pair: base_of(device, pair, before.files).files for pair in pairs if not is_taken_in(device, pair)}
        move_folder(source, backup)
        after = device.disk.scan(backup)
        if not os.path.islink(backup):
            for pair in bases if before.stamp and before.stamp == after.digest else pairs:
                _take_in_late(device, pair, backup, after.files, bases.get(pair))
    else:
        with suppress(OSError):
            os.rmdir(source)
    forget(device, pairs)


def _take_in_late(device: Device, pair: Pair, backup: str, files: Files, base: Files | None) -> None:
    """Take from a retired folder what was written there since the sweep."""
    base = base_of(device, pair, files).files if base is None else base
    if any(base.get(path) != blob for path, blob in files.items()):
        start_from(device, moved := pair._replace(outside=backup), base)
        report(device, backup, take_in(device, [moved])[0].left, "not copied", "Copy it to the store by hand.")
        forget(device, [moved])


def bring_uncommitted(device: Device, store: Store, old: str | None, folder: str) -> None:
    """A project that leaves a folder which lives on takes along what is held there."""
    if old and old not in store.meta.vacated():
        disk = device.scan(old).files
        device.change(folder, sweep_base(store.files(old), disk), disk)
