"""Finding a lost or doubtful base again in history, for every pair.

A base that is found holds only lines that the folder has, so nothing that the folder lacks reads as removed. And it
holds those that history has seen, so none that was removed since reads as new.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from memsync.device.device import Device
from memsync.notes.blob import Blob, Files, is_note
from memsync.notes.folder import common_part
from memsync.notes.header import split_note
from memsync.pairs.pair import Pair
from memsync.reports import Problem
from memsync.store.commits import Commit
from memsync.store.lineage import WRITTEN, replaced_commits
from memsync.store.repository import Store
from memsync.wording import some

_SEARCHED_COMMITS = 2000
# By folder of the store, each of its versions, newest first.
Versions = dict[str, list[Files]]


class Lost(NamedTuple):
    """A pair whose base is lost or doubtful, its outside's files, and what can still be trusted of its base."""

    pair: Pair
    outside: Files
    recorded: Files


def versions_in(store: Store, commits: Iterable[Commit], folders: Iterable[str]) -> Versions:
    """What some folders have held in some commits."""
    found: dict[str, dict[str, Files]] = {folder: {} for folder in folders}
    last = None
    for commit in islice(commits, _SEARCHED_COMMITS) if found else ():
        snapshot, last = store.trees.differences(last, commit.tree)[1], commit.tree
        for folder, seen in found.items():
            if (tree := snapshot.folders.get(folder)) and tree not in seen:
                seen[tree] = store.trees.files(snapshot, folder)
    return {folder: list(seen.values()) for folder, seen in found.items()}


def nearest(ours: Blob, candidates: Iterable[Blob]) -> Blob | None:
    """The version from which a file differs in the fewest lines. Of equals, the last."""
    versions = list(dict.fromkeys(reversed(list(candidates))))
    if ours in versions:
        return ours
    lines = set(ours.data.splitlines()) if versions else set()
    return min(versions, key=lambda blob: len(lines.symmetric_difference(blob.data.splitlines())), default=None)


def closest_base(files: Files, versions: list[Files], *, is_same_folder: bool) -> dict[str, Blob]:
    """A base for some files. Unless they are known to come from that folder, a shared name proves nothing."""
    base = {}
    for path, blob in files.items():
        found = nearest(blob, (version[path] for version in versions if path in version))
        if found and (is_same_folder or _are_alike(found, blob)):
            base[path] = common_part(found, blob)
    return base


def _are_alike(one: Blob, other: Blob) -> bool:
    if one == other:
        return True
    bodies = [{line for line in split_note(blob.data)[1].splitlines() if line.strip()} for blob in (one, other)]
    return bool(shared := bodies[0] & bodies[1]) and len(shared) * 2 >= min(map(len, bodies))


def folder_in_store(device: Device, pair: Pair) -> str:
    """A pair's inside, relative to the store. It is no folder of the store if the pair leads out of it."""
    return pair.inside.removeprefix(device.layout.store).replace("\\", "/").lstrip("/")


def sent_history(device: Device) -> Iterator[Commit]:
    """What was withdrawn was not removed by anyone, so commits that are about to be replaced do not count."""
    store, sync = device.store, device.sync.value
    if store.head and sync.withdrawn:
        yield store.commits[store.head]
        yield from store.commits.walk(sync.synced) if sync.synced else ()
    else:
        yield from store.history()


def find_bases(device: Device, lost: Sequence[Lost], shown: str | None = None) -> list[Files]:
    """A base for each pair.

    `shown` is the commit that the folders say they last showed.
    """
    store, folders = device.store, [folder_in_store(device, each.pair) for each in lost]
    is_there = shown is not None and store.objects.find(shown) is not None
    named = versions_in(store, [store.commits[shown]] if shown and is_there else [], folders)
    every = versions_in(store, sent_history(device), folders)
    return [
        _find_base(device, each, every[folder], named[folder], shown)
        for each, folder in zip(lost, folders, strict=True)
    ]


def _find_base(device: Device, lost: Lost, every: list[Files], named: list[Files], shown: str | None) -> Files:
    pair, outside, recorded = lost
    # To adapt every version for Obsidian takes long, and is needless where a Brain names its commit.
    versions = [recorded, *map(pair.view.show, (*every[: 1 if pair.view.translates and named else None], *named))]
    base = closest_base(outside, versions, is_same_folder=bool(shown or recorded))
    if named:  # That is a true base, so what was removed from a file since then counts too.
        told = versions[-1]
        return base | {p: told[p] for p, blob in outside.items() if p in told and _is_from(blob, told[p], versions, p)}
    is_a_copy = bool(shown) or (not recorded and any(is_note(path) or pair.packing for path in base))
    untellable = _untellable(device, pair, outside, base, shown) if is_a_copy else {}
    if not (shown or recorded):  # Where no line was removed, a merge with no base serves, and can tell an overlap.
        present = pair.view.show(device.store.files(folder_in_store(device, pair)))
        base = {p: blob for p, blob in base.items() if blob == outside[p] or not _has_all_of(present.get(p), blob)}
    return {**base, **untellable}


def _has_all_of(version: Blob | None, part: Blob) -> bool:
    return version is not None and common_part(part, version) == part


def _is_from(blob: Blob, told: Blob, versions: list[Files], path: str) -> bool:
    return nearest(blob, (*(version[path] for version in versions if path in version), told)) == told


def _untellable(device: Device, pair: Pair, outside: Files, base: Files, shown: str | None) -> Files:
    """Save in `backups/` the files of an old copy whose own text cannot be told from what a `forget` removed."""
    forgets = [commit for commit in device.store.history() if not commit.parents and commit.trailers(WRITTEN)]
    if not forgets or (shown and shown not in replaced_commits(forgets)):
        return {}
    last = max(commit.time for commit in forgets)
    older = {p: blob for p, blob in outside.items() if shown or (blob.mtime is not None and blob.mtime < last)}
    if files := {path: blob for path, blob in older.items() if base.get(path) != blob}:
        backup = device.back_up("before-forget", {f"{folder_in_store(device, pair)}/{p}": b for p, b in files.items()})
        cause = (
            f"it is from before a `memsync forget`, so what differed was not sent, and is in {backup}: {some(files)}"
        )
        notice = Problem("backed-up", device.layout.shorten(pair.outside), cause, "Copy back what you still want.")
        device.findings.notice(notice, backup=backup)
    return files
