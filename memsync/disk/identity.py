"""Telling a folder from another that was made later in its place."""

import os
import struct
import sys
from typing import NamedTuple

_CURRENT_FOLDER, _WANT_BIRTH, _STATX_BYTES, _BIRTH_AT = -100, 0x800, 256, 80


class Identity(NamedTuple):
    """A folder's inode, which a disk may use again at once, and its time of birth where the disk keeps one."""

    inode: int | None = None
    born: int | None = None

    def matches(self, other: "Identity") -> bool:
        """Whether nothing shows the two to be different folders."""
        return self.inode == other.inode and (self.born == other.born or None in (self.born, other.born))


def identity_of(folder: str) -> Identity:
    """A folder's identity; an empty one if it is not there."""
    try:
        status = os.stat(folder)
    except OSError:
        return Identity()
    if sys.platform == "linux":
        return Identity(status.st_ino, _born_on_linux(folder))
    born = None if sys.platform == "win32" else getattr(status, "st_birthtime", None)  # NTFS uses no id twice.
    return Identity(status.st_ino, None if born is None else int(born * 1e6))


def _born_on_linux(folder: str) -> int | None:
    """Python has no `statx`, the one call that gives this."""
    import ctypes

    statx, buffer = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(_STATX_BYTES)
    if statx is None or statx(_CURRENT_FOLDER, os.fsencode(folder), 0, _WANT_BIRTH, buffer):
        return None
    seconds, nanoseconds = struct.unpack_from("qI", buffer.raw, _BIRTH_AT)
    is_known = struct.unpack_from("I", buffer.raw)[0] & _WANT_BIRTH
    return int(seconds * 1_000_000 + nanoseconds // 1000) if is_known else None
