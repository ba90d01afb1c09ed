"""The one way in which memsync changes a folder of notes."""

import errno
import os
import shutil
import stat
import sys
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import BinaryIO, NamedTuple

from memsync.disk import atomic
from memsync.disk.names import TOO_LARGE, windows_refuses
from memsync.disk.scan import Scan
from memsync.errors import describe
from memsync.notes.blob import INDEX_FILES, MAX_FILE_BYTES, Blob, Files, ancestors, differing, overlay
from memsync.notes.folder import MergedFolder
from memsync.notes.header import modified_time

Merge = Callable[[Files, Files, Files], MergedFolder]
Dated = Callable[[Blob], float | None]
_ATTEMPTS = 20
_SECOND_NS = 1_000_000_000


def undated(blob: Blob) -> None:
    """Knows no note's time."""


class Reconciled(NamedTuple):
    """`behind` gives the reason for each path whose change could not be made, and is still owed."""

    overlaps: list[str]
    behind: dict[str, str]


def reconcile(scan: Scan, base: Files, target: Files, merge: Merge, now: float, dated: Dated) -> Reconciled:
    """Make in a scanned folder the change from `base` to `target`, merging with whatever else has changed there.

    Doing it twice doubles nothing, which is how a killed run resumes. `dated` gives the time of a note
    that does not state one.
    """
    folder, outcome = scan.folder, Reconciled([], {})
    wanted = differing(base, target)
    try:
        for leftover in scan.leftovers:
            atomic.remove(leftover)
        disk = scan.files
        for path in wanted:
            if reason := scan.hidden(path):
                outcome.behind[path] = reason
            elif _is_refused(folder, path):
                outcome.behind[path] = "Windows cannot hold this name"
            elif path in target and len(target[path].data) > scan.largest_file:
                outcome.behind[path] = scan.too_large
        ours = {**disk, **{path: blob for path, blob in base.items() if scan.hidden(path)}}
        target = overlay(target, {path: base.get(path) for path in outcome.behind})
        _Writer(scan, now, dated, merge, outcome).apply(base, ours, target)
        if not scan.missing or os.path.isdir(folder):
            atomic.sync_folder(folder)
    except OSError as error:
        outcome.behind.update(dict.fromkeys(wanted, describe(error)))
    return outcome


def _is_refused(folder: str, path: str) -> bool:
    return sys.platform == "win32" and windows_refuses(f"{os.path.basename(folder)}/{path}")


def plant(folders: Mapping[str, Files], now: float, dated: Dated) -> set[str]:
    """`reconcile` for many folders that do not exist yet: each is built aside, and appears whole.

    Returns the folders that were made. Any other, for whatever reason, is left to `reconcile`.
    """
    built = {}
    with atomic.batch(sum(map(len, folders.values()))):
        for folder, files in folders.items():
            shutil.rmtree(aside := atomic.temporary_for(folder), ignore_errors=True)
            try:
                if files and not os.path.lexists(folder) and not any(_is_refused(folder, path) for path in files):
                    _build(aside, files, now, dated)
                    built[folder] = aside
            except OSError:
                shutil.rmtree(aside, ignore_errors=True)
    with atomic.batch(len(built)):
        for folder, aside in list(built.items()):
            try:
                atomic.replace(aside, folder)
            except OSError:  # Claude Code has just made it.
                shutil.rmtree(built.pop(folder), ignore_errors=True)
    return set(built)


def _build(aside: str, files: Files, now: float, dated: Dated) -> None:
    locations = {os.path.join(aside, *path.split("/")): blob for path, blob in files.items()}
    directories = {os.path.dirname(location) for location in locations}
    for directory in directories:
        atomic.make_folder(directory)
    for location, blob in locations.items():
        if len(blob.data) > MAX_FILE_BYTES:
            raise OSError(errno.EFBIG, TOO_LARGE)
        atomic.create(location, [blob.data])
        if blob.executable:
            _set_mode(location, os.stat(location), blob)
        os.utime(location, (now, _age(blob, now, dated)))
    for directory in directories:
        atomic.sync_folder(directory)
    if set(Scan(aside).paths) != files.keys():
        raise OSError(errno.EINVAL, "This disk changed a name")


