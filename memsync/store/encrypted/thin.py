"""The pack inside `pack.age`. Every object comes after all that it refers to, and after its delta's base."""

import hashlib
import io
import struct
import zlib
from collections.abc import Iterator

from dulwich.errors import ApplyDeltaError
from dulwich.object_format import SHA1
from dulwich.pack import REF_DELTA, apply_delta, pack_object_chunks, take_msb_bytes, unpack_object

from memsync.progress import counted
from memsync.store.commits import Commits
from memsync.store.encrypted.delta import make_delta, target_size
from memsync.store.objects import BLOB, COMMIT, TREE, Objects
from memsync.store.trees import SUBMODULE_MODE, TREE_MODE

MAX_OBJECT_BYTES, MAX_PACK_BYTES = 64 << 20, 1 << 30
# What the writer lets a pack expand to, unless it is of one object. Forges limit the size of a file.
PART_BYTES = 32 << 20
_HEADER = struct.Struct(">4sII")
_CHECKSUM_BYTES = 20


class TooLargeError(ValueError):
    """A pack is past the limits. The writer keeps to them too, so that it sends nothing that would be refused."""


def _check_size(size: int) -> int:
    if size > MAX_OBJECT_BYTES:
        raise TooLargeError(f"it holds an object of more than {MAX_OBJECT_BYTES >> 20} MB")
    return size


def write_packs(commits: Commits, head: str, known: str | None) -> Iterator[bytes]:
    """What a store that has `known` needs for `head`, in order. A file or tree is a delta against the same path."""
    records: list[bytes] = []
    expanded = 0
    for id, kind, base in counted(commits.objects.progress, "Encrypting", [*_new_objects(commits, head, known)]):
        data = commits.objects.read(id, kind)
        if records and expanded + len(data) > PART_BYTES:
            yield _pack(records)
            records, expanded = [], 0
        expanded += _check_size(len(data))
        delta = make_delta(commits.objects.read(base, kind), data) if base else data
        if base and len(delta) < len(data):
            records.append(b"".join(pack_object_chunks(REF_DELTA, (bytes.fromhex(base), [delta]), SHA1)))
        else:
            records.append(b"".join(pack_object_chunks(kind, [data], SHA1)))
    yield _pack(records)


def _pack(records: list[bytes]) -> bytes:
    pack = b"".join([_HEADER.pack(b"PACK", 2, len(records)), *records])
    return pack + hashlib.sha1(pack, usedforsecurity=False).digest()


def _new_objects(commits: Commits, head: str, known: str | None) -> Iterator[tuple[str, int, str | None]]:
    """Each new object's id and kind, with what its commit's parent has at the same path."""
    # What the reader has by now. Sending a base again, as an undo would, makes a circle of deltas.
    had: set[str] = set()

    def visit(id: str, kind: int, before: list[str]) -> Iterator[tuple[str, int, str | None]]:
        had.update(before)
        if id in had:
            return
        if kind == TREE:
            for _, (mode, inner), alike in commits.trees.new_entries(id, before):
                if mode != SUBMODULE_MODE:
                    yield from visit(inner, TREE if mode == TREE_MODE else BLOB, alike)
        had.add(id)
        yield id, kind, next(iter(before), None)

    for commit in commits.since(head, [known]):
        yield from visit(commit.tree, TREE, [commits[parent].tree for parent in commit.parents])
        yield commit.id, COMMIT, None


def read_pack(pack: bytes, objects: Objects) -> Iterator[tuple[int, bytes]]:
    """Each object's kind and bytes. Add each to `objects` before taking the next. Raises ValueError."""
    try:
        for kind, base, data in _records(pack):
            if base is None:
                yield kind, data
            elif found := objects.find(base):
                yield found[0], b"".join(apply_delta(found[1], data))
            else:
                raise ValueError("it builds on an object that was never sent")
    except (ApplyDeltaError, zlib.error, struct.error, TypeError, AssertionError) as error:
        raise ValueError("it is not a whole pack") from error


def _records(pack: bytes) -> list[tuple[int, str | None, bytes]]:
    """Every record's kind, base and content. All sizes are checked before any delta is applied."""
    body, checksum = pack[:-_CHECKSUM_BYTES], pack[-_CHECKSUM_BYTES:]
    magic, version, count = _HEADER.unpack_from(body)
    if (magic, version) != (b"PACK", 2) or hashlib.sha1(body, usedforsecurity=False).digest() != checksum:
        raise ValueError("it is not a whole pack")
    file, expanded = io.BytesIO(pack), 0
    records: list[tuple[int, str | None, bytes]] = []
    file.seek(_HEADER.size)
    for _ in range(count):
        _check_size(_stated_size(file))
        record, unused = unpack_object(file.read, hashlib.sha1, zlib_bufsize=4096)
        file.seek(-len(unused), io.SEEK_CUR)
        data, base = b"".join(record.decomp_chunks), record.delta_base
        if isinstance(base, bytes):
            expanded += _check_size(max(len(data), target_size(data)))
            records.append((REF_DELTA, base.hex(), data))
        elif record.pack_type_num in (COMMIT, TREE, BLOB):
            expanded += len(data)
            records.append((record.pack_type_num, None, data))
        else:
            raise ValueError("it holds a kind of object that memsync does not write")
        if expanded > MAX_PACK_BYTES:
            raise TooLargeError(f"it expands to more than {MAX_PACK_BYTES >> 20} MB")
    return records


def _stated_size(file: io.BytesIO) -> int:
    """The size in the next record's header, past which dulwich inflates nothing."""
    (first, *rest), _ = take_msb_bytes(file.read)
    file.seek(-1 - len(rest), io.SEEK_CUR)
    return (first & 15) + sum((byte & 127) << 4 + 7 * place for place, byte in enumerate(rest))
