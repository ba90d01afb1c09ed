"""Git's pack files. Importing dulwich would double the cost of a small round, so it is left the deltas."""

import hashlib
import os
import struct
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import BinaryIO

from memsync.disk import atomic
from memsync.store.sharing import Sharing

TEMPORARY = "tmp_obj_"
# What reading a torn pack, index or loose object raises.
TORN = (ValueError, LookupError, struct.error, zlib.error, OverflowError)
# An object's id, the offset of its record in a pack, and that record's CRC.
Entry = tuple[bytes, int, int]
# An object's id, and its record: a header and the compressed bytes.
Record = tuple[bytes, bytes]

_OFFSET_DELTA, _ID_DELTA = 6, 7
_INDEX_MAGIC = b"\xfftOc\0\0\0\2"
_IDS = len(_INDEX_MAGIC) + 256 * 4
_LARGE = 1 << 31
_LONGEST_HEADER = 32
_CACHED_BASES = 8 << 20


def temporary_in(objects: str) -> str:
    """A name that git knows for litter. It is random, since devices share a remote on a drive."""
    return os.path.join(objects, f"{TEMPORARY}{os.urandom(8).hex()}")


def stems_in(objects: str) -> list[str]:
    """The path, less its suffix, of each pack that has both its files."""
    folder = os.path.join(objects, "pack")
    names = set(atomic.names_in(folder))
    stems = (name.removesuffix(".idx") for name in names if name.endswith(".idx") and not name.startswith("."))
    return sorted(os.path.join(folder, stem) for stem in stems if f"{stem}.pack" in names)


def _header(kind: int, size: int) -> bytes:
    header, size = bytearray([kind << 4 | size & 15]), size >> 4
    while size:
        header[-1] |= 128
        header.append(size & 127)
        size >>= 7
    return bytes(header)


def record_of(kind: int, data: bytes) -> bytes:
    """An object as a pack holds it."""
    return _header(kind, len(data)) + zlib.compress(data, 1)


def _parse(record: bytes) -> tuple[int, int, int | bytes | None, int]:
    """A record's kind, size, base and length of header. A delta's base is an id, or a distance back."""
    kind, size, at = record[0] >> 4 & 7, record[0] & 15, 1
    while record[at - 1] & 128:
        size |= (record[at] & 127) << (7 * at - 3)
        at += 1
    if kind == _ID_DELTA:
        return kind, size, record[at : at + 20], at + 20
    if kind != _OFFSET_DELTA:
        return kind, size, None, at
    distance = record[at] & 127
    while record[at] & 128:
        at += 1
        distance = (distance + 1) << 7 | record[at] & 127
    return kind, size, distance, at + 1


