"""Bases on disk, in `local/bases/`. They are not git objects: they may hold secrets."""

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Literal, NamedTuple

from memsync.device.device import Device
from memsync.disk import atomic, state
from memsync.disk.identity import Identity, identity_of
from memsync.disk.state import NOTHING, ObjectId
from memsync.notes.blob import Blob, Files
from memsync.notes.folder import common_parts
from memsync.pairs.pair import Outward, Pair
from memsync.pairs.plan import Base, Direction

_LARGEST_KEPT = 64 << 10  # Of a file that is never merged by line, a larger one is recorded by its id.


class Record(NamedTuple):
    """A base's file."""

    # The outside folder that it was made for.
    inode: int | None = None
    born: int | None = None
    # `LocalState.rewinds` when it was made.
    rewinds: int = 0
    # Each file in one of three forms: its bytes as Latin-1; a digest of each line, after a `forget`; or its id alone.
    files: Mapping[str, Annotated[str, r"[\x00-\xff]*"]] = NOTHING
    sealed: Mapping[str, str] = NOTHING
    ids: Mapping[str, ObjectId] = NOTHING
    # The executable bit of each file for which it is known.
    bits: Mapping[str, bool] = NOTHING
    held: tuple[str, ...] = ()
    # In a proposal, the folder that is being changed.
    direction: Literal["in", "out"] = "in"


class BaseFile:
    """One pair's base. A change proposes the next base, merges, and then confirms, so that a kill can be resumed."""

    def __init__(self, device: Device, pair: Pair) -> None:
        self._device, self._disk, self._pair = device, device.disk, pair
        name = f"{device.layout.shorten(pair.outside)}\0{pair.id}".encode(errors="surrogatepass")
        stem = os.path.join(device.layout.bases, hashlib.sha256(name).hexdigest()[:24])
        self.path, self._proposal = f"{stem}.json", f"{stem}.next.json"
        # Whether `load` had to depart from what is recorded, which is then worth saving.
        self.is_stale = False

    @property
    def _record_on_disk(self) -> Record | None:
        data = self._disk.read(self.path)
        return None if data is None else state.parse_whole(data, Record)

    def exists(self) -> bool:
        """Whether anything is recorded."""
        return self._record_on_disk is not None

    def is_in_doubt(self) -> bool:
        """Whether nothing is recorded, or it was for another folder, or for a store that has since gone back."""
        if self._pair.outward is Outward.REPLACE or os.path.exists(self._proposal):
            return False
        record = self._record_on_disk
        return record is None or self._is_of_another_folder(record) or self._is_ahead(record)

    def _is_of_another_folder(self, record: Record) -> bool:
        outside = self._pair.outside
        if self._pair.kind.is_one_of_many and not os.path.lexists(outside) and os.path.isdir(os.path.dirname(outside)):
            return False
        return bool(record.inode) and not identity_of(outside).matches(Identity(record.inode, record.born))

    def _is_ahead(self, record: Record) -> bool:
        return record.rewinds != self._device.state.value.rewinds

    def stamp(self) -> object:
        """Changes with the base. None while a change is under way."""
        if os.path.exists(self._proposal):
            return None
        with suppress(OSError):
            status = os.stat(self.path)
            return status.st_ino, status.st_size, status.st_mtime_ns, self._device.state.value.rewinds
        return ()

    def load(self, outside: Files, inside: Callable[[], Files]) -> Base:
        """The base, given the two folders' present files."""
        return self._base_in(self._record_on_disk or Record(), outside, inside)

    def recorded(self) -> Files:
        """The files that it holds in full, whatever has become of the folders."""
        record = self._record_on_disk or Record()
        return {
            path: Blob.of(text.encode("latin-1")).with_bit(record.bits.get(path)) for path, text in record.files.items()
        }

    def proposed(self, outside: Files, inside: Callable[[], Files]) -> tuple[Direction, Base] | None:
        """What a run that was killed was doing, if there was one."""
        if (data := self._disk.read(self._proposal)) is None:
            return None
        if (record := state.parse(data, Record)) == Record():  # Torn, so nothing was done yet.
            self._disk.remove(self._proposal)
            return None
        return Direction(record.direction), self._base_in(record, outside, inside)

    def _base_in(self, record: Record, outside: Files, inside: Callable[[], Files]) -> Base:
        if self._pair.outward is Outward.REPLACE:
            return Base({path: Blob(id, b"") for path, id in record.ids.items()})
        files = {path: Blob.of(text.encode("latin-1")) for path, text in record.files.items()}
        for path, id in record.ids.items():
            if blob := self._with_id(path, id, outside, inside):
                files[path] = blob
        if record.sealed:
            files |= unsealed(record.sealed, outside, inside())
        recorded = files = {path: blob.with_bit(record.bits.get(path)) for path, blob in files.items()}
        # What a folder made anew lacks was never removed from it, and the same goes for a store that went back in time.
        if files and self._is_of_another_folder(record):
            files = common_parts(files, outside)
        if files and self._is_ahead(record):
            files, self.is_stale = common_parts(files, inside()), True
        self.is_stale |= files != recorded
        return Base(files, record.held)

    def _with_id(self, path: str, id: str, outside: Files, inside: Callable[[], Files]) -> Blob | None:
        """A file that was recorded by its id, from whichever place still has it."""
        if (blob := outside.get(path)) and blob.id == id:
            return blob
        if self._device.store.objects.find(id):
            return self._device.store.trees.blob(id)
        return blob if (blob := inside().get(path)) and blob.id == id else None

    def _record(self, base: Base) -> Record:
        record = Record(*identity_of(self._pair.outside), self._device.state.value.rewinds, held=base.held)
        if self._pair.outward is Outward.REPLACE:
            return record._replace(ids={path: blob.id for path, blob in base.files.items()})
        unmerged = (p for p in base.files if self._pair.kind.folder.has_programs and not p.lower().endswith(".md"))
        ids = {path: base.files[path].id for path in unmerged if len(base.files[path].data) > _LARGEST_KEPT}
        record = record._replace(
            ids=ids,
            files={path: blob.data.decode("latin-1") for path, blob in base.files.items() if path not in ids},
            bits={path: blob.executable for path, blob in base.files.items() if blob.executable is not None},
        )
        return _sealed(record) if self.is_sealed() else record

    def is_sealed(self) -> bool:
        """Whether the outside may still have text that was forgotten, so that the base must never hold any again."""
        data = self._disk.read(self.path) or b""
        return b'"sealed"' in data and bool(state.parse(data, Record).sealed)

    def propose(self, base: Base, direction: Direction) -> None:
        """Record the base that a change is about to lead to."""
        self._disk.write(self._proposal, state.dump(self._record(base)._replace(direction=direction.value)))

    def confirm(self) -> None:
        """Make the proposal the base."""
        self._disk.replace(self._proposal, self.path)
        self.is_stale = False

    def save(self, base: Base) -> None:
        """Record what the two folders have in common, with nothing to change in either."""
        self._disk.write(self.path, state.dump(self._record(base)))
        self._disk.remove(self._proposal)

    def forget(self) -> None:
        """Empty the base."""
        self._disk.remove(self._proposal)
        self._disk.remove(self.path)


