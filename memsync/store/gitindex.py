"""`.git/index`, kept equal to `HEAD` for people who use plain git. memsync itself never goes by it.

dulwich can only write it whole, which at 10,000 notes adds about 60 ms of CPU to every round that commits.
"""

import hashlib
import os
import struct
import zlib
from contextlib import suppress
from typing import NamedTuple

from memsync.disk import atomic
from memsync.disk.cache import Cache
from memsync.disk.names import is_safe
from memsync.store import refs
from memsync.store.trees import ROOT, TREE_MODE, Snapshot, Trees, join, mode_of

# No stat data, as after `git read-tree`: git then compares content.
_ENTRY = struct.Struct(">24xI12x20sH")
_EXTENDED, _SKIP_WORKTREE = 0x4000, b"\x40\x00"
# For the name and tree of each run: how many entries it has, and where they start and end in the file.
_Spans = dict[tuple[bytes, str], tuple[int, int, int]]


class _Run(NamedTuple):
    """The entries of one folder, which lie side by side, or that of one file outside the folders."""

    name: bytes
    tree: str
    entry_count: int
    entries: bytes | memoryview


def _rows(trees: Trees, snapshot: Snapshot, folder: str) -> list[tuple[bytes, bytes]]:
    files, odd = trees.contents(snapshot, folder)
    found = [(path, mode_of(blob.executable), blob.id, False) for path, blob in files.items()]
    pending = list(odd.items())
    while pending:
        place, (mode, id) = pending.pop()
        if not all(is_safe(part.removeprefix(".")) and part.lower() != ".git" for part in place):
            continue
        if mode == TREE_MODE:
            pending += [((*place, name), entry) for name, entry in trees.entries(id).items()]
        else:
            found.append(("/".join(place), mode, id, True))
    rows = []
    for path, mode, id, skipped in found:
        name = join(folder, path).encode()
        row = _ENTRY.pack(int(mode, 8), bytes.fromhex(id), min(len(name), 0xFFF) | _EXTENDED * skipped)
        row += _SKIP_WORKTREE * skipped + name
        rows.append((name, row + bytes(8 - len(row) % 8)))
    return sorted(rows)


def _last_written(path: str, cache: Cache) -> tuple[bytes, _Spans]:
    """The index, unless it is no longer the one that was written here."""
    checksum, spans = cache.get("index", "spans") or (None, {})
    with suppress(OSError):
        if (data := atomic.read(path)) and zlib.crc32(data) == checksum:
            return data, spans
    return b"", {}


def write_index(git_dir: str, trees: Trees, snapshot: Snapshot, cache: Cache) -> None:
    """Write the index of a snapshot. The folders that have not changed are copied from the last one."""
    path = os.path.join(git_dir, "index")
    old, old_spans = _last_written(path, cache)
    runs = [_Run(name, "", 1, row) for name, row in _rows(trees, snapshot, ROOT)]
    for folder, tree in snapshot.folders.items():
        name = f"{folder}/".encode()
        if span := old_spans.get((name, tree)):
            count, start, end = span
            runs.append(_Run(name, tree, count, memoryview(old)[start:end]))
        else:
            rows = _rows(trees, snapshot, folder)
            runs.append(_Run(name, tree, len(rows), b"".join(row for _, row in rows)))
    data, spans = bytearray(b"DIRC" + struct.pack(">II", 3, sum(run.entry_count for run in runs))), {}
    for run in sorted(runs):
        spans[run.name, run.tree] = run.entry_count, len(data), len(data) + len(run.entries)
        data += run.entries
    data += hashlib.sha1(data, usedforsecurity=False).digest()
    with refs.locked(path):
        atomic.write(path, data)
    cache.put("index", "spans", (zlib.crc32(data), spans))
