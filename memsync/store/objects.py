"""A repository's objects. New ones stay in memory until `flush`, which a dry run never calls."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from memsync.disk import atomic
from memsync.errors import DamagedError
from memsync.notes.blob import object_id
from memsync.progress import Progress, counted, untold
from memsync.store import loose, packs
from memsync.store.consolidate import consolidate
from memsync.store.loose import BLOB, COMMIT, KINDS, TAG, TREE
from memsync.store.sharing import PRIVATE, Sharing

__all__ = ["BLOB", "COMMIT", "KINDS", "TAG", "TREE", "Objects"]

# Each loose object costs two fsyncs, and a pack four.
_MAX_LOOSE_AT_ONCE = 16
_MAX_OPEN_PACKS = 16
_Found = tuple[int, bytes]


class Objects:
    """Reads are checked against the id, so damage shows as `DamagedError` and never as wrong text.

    Every `OSError` has a file name, which tells a failure of the store from one of a remote on a drive.
    """

    def __init__(self, git_dir: str, sharing: Sharing = PRIVATE, progress: Progress = untold) -> None:
        self.progress = progress
        self.folder, self._sharing = os.path.join(git_dir, "objects"), sharing
        # Fetched packs that are not in the repository: they are being checked, or this is a dry run.
        self.visiting: list[packs.Pack] = []
        self._new: dict[str, _Found] = {}
        self._written: dict[str, _Found] = {}  # What a run commits, it soon checks out and sends.
        self._packs: dict[str, packs.Pack] = {}
        self._open: set[packs.Pack] = set()

    @cached_property
    def _folders(self) -> list[str]:
        """Ours, and those that `git clone --shared` or `--reference` borrows from."""
        lines = os.fsdecode(atomic.read(os.path.join(self.folder, "info", "alternates")) or b"").splitlines()
        return [self.folder, *(os.path.join(self.folder, line) for line in lines if line and line[0] != "#")]

    def close(self) -> None:
        """Release the packs. Reading opens them again."""
        self._close_files()
        self._packs, self._written = {}, {}

    def _close_files(self) -> None:
        while self._open:
            self._open.pop().close()

    def _in_packs(self, id: bytes) -> _Found | None:
        for pack in (*self._packs.values(), *self.visiting):
            if id in pack:
                if pack not in self._open and len(self._open) >= _MAX_OPEN_PACKS:
                    self._close_files()
                self._open.add(pack)
                with suppress(FileNotFoundError):
                    return pack.read(id)
        return None

    def _search(self, id: str) -> _Found | None:
        """Consolidation may move an object meanwhile, so it is missing only if the packs stayed the same."""
        raw_id, listed = bytes.fromhex(id), list(self._packs)
        while True:
            if found := self._in_packs(raw_id):
                return found
            for folder in self._folders:
                if single := loose.read(folder, id):
                    return single
            stems = [stem for folder in self._folders for stem in packs.stems_in(folder)]
            if stems == listed:
                return None
            listed, before, self._packs = stems, self._packs, {}
            for stem in stems:
                with suppress(FileNotFoundError):
                    self._packs[stem] = before.get(stem) or packs.Pack.at(stem)

    def find(self, id: str) -> _Found | None:
        """An object's kind and bytes, or None if there is no such object."""
        if own := self._new.get(id) or self._written.get(id):
            return own
        try:
            with self.blamed():
                found = atomic.patiently(lambda: self._search(id))  # Another device may be renaming its file.
        except loose.TornError as error:
            raise DamagedError(self.folder, f"object {id[:10]} cannot be read") from error
        if found and object_id(KINDS.get(found[0], b""), found[1]) != id:
            raise DamagedError(self.folder, f"object {id[:10]} has the wrong content")
        return found

    def read(self, id: str, kind: int = BLOB) -> bytes:
        """The bytes of an object that must be there."""
        found = self.find(id)
        if found is None or found[0] != kind:
            raise DamagedError(self.folder, f"{KINDS[kind].decode()} {id[:10]} is missing")
        return found[1]

    def verify(self, ids: dict[str, int]) -> None:
        """Raise `DamagedError` unless some objects can all be read. A pack's checksums vouch for all that is in it."""
        vouched: set[bytes] = set()
        with suppress(OSError, loose.TornError):  # Reading each object will then say what is wrong.
            vouched = {id for stem in packs.stems_in(self.folder) for id in packs.Pack.at(stem).checked_ids()}
        for id, kind in counted(self.progress, "Checking", ids.items()):
            if bytes.fromhex(id) not in vouched:
                self.read(id, kind)

    def each(self, ids: dict[str, int]) -> Iterator[tuple[str, int, bytes]]:
        """Some objects, given with their kinds, one at a time."""
        return ((id, kind, self.read(id, kind)) for id, kind in counted(self.progress, "Packing", ids.items()))

    def records(self, ids: dict[str, int]) -> Iterator[packs.Record]:
        """Some objects, ready for a pack."""
        return (packs.record_of(*each) for each in self.each(ids))

    def add(self, kind: int, data: bytes, id: str | None = None) -> str:
        """Add an object, after everything that it refers to."""
        id = id or object_id(KINDS[kind], data)
        self._new.setdefault(id, (kind, data))
        return id

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Let an `OSError` that names no file name this repository."""
        try:
            yield
        except OSError as error:
            error.filename = error.filename or self.folder
            raise

    @contextmanager
    def writing(self, loose_ids: Collection[str] = ()) -> Iterator[None]:
        """Around every write. Each pays for a share of consolidation."""
        with self.blamed():
            yield
        self._close_files()
        consolidate(self.folder, loose_ids, self._sharing)

    def copy(self, source: "Objects", ids: dict[str, int]) -> None:
        """Write some objects durably and in order, so that having a commit means having all of it."""
        if len(ids) > _MAX_LOOSE_AT_ONCE:
            with self.writing():
                packs.write_pack(self.folder, len(ids), source.records(ids), self._sharing)
        elif ids:
            with self.writing(ids):
                for id, kind, data in source.each(ids):
                    loose.write(self.folder, id, kind, data, self._sharing)

    def flush(self) -> None:
        """Write the new objects."""
        self.copy(self, {id: kind for id, (kind, _) in self._new.items()})
        self._written |= self._new
        self._new.clear()

    def keep_only(self, ids: dict[str, int]) -> None:
        """Drop every other object."""
        self.flush()
        old = [os.path.join(folder, name) for folder, _, names in os.walk(self.folder) for name in names]
        packs.write_pack(self.folder, len(ids), self.records(ids), self._sharing)
        self.close()
        for path in sorted(old, key=lambda path: path.endswith(".idx")):
            atomic.remove(path)
