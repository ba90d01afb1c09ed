"""Objects that have a file each."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import clear_frames

from dulwich.objects import ShaFile

from memsync.disk import atomic
from memsync.store.sharing import Sharing

TEMPORARY = "tmp_obj_"
COMMIT, TREE, BLOB, TAG = 1, 2, 3, 4
KINDS = {COMMIT: b"commit", TREE: b"tree", BLOB: b"blob", TAG: b"tag"}


class TornError(Exception):
    """A pack, an index or a loose object is not whole. Its argument is the pack's path, if it has one."""


@contextmanager
def reading(pack: str = "") -> Iterator[None]:
    """What dulwich raises for a torn file depends on where it is torn."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        clear_frames(error.__traceback__)  # They hold views of the mapped file, which could then not be closed.
        raise TornError(pack) from error


def temporary_in(objects: str) -> str:
    """A name that git knows for litter. It is random, since devices share a remote on a drive."""
    return os.path.join(objects, f"{TEMPORARY}{os.urandom(8).hex()}")


def path_of(objects: str, id: str) -> str:
    """Where an object's file would be."""
    return f"{objects}{os.sep}{id[:2]}{os.sep}{id[2:]}"


def read(objects: str, id: str) -> tuple[int, bytes] | None:
    """An object's kind and bytes, unchecked. A torn file raises `TornError`."""
    content = atomic.read(path_of(objects, id))
    if content is None:
        return None
    with reading():
        found = ShaFile.from_file(io.BytesIO(content))
        return found.type_num, found.as_raw_string()


def write(objects: str, id: str, kind: int, data: bytes, sharing: Sharing) -> None:
    """Write an object durably, over whatever has its name."""
    content = ShaFile.from_raw_string(kind, data).as_legacy_object(compression_level=1)
    with atomic.staged(temporary_in(objects), [content]) as temporary:
        try:
            sharing.publish(temporary, path_of(objects, id))
        except PermissionError:  # Windows will not replace a file that git wrote, or that is being read.
            if read(objects, id) != (kind, data):
                raise


def ids_in(objects: str, prefix: str) -> list[str]:
    """The objects whose ids start with two given digits."""
    names = atomic.names_in(os.path.join(objects, prefix))
    return [prefix + name for name in names if len(name) == 38 and not name.strip("0123456789abcdef")]