def _digest(line: bytes) -> str:
    return hashlib.blake2b(line.rstrip(b"\r\n"), digest_size=6).hexdigest()


def seal_bases(device: Device) -> None:
    """Take the text out of every base, for a `forget`. Without a base, what a folder outside still has would return."""
    for name in atomic.names_in(device.layout.bases):
        path = os.path.join(device.layout.bases, name)
        record = state.parse(device.disk.read(path), Record)
        if name.endswith(atomic.TEMPORARY_SUFFIX) or record == Record():
            device.disk.remove(path)
        elif record.files:
            device.disk.write(path, state.dump(_sealed(record)))


def seal(data: bytes) -> str:
    """A file as a digest of each line."""
    return " ".join(map(_digest, data.splitlines()))


def _sealed(record: Record) -> Record:
    digests = {path: seal(text.encode("latin-1")) for path, text in record.files.items()}
    return record._replace(files=NOTHING, sealed={**record.sealed, **digests})


def unsealed(sealed: Mapping[str, str], outside: Files, inside: Files) -> dict[str, Blob]:
    """A merge needs only those lines of its base that one side still has, so the two sides supply the text."""

    def lines_of(*blobs: Blob) -> dict[str, bytes]:
        return {_digest(line): line for blob in blobs for line in blob.data.splitlines(keepends=True)}

    anywhere, files = lines_of(*inside.values(), *outside.values()), {}
    for path, digests in sealed.items():
        versions = [side[path] for side in (inside, outside) if path in side]
        whole = [blob for blob in versions if seal(blob.data) == digests]
        own = lines_of(*versions)
        lines = [own.get(digest) or anywhere.get(digest, b"") for digest in digests.split()]
        ended = (line if line.endswith((b"\n", b"\r")) else line + b"\n" for line in lines if line)
        files[path] = whole[-1] if whole else Blob.of(b"".join(ended))
    return files
