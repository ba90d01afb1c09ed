"""Objects that have a file each."""

import os
import zlib

from memsync.disk import atomic
from memsync.store import packs
from memsync.store.sharing import Sharing

COMMIT, TREE, BLOB, TAG = 1, 2, 3, 4
KINDS = {COMMIT: b"commit", TREE: b"tree", BLOB: b"blob", TAG: b"tag"}
_NUMBERS = {name: kind for kind, name in KINDS.items()}


def path_of(objects: str, id: str) -> str:
    """Where an object's file would be."""
    return f"{objects}{os.sep}{id[:2]}{os.sep}{id[2:]}"


def read(objects: str, id: str) -> tuple[int, bytes] | None:
    """An object's kind and bytes, unchecked. A torn file raises one of `packs.TORN`."""
    content = atomic.read(path_of(objects, id))
    if content is None:
        return None
    header, _, data = zlib.decompress(content).partition(b"\0")
    return _NUMBERS[header.partition(b" ")[0]], data


def write(objects: str, id: str, kind: int, data: bytes, sharing: Sharing) -> None:
    """Write an object durably, over whatever has its name."""
    content = zlib.compress(b"%s %d\0%s" % (KINDS[kind], len(data), data), 1)
    with atomic.staged(packs.temporary_in(objects), [content]) as temporary:
        try:
            sharing.publish(temporary, path_of(objects, id))
        except PermissionError:  # Windows will not replace a file that git wrote, or that is being read.
            if read(objects, id) != (kind, data):
                raise


def ids_in(objects: str, prefix: str) -> list[str]:
    """The objects whose ids start with two given digits."""
    names = atomic.names_in(os.path.join(objects, prefix))
    return [prefix + name for name in names if len(name) == 38 and not name.strip("0123456789abcdef")]
