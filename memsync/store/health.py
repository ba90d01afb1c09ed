"""Noticing a torn object file before anything needs it. Each file is looked at once, and again if it changes."""

import hashlib
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress

from memsync.disk.cache import Cache, signature

_DIGEST = 20


def _object_files(objects: str) -> Iterator[os.DirEntry[str]]:
    with suppress(FileNotFoundError), os.scandir(objects) as folders:
        for folder in folders:
            if (len(folder.name) == 2 or folder.name == "pack") and folder.is_dir():
                with suppress(FileNotFoundError), os.scandir(folder.path) as entries:
                    yield from (e for e in entries if len(e.name) == 38 or e.name.endswith((".pack", ".idx")))


def ends_with_its_checksum(path: str) -> bool:
    """Whether a pack, a pack's index or `.git/index` is whole."""
    digest, left = hashlib.sha1(usedforsecurity=False), os.path.getsize(path) - _DIGEST
    with open(path, "rb") as file:
        while left > 0 and (chunk := file.read(min(left, 1 << 20))):
            digest.update(chunk)
            left -= len(chunk)
        return file.read() == digest.digest()


def _is_whole(path: str) -> bool:
    if path.endswith((".pack", ".idx")):
        return ends_with_its_checksum(path)
    with suppress(zlib.error), open(path, "rb") as file:
        id = hashlib.sha1(zlib.decompress(file.read()), usedforsecurity=False).hexdigest()
        return path.endswith(f"{id[:2]}{os.sep}{id[2:]}")
    return False


def torn_files(objects: str, cache: Cache) -> list[str]:
    """The object files that are not whole."""
    known, whole, torn = cache.get("objects", "whole") or {}, {}, []
    for entry in _object_files(objects):
        with suppress(FileNotFoundError):  # Plain git may be packing them.
            stamp = signature(entry.stat())
            if known.get(entry.name) == stamp or _is_whole(entry.path):
                whole[entry.name] = stamp
            else:
                torn.append(entry.path)
    cache.put("objects", "whole", whole)
    return torn
