"""Listing a folder with the status of each entry, which is most of a quiet round's work."""

import os

# An entry's name, mode, size, mtime, ctime and inode.
Row = tuple[str, int, int, int, int, int]
_BY_DESCRIPTOR = os.scandir in os.supports_fd  # Each `stat` then has no path to walk.


def rows_of(directory: str) -> list[Row]:
    """A folder's entries, each with what changes when it does."""
    handle = os.open(directory, os.O_RDONLY | os.O_DIRECTORY) if _BY_DESCRIPTOR else directory
    rows = []
    try:
        with os.scandir(handle) as entries:
            for entry in entries:
                try:
                    s = entry.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                rows.append((entry.name, s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino))
    finally:
        if isinstance(handle, int):
            os.close(handle)
    return rows