class Pack:
    """One pack. Its index is in memory, so it takes one descriptor, and none once closed."""

    def __init__(self, index: bytes, opener: Callable[[], BinaryIO]) -> None:
        self._index, self._opener = index, opener
        self._fan = (0, *struct.unpack_from(">256I", index, len(_INDEX_MAGIC)))
        self._count = self._fan[-1]
        if not index.startswith(_INDEX_MAGIC) or len(index) < _IDS + 28 * self._count + 40:
            raise ValueError("not a whole pack index")
        self._file: BinaryIO | None = None
        self._bases: dict[int, tuple[int, bytes]] = {}
        self._bases_size = 0

    @classmethod
    def at(cls, stem: str) -> "Pack":
        """The pack with this path, less its suffix."""
        with open(f"{stem}.idx", "rb") as file:
            return cls(file.read(), lambda: open(f"{stem}.pack", "rb"))

    def close(self) -> None:
        """Release the file. Reading opens it again."""
        if self._file:
            self._file.close()
        self._file, self._bases, self._bases_size = None, {}, 0

    def _id(self, number: int) -> bytes:
        return self._index[_IDS + 20 * number : _IDS + 20 * number + 20]

    def _offset(self, number: int) -> int:
        offset: int = struct.unpack_from(">I", self._index, _IDS + 24 * self._count + 4 * number)[0]
        if offset >= _LARGE:
            offset = struct.unpack_from(">Q", self._index, _IDS + 28 * self._count + 8 * (offset - _LARGE))[0]
        return offset

    def ids(self) -> list[bytes]:
        """Every object's id."""
        return [self._id(number) for number in range(self._count)]

    def locate(self, id: bytes) -> int | None:
        """The offset of an object's record."""
        end = self._fan[id[0] + 1]
        number = bisect_left(range(end), id, self._fan[id[0]], key=self._id)
        return self._offset(number) if number < end and self._id(number) == id else None

    def _read(self, offset: int, size: int) -> bytes:
        self._file = self._file or self._opener()
        self._file.seek(offset)
        return self._file.read(size)

    def _inflate(self, offset: int) -> tuple[int, int | None, bytes, bytes]:
        """The kind, base's offset, content and raw bytes of one record."""
        raw = self._read(offset, 4096)
        kind, size, base, start = _parse(raw[:_LONGEST_HEADER])
        inflater = zlib.decompressobj()
        data = inflater.decompress(raw[start:])
        while not inflater.eof:
            if not (more := self._read(offset + len(raw), min(size + 64, 1 << 20))):
                raise ValueError("the pack is cut short")
            raw += more
            data += inflater.decompress(more)
        parent = self.locate(base) if isinstance(base, bytes) else None if base is None else offset - base
        if base is not None and (parent is None or parent <= 0):
            raise ValueError("a delta has no base")
        return kind, parent, data, raw[: len(raw) - len(inflater.unused_data)]

    def read(self, offset: int) -> tuple[int, bytes, bytes | None]:
        """An object's kind and bytes, and its record if that can stand alone."""
        deltas: dict[int, bytes] = {}
        while offset not in self._bases:
            kind, base, data, raw = self._inflate(offset)
            if base is None:
                return self._patch(kind, data, deltas) if deltas else (kind, data, raw)
            if offset in deltas:
                raise ValueError("deltas go round in a circle")
            deltas[offset], offset = data, base
        return self._patch(*self._bases[offset], deltas)

    def _patch(self, kind: int, data: bytes, deltas: dict[int, bytes]) -> tuple[int, bytes, None]:
        from dulwich.errors import ApplyDeltaError
        from dulwich.pack import apply_delta

        for offset, delta in reversed(deltas.items()):
            try:
                data = b"".join(apply_delta(data, delta))
            except ApplyDeltaError as error:
                raise ValueError("a delta does not fit its base") from error
            if self._bases_size > _CACHED_BASES:
                self._bases, self._bases_size = {}, 0
            self._bases[offset] = kind, data  # A walk through history asks for the next link of the same chain.
            self._bases_size += len(data)
        return kind, data, None

    def records(self) -> Iterator[Record]:
        """Every record, checked but not inflated, in a form that is valid at any offset of another pack."""
        numbers = {self._offset(number): number for number in range(self._count)}
        offsets = sorted(numbers)
        intact = hashlib.sha1(self._index[:-20], usedforsecurity=False).digest() == self._index[-20:]
        if not intact or len(offsets) != self._count:
            raise ValueError("the index has changed")
        self._file = self._file or self._opener()
        ends = [*offsets[1:], self._file.seek(0, os.SEEK_END) - 20]
        for offset, end in zip(offsets, ends, strict=False):
            record, number = self._read(offset, end - offset), numbers[offset]
            if zlib.crc32(record) != struct.unpack_from(">I", self._index, _IDS + 20 * self._count + 4 * number)[0]:
                raise ValueError("a record has changed")
            _, size, base, start = _parse(record)
            if isinstance(base, int):
                record = _header(_ID_DELTA, size) + self._id(numbers[offset - base]) + record[start:]
            yield self._id(number), record


def encode(count: int, records: Iterable[Record], entries: list[Entry]) -> Iterator[bytes]:
    """A pack, piece by piece. `entries` gathers what its index needs."""
    header = b"PACK" + struct.pack(">II", 2, count)
    checksum, offset = hashlib.sha1(header, usedforsecurity=False), len(header)
    yield header
    for id, record in records:
        entries.append((id, offset, zlib.crc32(record)))
        checksum.update(record)
        offset += len(record)
        yield record
    yield checksum.digest()


def index_of(entries: Iterable[Entry], checksum: bytes) -> bytes:
    """The index, in version 2, of the pack that ends with this checksum."""
    ordered, counts = sorted(entries), [0] * 256
    offsets: list[int] = []
    large: list[int] = []
    for id, offset, _ in ordered:
        counts[id[0]] += 1
        offsets.append(offset if offset < _LARGE else _LARGE + len(large))
        if offset >= _LARGE:
            large.append(offset)
    ids, crcs = b"".join(entry[0] for entry in ordered), [entry[2] for entry in ordered]
    tables = struct.pack(f">{2 * len(ordered)}I{len(large)}Q", *crcs, *offsets, *large)
    index = _INDEX_MAGIC + struct.pack(">256I", *accumulate(counts)) + ids + tables + checksum
    return index + hashlib.sha1(index, usedforsecurity=False).digest()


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
    entries: list[Entry] = []
    with atomic.staged(temporary_in(objects), encode(count, records, entries)) as temporary:
        with open(temporary, "rb") as file:
            file.seek(-20, os.SEEK_END)
            checksum = file.read()
        return install(objects, temporary, index_of(entries, checksum), sharing)
