"""A repository's objects. New ones stay in memory until `flush`, which a dry run never calls."""

import os
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from memsync.disk import atomic
from memsync.errors import DamagedError
from memsync.notes.blob import object_id
from memsync.store import packs

if TYPE_CHECKING:
    from dulwich.object_store import DiskObjectStore

COMMIT, TREE, BLOB, TAG = 1, 2, 3, 4
KINDS = {COMMIT: b"commit", TREE: b"tree", BLOB: b"blob", TAG: b"tag"}
_MAX_LOOSE_AT_ONCE = 64


class Objects:
    """Reads are checked against the id, so damage shows as `DamagedError` and never as wrong text."""

    def __init__(self, git_dir: str) -> None:
        self.folder = os.path.join(git_dir, "objects")
        self._disk: DiskObjectStore | None = None
        self._new: dict[str, tuple[int, bytes]] = {}

    @property
    def disk(self) -> "DiskObjectStore":
        """dulwich's view. It is slow to import, and a quiet round does without it."""
        if self._disk is None:
            from dulwich.object_store import DiskObjectStore

            self._disk = DiskObjectStore(self.folder, fsync_object_files=True)
        return self._disk

    def close(self) -> None:
        """Release the packs. Reading opens them again."""
        if self._disk is not None:
            self._disk.close()
            self._disk = None

    def find(self, id: str) -> tuple[int, bytes] | None:
        """An object's kind and bytes, or None if there is no such object."""
        if id in self._new:
            return self._new[id]
        from dulwich.objects import ObjectID

        try:
            kind, data = self.disk.get_raw(ObjectID(id.encode()))
        except KeyError:
            return None
        except OSError:
            raise
        except Exception as error:  # What dulwich raises for a torn file depends on where it was torn.
            raise DamagedError(self.folder, f"object {id[:10]} cannot be read") from error
        if object_id(KINDS.get(kind, b""), data) != id:
            raise DamagedError(self.folder, f"object {id[:10]} has the wrong content")
        return kind, data

    def read(self, id: str, kind: int = BLOB) -> bytes:
        """The bytes of an object that must be there."""
        found = self.find(id)
        if found is None or found[0] != kind:
            raise DamagedError(self.folder, f"{KINDS[kind].decode()} {id[:10]} is missing")
        return found[1]

    def add(self, kind: int, data: bytes, id: str | None = None) -> str:
        """Add an object, after everything that it refers to."""
        id = id or object_id(KINDS[kind], data)
        self._new.setdefault(id, (kind, data))
        return id

    def flush(self) -> None:
        """Write the new objects durably and in order, so that having a commit means having all of it."""
        if len(self._new) > _MAX_LOOSE_AT_ONCE:
            packs.write_pack(self.folder, len(self._new), ((id, *item) for id, item in self._new.items()))
        else:
            for id, (kind, data) in self._new.items():
                content = zlib.compress(b"%s %d\0%s" % (KINDS[kind], len(data), data), 1)
                with atomic.staged(packs.temporary_in(self.folder), [content]) as temporary:
                    atomic.make_folder(os.path.join(self.folder, id[:2]))
                    atomic.replace(temporary, os.path.join(self.folder, id[:2], id[2:]))
        self._new.clear()

    def each(self, ids: dict[str, int]) -> Iterator[tuple[str, int, bytes]]:
        """Some objects, given with their kinds, one at a time."""
        return ((id, kind, self.read(id, kind)) for id, kind in ids.items())

    def keep_only(self, ids: dict[str, int]) -> None:
        """Drop every other object."""
        self.flush()
        old = packs.object_files(self.folder)
        kept = packs.write_pack(self.folder, len(ids), self.each(ids))
        self.close()
        for path in old:
            if os.path.splitext(path)[0] != kept:
                atomic.remove(path)
