"""Keeping a repository's objects in few files, a little at a time.

No lock is needed. A file is removed only once all of it is durable in a pack with a new name, so a kill, or
another device doing the same, can leave an object in two places but never in none.
"""

import os
import time
from collections.abc import Collection, Generator, Mapping
from contextlib import closing, suppress

from memsync.disk import atomic
from memsync.notes.blob import object_id
from memsync.store import loose, packs
from memsync.store.sharing import Sharing

# One of the 256 folders first gets this many files when there are about 200 in all.
_CROWDED = 4
_MAX_LOOSE = 1000
_MAX_PACKS = 8
# What one round may copy. A pack of half this size is finished, and is never copied again.
_BUDGET = 32 << 20
# Long enough for any write, whatever the clocks of the devices that share a drive say.
_LITTER_SECONDS = 2 * 24 * 3600
# A pack with one of these beside it is git's to look after.
_GITS_OWN = (".keep", ".promisor", ".mtimes", ".bitmap")


def consolidate(objects: str, written: Collection[str], sharing: Sharing) -> None:
    """Do what is due, after these loose objects or a pack were written. What fails is left for next time."""
    with suppress(OSError):
        _clear_litter(objects)
    with suppress(OSError):
        if any(len(loose.ids_in(objects, id[:2])) >= _CROWDED for id in written):
            _pack_loose(objects, sharing)
    with suppress(OSError):
        sizes = _sizes(objects)
        while chosen := choose(sizes):
            try:
                return _merge(objects, chosen, sharing)
            except loose.TornError as torn:  # It stays as it is, for whoever needs its objects to report.
                del sizes[torn.args[0].removesuffix(".pack")]
    return None


def choose(sizes: Mapping[str, int]) -> list[str]:
    """The packs to merge, if there are too many: the small ones, up to the last that they rival in size.

    So a byte is copied only when its pack grows by half, which happens a logarithmic number of times.
    """
    small = sorted((name for name in sizes if sizes[name] < _BUDGET // 2), key=lambda name: (sizes[name], name))
    if len(small) <= _MAX_PACKS:
        return []
    total = count = 0
    for number, name in enumerate(small, 1):
        if total + sizes[name] > _BUDGET:
            break
        if sizes[name] <= 2 * total:
            count = number
        total += sizes[name]
    return small[:count]


def _sizes(objects: str) -> dict[str, int]:
    names = set(atomic.names_in(os.path.join(objects, "pack")))
    return {
        stem: os.path.getsize(f"{stem}.pack")
        for stem in packs.stems_in(objects)
        if names.isdisjoint(os.path.basename(stem) + suffix for suffix in _GITS_OWN)
    }


def _pack_loose(objects: str, sharing: Sharing) -> None:
    records: dict[str, packs.Record] = {}
    size = 0
    for id in (id for prefix in range(256) for id in loose.ids_in(objects, f"{prefix:02x}")):
        with suppress(loose.TornError):  # Damage stays where it is, for whoever needs that object to report.
            found = loose.read(objects, id)
            if found and object_id(loose.KINDS[found[0]], found[1]) == id:
                records[id] = packs.record_of(id, *found)
                size += len(found[1])
        if len(records) >= _MAX_LOOSE or size >= _BUDGET // 2:
            break
    if records:
        packs.write_pack(objects, len(records), records.values(), sharing)
    for packed in records:
        with suppress(OSError):
            atomic.remove(loose.path_of(objects, packed))


def _merge(objects: str, stems: list[str], sharing: Sharing) -> None:
    sources = [packs.Pack.at(stem) for stem in stems]
    wanted = {id for pack in sources for id in pack.ids()}

    def records() -> Generator[packs.Record, None, None]:
        # The first copy of each object wins. Every pack holds its own bases, so no deltas can form a circle.
        for pack in sources:
            with closing(pack):
                for record in pack.records():
                    if record.sha() in wanted:
                        wanted.remove(record.sha())
                        yield record

    with closing(records()) as copied:
        packs.write_pack(objects, len(wanted), copied, sharing)
    _remove_multi_pack_index(os.path.join(objects, "pack"))
    for stem in stems:
        with suppress(OSError):  # On Windows, while another device reads it.
            for suffix in (".pack", ".rev", ".idx"):
                atomic.remove(stem + suffix)


def _remove_multi_pack_index(folder: str) -> None:
    """Git's cache of packs that are about to go: one file with its bitmap, or a chain of layers, which goes first."""
    layers = os.path.join(folder, "multi-pack-index.d")
    atomic.remove(os.path.join(layers, "multi-pack-index-chain"))
    for place in (folder, layers):
        for name in atomic.names_in(place):
            if name.startswith("multi-pack-index") and not name.endswith((".d", ".lock")):
                atomic.remove(os.path.join(place, name))


def _clear_litter(objects: str) -> None:
    """Remove what killed runs left: temporary files, and indexes without a pack."""
    folder = os.path.join(objects, "pack")
    names = set(atomic.names_in(folder))
    litter = [os.path.join(objects, name) for name in atomic.names_in(objects) if name.startswith(loose.TEMPORARY)]
    litter += [
        os.path.join(folder, name) for name in names if name.endswith(".idx") and f"{name[:-4]}.pack" not in names
    ]
    for path in litter:
        if time.time() - os.path.getmtime(path) > _LITTER_SECONDS:
            atomic.remove(path)