def _set_mode(location: str, like: os.stat_result, blob: Blob) -> None:
    """Give a file another's mode, with a blob's executable bit for whoever may read it."""
    mode = stat.S_IMODE(like.st_mode)
    if blob.executable is not None and blob.executable != bool(mode & stat.S_IXUSR):
        mode = mode | (mode & 0o444) >> 2 if blob.executable else mode & ~0o111
    os.chmod(location, mode)


def _age(blob: Blob, now: float, dated: Dated) -> float:
    """Claude Code tells the model a note's age from its mtime."""
    return max(0, min(now, blob.mtime or modified_time(blob.data) or dated(blob) or now))


class _Writer:
    def __init__(self, scan: Scan, now: float, dated: Dated, merge: Merge, outcome: Reconciled) -> None:
        self.scan, self.now, self.dated, self.merge, self.outcome = scan, now, dated, merge, outcome

    def apply(self, base: Files, disk: Files, target: Files) -> None:
        merged, overlaps = self.merge(base, disk, target)
        self.outcome.overlaps.extend(overlaps)
        changed = differing(disk, merged)
        removals = [path for path in changed if path not in merged]
        # New files go first. The index goes last, so that it never names a note that is not there yet.
        writes = sorted(set(changed) - set(removals), key=lambda path: (path in INDEX_FILES, path in disk, path))
        disk = dict(disk)
        twins = {path.casefold(): path for path in removals}
        staying = {folder for path in merged for folder in ancestors(path)} if twins else set()
        for path in writes:
            if (twin := twins.get(path.casefold())) and path not in disk and self._respell(twin, path, staying):
                disk[path] = disk.pop(twin)
                removals.remove(twin)
        # Text that moves to another name is written before it is removed, unless its old self is in the way.
        occupied = {folder for path in removals for folder in ancestors(path)}
        waiting = [path for path in writes if path in occupied or not set(ancestors(path)).isdisjoint(removals)]
        stranded = None  # Why text that only this disk has could not be written under its new name.
        for path in [path for path in writes if path not in waiting] + removals + waiting:
            if stranded and disk.get(path) != base.get(path):
                self.outcome.behind[path] = stranded
                continue
            try:
                self._change(path, disk.get(path), merged.get(path), _ATTEMPTS)
            except OSError as error:
                self.outcome.behind[path] = describe(error)
                if path not in disk and merged.get(path) != target.get(path):
                    stranded = describe(error)

    def _respell(self, old: str, new: str, staying: set[str]) -> bool:
        """Rename a file in case alone, on a disk where both spellings are the same file.

        Its folders are renamed too, unless other files are `staying` under their old spelling.
        """
        source, target = self.scan.locate(old), self.scan.locate(new)
        if not (os.path.exists(target) and os.path.samefile(source, target)):
            return False
        steps = [
            pair for pair in zip([*ancestors(old), old], [*ancestors(new), new], strict=True) if pair[0] != pair[1]
        ]
        if any(before in staying for before, _ in steps):
            return False
        for before, after in steps:
            source, target = self.scan.locate(before), self.scan.locate(after)
            atomic.replace(source, target)
            if self._is_twin(after):  # Some disks take that for no change. A kill here leaves a visible copy.
                atomic.replace(source, detour := atomic.unused_name(f"{target}.renaming"))
                atomic.replace(detour, target)
        return True

    def _is_twin(self, path: str) -> bool:
        """Whether this disk takes a path, or a folder on the way to it, for one that is spelled otherwise."""
        for part in (*ancestors(path), path):
            directory, name = os.path.split(location := self.scan.locate(part))
            if os.path.lexists(location) and name not in os.listdir(directory):
                return name not in (unicodedata.normalize("NFC", found) for found in os.listdir(directory))
        return False

    def _change(self, path: str, seen: Blob | None, wanted: Blob | None, attempts: int) -> None:
        """Turn `seen` into `wanted`, merging in what Claude Code writes meanwhile: it takes no lock."""
        if seen == wanted:
            return
        if reason := self.scan.hidden(path):
            raise OSError(errno.EPERM, reason)
        if not attempts:
            raise OSError(errno.EBUSY, "Another program keeps changing it")
        if seen is None and self._is_twin(path):
            raise OSError(errno.EEXIST, "This disk cannot tell its name from another's")
        # Each try looks at the old file afresh: whoever held it open may have been writing.
        swapped, found = atomic.patiently(lambda: self._swap(self.scan.locate(path), seen, wanted))
        if found == seen:
            return
        merged, overlaps = self.merge(*(overlay({}, {path: blob}) for blob in (seen, found, wanted)))
        self.outcome.overlaps.extend(overlaps)
        for aside in merged.keys() - {path}:
            self._change(aside, None, merged[aside], attempts - 1)
        self._change(path, wanted if swapped else found, merged.get(path), attempts - 1)

    def _swap(self, location: str, seen: Blob | None, wanted: Blob | None) -> tuple[bool, Blob | None]:
        """Put `wanted` in place if `seen` is still there. Returns whether it was, and the old file's last content."""
        if seen is not None:
            seen.data  # noqa: B018 - a late write is merged against these bytes, which the swap takes off the disk.
        elif os.path.isdir(location):
            os.rmdir(location)
        with ExitStack() as stack:
            if wanted is not None:
                temporary = stack.enter_context(atomic.staged(atomic.temporary_for(location), [wanted.data]))
            try:
                old = stack.enter_context(open(location, "rb", buffering=0))
            except (FileNotFoundError, NotADirectoryError):
                if seen is not None or wanted is None:
                    return False, None
                if wanted.executable:
                    _set_mode(temporary, os.stat(temporary), wanted)
                os.utime(temporary, (self.now, _age(wanted, self.now, self.dated)))
                if _create(temporary, location):
                    if os.path.dirname(location) != self.scan.folder:
                        atomic.sync_folder(os.path.dirname(location))
                    return True, None
                return False, Blob.of(atomic.read(location) or b"")
            if wanted is not None:
                self._inherit(temporary, os.fstat(old.fileno()), wanted)
            if (found := _content(old)) != seen:
                return False, found
            if sys.platform == "win32":  # An open file cannot be replaced there, by us or under a writer.
                old.close()
            elif not os.path.samestat(os.fstat(old.fileno()), os.stat(location)):
                return False, Blob.of(atomic.read(location) or b"")
            if wanted is not None:
                os.replace(temporary, location)
            else:
                os.unlink(location)
            # Not an error to raise here: the old file may hold a late write that nothing else has.
            with suppress(OSError):
                atomic.sync_folder(os.path.dirname(location))
                if wanted is None:
                    self._prune(os.path.dirname(location))
            return True, seen if old.closed else _content(old)

    def _inherit(self, temporary: str, old: os.stat_result, wanted: Blob) -> None:
        _set_mode(temporary, old, wanted)
        # Unless the mtime rises, an open conversation overwrites what just arrived.
        mtime = max(int(_age(wanted, self.now, self.dated) * _SECOND_NS), old.st_mtime_ns + _SECOND_NS + 1000)
        os.utime(temporary, ns=(mtime, mtime))

    def _prune(self, directory: str) -> None:
        while len(directory) > len(self.scan.folder):
            os.rmdir(directory)
            directory = os.path.dirname(directory)


def _content(file: BinaryIO) -> Blob:
    file.seek(0)
    return Blob.of(file.read())


def _create(temporary: str, location: str) -> bool:
    """Give a staged file its name, unless something has just taken it."""
    try:
        os.link(temporary, location)
    except FileExistsError:
        return False
    except OSError:  # FAT and some network drives have no hard links.
        os.rename(temporary, location)
    return True
