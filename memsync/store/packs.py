"""Writing many objects as one file."""

import hashlib
import io
import os
import struct
import zlib
from collections.abc import Iterable, Iterator

from memsync.disk import atomic


def temporary_in(objects: str) -> str:
    """A name that git knows for litter. It is random, since devices share a remote on a drive."""
    return os.path.join(objects, f"tmp_obj_{os.urandom(8).hex()}")


def object_files(objects: str) -> list[str]:
    """Every file that holds or lists objects. A pack's index comes first, which makes it safe to remove."""
    found = (os.path.join(folder, name) for folder, _, names in os.walk(objects) for name in names)
    return sorted(found, key=lambda path: not path.endswith(".idx"))


def write_pack(objects: str, count: int, contents: Iterable[tuple[str, int, bytes]]) -> str:
    """Write a pack and then its index, which is what makes it count. Returns their path, less the suffix."""
    from dulwich.object_format import SHA1
    from dulwich.pack import pack_object_header, write_pack_index_v2

    entries: list[tuple[bytes, int, int]] = []
    header = b"PACK" + struct.pack(">II", 2, count)
    checksum = hashlib.sha1(header, usedforsecurity=False)

    def chunks() -> Iterator[bytes]:
        yield header
        offset = len(header)
        for id, kind, data in contents:
            record = bytes(pack_object_header(kind, None, len(data), SHA1)) + zlib.compress(data, 1)
            entries.append((bytes.fromhex(id), offset, zlib.crc32(record)))
            checksum.update(record)
            offset += len(record)
            yield record
        yield checksum.digest()

    with atomic.staged(temporary_in(objects), chunks()) as temporary:
        stem = os.path.join(objects, "pack", f"pack-{checksum.hexdigest()}")
        if os.path.exists(f"{stem}.idx"):
            return stem
        atomic.make_folder(os.path.dirname(stem))
        atomic.replace(temporary, f"{stem}.pack")
    index = io.BytesIO()
    write_pack_index_v2(index, sorted(entries), checksum.digest())
    with atomic.staged(temporary_in(objects), [index.getvalue()]) as temporary:
        atomic.replace(temporary, f"{stem}.idx")
    return stem
