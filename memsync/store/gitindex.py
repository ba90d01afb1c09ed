"""`.git/index`, kept equal to `HEAD` for people who use plain git. memsync itself never reads it.

dulwich can only write it whole, which at 10,000 notes adds about 60 ms of CPU to every round that commits.
"""

import hashlib
import os
import struct
import zlib
from typing import NamedTuple

from memsync.disk import atomic
from memsync.disk.cache import Cache
from memsync.disk.names import is_safe
from memsync.store import refs
from memsync.store.trees import ROOT, TREE_MODE, Snapshot, Trees, join, mode_of

# No stat data, as after `git read-tree`: git then compares content.
_ENTRY = struct.Struct(">24xI12x20sH")
_EXTENDED, _SKIP_WORKTREE = 0x4000, b"\x40\x00"


class _Run(NamedTuple):
    """The entries of one folder, which lie side by side, or that of one file outside the folders."""

    name: bytes
    tree: str
    size: int
    entries: bytes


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


def write_index(git_dir: str, trees: Trees, snapshot: Snapshot, cache: Cache) -> None:
    """Write the index of a snapshot. Unless git has rewritten the last one, unchanged folders are copied from that."""
    path = os.path.join(git_dir, "index")
    old, written = atomic.read(path) or b"", cache.get("index", "spans")
    old_spans = written[1] if written and written[0] == zlib.crc32(old) else {}
    runs = [_Run(name, "", 1, row) for name, row in _rows(trees, snapshot, ROOT)]
    for folder, tree in snapshot.folders.items():
        name = f"{folder}/".encode()
        if span := old_spans.get((name, tree)):
            count, start, end = span
            runs.append(_Run(name, tree, count, old[start:end]))
        else:
            rows = _rows(trees, snapshot, folder)
            runs.append(_Run(name, tree, len(rows), b"".join(row for _, row in rows)))
    data, spans = bytearray(b"DIRC" + struct.pack(">II", 3, sum(run.size for run in runs))), {}
    for run in sorted(runs):
        spans[run.name, run.tree] = run.size, len(data), len(data) + len(run.entries)
        data += run.entries
    data += hashlib.sha1(data, usedforsecurity=False).digest()
    with refs.locked(path):
        atomic.write(path, bytes(data))
    cache.put("index", "spans", (zlib.crc32(data), spans))
