"""Pack files. dulwich reads and encodes them; putting one in place durably is done here.

Its object store is not used. That flushes no folder, names a pack by its content, so that one device could remove
what another has just written, and keeps four descriptors for every pack: 71 packs fail at macOS's limit of 256.
"""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import closing

from dulwich.object_format import SHA1
from dulwich.objects import RawObjectID
from dulwich.pack import Pack as Reader
from dulwich.pack import PackChunkGenerator, PackData, UnpackedObject, load_pack_index_file, write_pack_index_v2

from memsync.disk import atomic
from memsync.store.loose import reading, temporary_in
from memsync.store.sharing import Sharing

# An object's id, the offset of its record in a pack, and that record's CRC.
Entry = tuple[bytes, int, int]
# An object, or a delta and the id of its base.
Record = UnpackedObject
_CACHED_BASES = 8 << 20


def record_of(id: str, kind: int, data: bytes) -> Record:
    """An object, ready for a pack."""
    return UnpackedObject(kind, decomp_chunks=[data], sha=bytes.fromhex(id))


def open_data(source: str | bytes) -> PackData:
    """A pack's data, from its path or its bytes."""
    if isinstance(source, str):
        return PackData(source, SHA1, delta_base_cache_limit=_CACHED_BASES)
    return PackData("fetched", SHA1, file=io.BytesIO(source), delta_base_cache_limit=_CACHED_BASES)


class Pack:
    """One pack. Its index is in memory, so it takes no descriptor until it is read. Damage raises `TornError`."""

    def __init__(self, index: bytes, source: str | bytes) -> None:
        self._bytes, self._source = index, source
        self._path = source if isinstance(source, str) else ""
        self._reader: Reader | None = None
        with reading(self._path):
            self._index = load_pack_index_file("index", io.BytesIO(index), SHA1)

    @classmethod
    def at(cls, stem: str) -> "Pack":
        """The pack with this path, less its suffix."""
        with open(f"{stem}.idx", "rb") as file:
            return cls(file.read(), f"{stem}.pack")

    def __del__(self) -> None:
        if hasattr(self, "_index"):  # Or else dulwich warns of a file that is only in memory.
            self._index.close()
            self.close()

    def _opened(self) -> Reader:
        if self._reader is None:
            data = open_data(self._source)
            self._reader = Reader.from_lazy_objects(
                lambda: data, lambda: load_pack_index_file("index", io.BytesIO(self._bytes), SHA1)
            )
        return self._reader

    def close(self) -> None:
        """Release the file. Reading opens it again."""
        if self._reader is not None:
            self._reader.close()
        self._reader = None

    def ids(self) -> list[bytes]:
        """Every object's id."""
        with reading(self._path):
            return [bytes(id) for id, _, _ in self._index.iterentries()]

    def __contains__(self, id: bytes) -> bool:
        try:
            return self._index.object_offset(RawObjectID(id)) >= 0
        except KeyError:
            return False
        except Exception:
            with reading(self._path):
                raise

    def read(self, id: bytes) -> tuple[int, bytes]:
        """An object's kind and bytes, unchecked."""
        with reading(self._path):
            return self._opened().get_raw(RawObjectID(id))

    def _checked(self) -> Reader:
        reader = self._opened()
        reader.check_length_and_checksum()
        reader.data.check()
        self._index.check()
        return reader

    def checked_ids(self) -> list[bytes]:
        """Every object's id, once the checksums show that the pack and its index are as they were written."""
        with reading(self._path), closing(self):
            self._checked()
        return self.ids()

    def records(self) -> Iterator[Record]:
        """Every record of a pack that is whole, in a form that is valid in any other pack."""
        with reading(self._path):
            reader = self._checked()
            ids = {offset: id for id, offset, _ in self._index.iterentries()}
            for record in reader.iter_unpacked():
                if isinstance(record.delta_base, int) and record.offset:
                    record.delta_base = ids[record.offset - record.delta_base]
                yield record


def encode(count: int, records: Iterable[Record]) -> PackChunkGenerator:
    """A pack, piece by piece."""
    return PackChunkGenerator(SHA1, count, iter(records), compression_level=1)


def index_of(entries: Iterable[Entry], checksum: bytes) -> bytes:
    """The index of the pack that ends with this checksum."""
    write_pack_index_v2(index := io.BytesIO(), sorted(entries), checksum)
    return index.getvalue()


def install(objects: str, temporary: str, index: bytes, sharing: Sharing) -> str:
    """Make a staged pack count. Returns its path, less the suffix.

    Its name is never one that another device may be removing. The index goes first: alone, it is only litter.
    """
    stem = os.path.join(objects, "pack", f"pack-{os.urandom(20).hex()}")
    with atomic.staged(temporary_in(objects), [index]) as staged_index:
        sharing.publish(staged_index, f"{stem}.idx")
    sharing.publish(temporary, f"{stem}.pack")
    return stem


def write_pack(objects: str, count: int, records: Iterable[Record], sharing: Sharing) -> str:
    """Write a pack and its index, durably. Returns their path, less the suffix."""
    pack = encode(count, records)
    with atomic.staged(temporary_in(objects), pack) as temporary:
        entries = ((bytes(id), offset, crc) for id, (offset, crc) in pack.entries.items())
        return install(objects, temporary, index_of(entries, pack.sha1digest()), sharing)


def stems_in(objects: str) -> list[str]:
    """The path, less its suffix, of each pack that has both its files."""
    folder = os.path.join(objects, "pack")
    names = set(atomic.names_in(folder))
    stems = (name.removesuffix(".idx") for name in names if name.endswith(".idx") and not name.startswith("."))
    return sorted(os.path.join(folder, stem) for stem in stems if f"{stem}.pack" in names)
