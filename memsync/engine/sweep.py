"""Carrying notes between the store and the folders that Claude Code uses without a pointer."""

import os
from collections.abc import Mapping
from contextlib import suppress

from memsync.claude.paths import native_folder
from memsync.disk import atomic
from memsync.disk.names import TOO_LARGE
from memsync.disk.reconcile import Merge, plant
from memsync.disk.scan import ODD_NAME, SYMLINK, Scan
from memsync.engine.bases import Base
from memsync.engine.checkout import PLANTED_AT_ONCE, disk_base, has_held_deletions
from memsync.engine.places import Place
from memsync.engine.session import Session
from memsync.errors import describe
from memsync.notes.blob import Files, overlay
from memsync.notes.folder import common_parts, merge_again, merge_folder, sweep_base
from memsync.reports import Problem
from memsync.store.trees import join

_TRY_AGAIN = "It stays where it is. Put that right, then run `memsync sync`."


def sweep(session: Session, source: str, recipient: str, folder: str) -> bool:
    """Merge what changed in a source folder into a folder of the store. Returns whether all of it is there."""
    base, scan = Base(session, source, recipient), session.scan(source)
    if _is_swept(session, scan, base):
        return True
    try:
        old: Files = base.load(scan.files)
        if interrupted := base.proposed(scan.files):
            old, _ = _take(session, base, old, interrupted, folder, merge_again)
        # What cannot be read keeps its old base, and is taken next time.
        _, left = _take(session, base, old, {**scan.files, **{p: old[p] for p in old if scan.hidden(p)}}, folder)
        left |= _carry_over(session, scan, session.layout.in_store(folder))
    except OSError as error:
        left = {"": describe(error)}
    _report(session, source, left, "not copied to the store")
    if not left:
        _note_swept(session, scan, base)
    return not left


def _is_swept(session: Session, scan: Scan, base: Base) -> bool:
    return bool(scan.stamp) and session.cache.get("swept", base.path) == (scan.stamp, base.stamp())


def _note_swept(session: Session, scan: Scan, base: Base) -> None:
    if scan.stamp and not scan.unread and (stamp := base.stamp()):
        session.cache.put("swept", base.path, (scan.stamp, stamp))


def _take(
    session: Session, base: Base, old: Files, new: Files, folder: str, merge: Merge = merge_folder
) -> tuple[Files, dict[str, str]]:
    """Merge a source's change into the store. Returns the new base, and why any path could not be written."""
    if old == new and not base.proposed(new):
        return old, {}
    base.propose(new)
    left = session.change_folder(folder, sweep_base(old, new), new, merge=merge)
    if left:
        base.propose(new := overlay(new, {path: old.get(path) for path in left}))
    base.confirm()
    return new, left


def first_copies(session: Session, jobs: list[tuple[str, str, str]]) -> None:
    """Do at once, which is much quicker, the sweeps whose folder of the store does not exist yet.

    Each job is a source, a recipient and a folder. `sweep` then finds nothing left to do.
    """
    new = {session.layout.in_store(job[2]): job for job in jobs if job[2] not in session.snapshot.folders}
    bases = {path: Base(session, *job[:2]) for path, job in new.items() if not os.path.lexists(path)}
    paths = [path for path, base in bases.items() if session.writable and not base.exists()]
    for start in range(0, len(paths), PLANTED_AT_ONCE):
        session.progress("Copying", start, len(paths))
        scans = {path: session.scan(new[path][0]) for path in paths[start : start + PLANTED_AT_ONCE]}
        with atomic.batch(len(scans)):  # A torn base reads as empty.
            for path, scan in scans.items():
                if scan.files:
                    bases[path].propose(scan.files)
        planted = plant({path: scan.files for path, scan in scans.items()}, session.now())
        with atomic.batch(len(planted)):
            for path in planted:
                session.touched.add(new[path][2])
                bases[path].confirm()
                _note_swept(session, scans[path], bases[path])


def _report(session: Session, source: str, left: dict[str, str], what: str, remedy: str = _TRY_AGAIN) -> None:
    shown = session.layout.shorten(source)
    problems = [Problem("unreadable", join(shown, path), f"{what}: {why}", remedy) for path, why in left.items()]
    session.findings.problems_of(("copy", source), problems)


