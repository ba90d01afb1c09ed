"""The one boundary at which a run changes files. A dry run swaps in a disk that records."""

from collections.abc import Callable, Mapping
from typing import ParamSpec

from memsync.disk import atomic
from memsync.disk.cache import Cache
from memsync.disk.reconcile import Dated, Merge, Reconciled, plant, reconcile, undated
from memsync.disk.scan import Scan
from memsync.notes.blob import Blob, Files
from memsync.notes.kinds import NOTES, FolderKind

P = ParamSpec("P")


class Disk:
    """The real disk."""

    is_dry = False

    def __init__(self, cache: Cache, clock: Callable[[], float]) -> None:
        self._cache, self._clock = cache, clock
        # For the gate: the files that this run depends on, and the folders whose every entry it does.
        self.files: set[str] = set()
        self.folders: set[str] = set()

    def do(self, action: Callable[P, object], *arguments: P.args, **options: P.kwargs) -> None:
        """Make a change that the run does not read back."""
        action(*arguments, **options)

    def read(self, path: str) -> bytes | None:
        """A file's bytes, or None if there is no such file."""
        self.files.add(path)
        return atomic.read(path)

    def write(self, path: str, data: bytes, mode: int | None = None) -> None:
        """Write a file that only memsync writes."""
        atomic.write(path, data, mode)

    def edit(self, path: str, change: Callable[[bytes | None], bytes | None]) -> None:
        """Change a file that others write too. None stands for no file, both ways."""
        atomic.edit(path, change)

    def remove(self, path: str) -> None:
        """Remove a file, if it is there."""
        atomic.remove(path)

    def replace(self, source: str, target: str) -> None:
        """Rename a file over another."""
        atomic.replace(source, target)

    def scan(self, folder: str, *, deep: bool = True, kind: FolderKind = NOTES, only: str = "") -> Scan:
        """A folder as it is now, or `only` the file of that name in it."""
        scan = Scan(folder, self._cache, deep=deep, kind=kind, only=only)
        self.files.update(scan.looked_for)
        self.folders.update(scan.listed)
        return scan

    def reconcile(
        self,
        folder: str,
        before: Files,
        after: Files,
        *,
        merge: Merge | None = None,
        dated: Dated = undated,
        deep: bool = True,
        kind: FolderKind = NOTES,
    ) -> Reconciled:
        """Make a change in a folder of notes, merging with whatever else has changed there."""
        if before == after:
            return Reconciled([], {})
        return self._merge_into(self.scan(folder, deep=deep, kind=kind), before, after, merge or kind.merge, dated)

    def _merge_into(self, scan: Scan, before: Files, after: Files, merge: Merge, dated: Dated) -> Reconciled:
        return reconcile(scan, before, after, merge, self._clock(), dated)

    def plant(self, folders: Mapping[str, Files], dated: Dated = undated) -> set[str]:
        """Make many new folders at once. Returns those that were made; the rest are for `reconcile`."""
        return plant(folders, self._clock(), dated)


class DryDisk(Disk):
    """A disk that writes nothing, and shows what it was asked to write to whoever reads it."""

    is_dry = True

    def __init__(self, cache: Cache, clock: Callable[[], float]) -> None:
        super().__init__(cache, clock)
        self._files: dict[str, bytes | None] = {}
        self._folders: dict[str, dict[str, Blob]] = {}

    def do(self, action: Callable[P, object], *arguments: P.args, **options: P.kwargs) -> None:
        pass

    def read(self, path: str) -> bytes | None:
        return self._files[path] if path in self._files else super().read(path)

    def write(self, path: str, data: bytes, mode: int | None = None) -> None:
        self._files[path] = data

    def edit(self, path: str, change: Callable[[bytes | None], bytes | None]) -> None:
        self._files[path] = change(self._files[path] if path in self._files else atomic.read_limited(path))

    def remove(self, path: str) -> None:
        self._files[path] = None

    def replace(self, source: str, target: str) -> None:
        self._files[target], self._files[source] = self.read(source), None

    def scan(self, folder: str, *, deep: bool = True, kind: FolderKind = NOTES, only: str = "") -> Scan:
        scan = super().scan(folder, deep=deep, kind=kind, only=only)
        if folder in self._folders and not only:
            scan.imagine(self._folders[folder])
        return scan

    def _merge_into(self, scan: Scan, before: Files, after: Files, merge: Merge, dated: Dated) -> Reconciled:
        self._folders[scan.folder], overlaps = merge(before, scan.files, after)
        return Reconciled(overlaps, {})

    def plant(self, folders: Mapping[str, Files], dated: Dated = undated) -> set[str]:
        return set()