def _carry_over(session: Session, scan: Scan, destination: str) -> dict[str, str]:
    """Copy links, large files and odd names, which never sync but which Claude Code must see. Returns the rest."""
    import filecmp

    left = {}
    for path, reason in scan.unread.items():
        source, target = scan.locate(path), os.path.join(destination, *path.split("/"))
        if reason not in (SYMLINK, TOO_LARGE) and not (reason == ODD_NAME and os.path.isfile(source)):
            left[path] = reason
        elif os.path.lexists(target):
            with suppress(OSError):
                if (os.path.islink(source) and os.path.islink(target)) or filecmp.cmp(source, target):
                    continue
            left[path] = f"{reason}, and another file has its name"
        elif session.writable and reason != SYMLINK:
            atomic.copy_file(source, target)
        elif session.writable:
            atomic.make_folder(os.path.dirname(target))
            real, inside = os.path.realpath(source), os.path.realpath(scan.folder) + os.sep
            os.symlink(os.readlink(source) if real.startswith(inside) else real, target)
    return left


def retire(session: Session, source: str, recipients: list[tuple[str, str]]) -> None:
    """Move a swept folder to `backups/`, and empty its base for each recipient and folder of the store."""
    if not session.writable:
        return
    bases = [(Base(session, source, recipient), folder) for recipient, folder in recipients]
    if os.path.islink(source) or os.listdir(source):
        parent, name = os.path.split(source)
        backup = session.backup_path((os.path.basename(parent) if name == "memory" else name).lstrip("-")[-120:])
        atomic.move_folder(source, backup)
        late = Scan(backup)
        for base, folder in bases if not os.path.islink(backup) else ():
            # Something may have been written since the sweep.
            if not _is_swept(session, late, base) and (taken := base.load(late.files)) != late.files:
                left = session.change_folder(folder, sweep_base(taken, late.files), late.files)
                _report(session, backup, left, "not copied to the store", "Copy it there by hand.")
    else:
        with suppress(OSError):
            os.rmdir(source)
    for base, _ in bases:
        base.forget()


def native_folders(session: Session, place: Place) -> list[str]:
    """A place's own native folder in each config directory that has run there, or else in the first."""
    folders = [native_folder(claude_dir, place.directory) for claude_dir in session.claude_dirs]
    return [folder for folder in folders if os.path.isdir(os.path.dirname(folder))] or folders[:1]


def fill_native(session: Session, place: Place, folder: str, native: str) -> bool:
    """Bring a native folder up to a folder of the store. Returns whether all of it is there."""
    base, scan, there = (
        Base(session, native, place.recipient),
        session.scan(session.layout.in_store(folder)),
        session.scan(native),
    )
    committed = disk_base(session, folder)
    files = {**committed, **scan.files}
    if has_held_deletions(session, folder):  # They are not deletions yet.
        files = merge_folder(sweep_base(committed, scan.files), scan.files, committed).files
    old = base.load(there.files) if not there.missing else {}
    left = session.reconcile(native, {path: blob for path, blob in old.items() if path in there.files}, files).behind
    if (shared := overlay(files, {path: old.get(path) for path in left})) != old:
        base.save(shared)
    left |= _carry_over(session, scan, native)
    _report(session, native, left, "not copied from the store")
    return not left


def drain(session: Session, folder: str, destinations: Mapping[str, Base | None]) -> bool:
    """Move what is not committed in a folder of the store to other folders. Returns whether all of it moved.

    A destination's base says what it has been given before, which is all there is to go by if history was lost.
    """
    scan = session.scan(session.layout.in_store(folder))
    if scan.missing or (scan.stamp and session.cache.get("drained", folder) == scan.stamp):
        return True
    committed = disk_base(session, folder)
    edited = {**committed, **scan.files}
    stuck: dict[str, str] = {}
    for destination, base in destinations.items() if edited != committed else ():
        given = base.load(session.scan(destination).files) if base else {}
        old = {**common_parts(given, edited), **committed}
        left = session.reconcile(destination, sweep_base(old, edited), edited).behind
        _report(session, destination, left, "not copied from the store")
        stuck |= left
    if not stuck and scan.files != committed:
        stuck = session.reconcile(scan.folder, scan.files, committed).behind
    elif not stuck:
        session.cache.put("drained", folder, scan.stamp)
    return not stuck
