"""From outer commits to the store's objects."""

import os
import re
from typing import NamedTuple

from memsync.errors import DamagedError
from memsync.store.commits import Commits
from memsync.store.encrypted.key import Key
from memsync.store.encrypted.outer import chain, checked
from memsync.store.encrypted.thin import TooLargeError, read_pack
from memsync.store.objects import COMMIT, Objects

_BYTES_IN_MEMORY = 32 << 20


class Missing(NamedTuple):
    """The packs, oldest first, that lead to `head` from `base`, which the store has, or else from nothing."""

    head: str
    base: str | None
    packs: list[bytes]


def _has_commit(store: Commits, id: str) -> bool:
    """Having a commit means having all of it."""
    return (store.objects.find(id) or (None,))[0] == COMMIT


def missing_packs(outer: Commits, key: Key, genuine: str, store: Commits) -> Missing:
    """What the store lacks of an outer commit. Raises ValueError."""
    heads, base, packs = [], None, []
    for commit in chain(outer, genuine):
        link = checked(outer, key, commit)
        if link is None:
            raise ValueError("it builds on a commit that was made without the key")
        head, _, pack = key.decrypt(link.ciphertext).partition(b"\n")
        if not re.fullmatch(rb"[0-9a-f]{40}", head):
            raise ValueError("it names no commit")
        heads.append(head.decode())
        if _has_commit(store, heads[-1]):
            base = heads[-1]
            break
        packs.append(pack)
        if link.is_full:
            break
    return Missing(heads[0], base, packs[::-1])


def take_in(store: Commits, missing: Missing, *, keep: bool) -> None:
    """Add some packs' objects to the store. Raises ValueError, or `DamagedError` if the fault is the store's."""
    objects, unwritten = store.objects, 0
    try:
        for pack in missing.packs:
            for kind, data in read_pack(pack, objects):
                if kind == COMMIT:
                    _check_is_whole(store, data)
                objects.add(kind, data)
                unwritten += len(data)
                if keep and unwritten > _BYTES_IN_MEMORY:
                    objects.flush()
                    unwritten = 0
    except TooLargeError:
        raise
    except ValueError:
        if missing.base:  # The gap may be in what the store claimed to have.
            store.verify(missing.base)
        raise
    if not _has_commit(store, missing.head):
        raise ValueError("it lacks the commit that it names")
    if keep:
        objects.flush()


def _check_is_whole(store: Commits, data: bytes) -> None:
    """A commit is read aside first. In the store, a gap in it would pass for damage that no rebuilding mends."""
    aside = Commits(Objects(os.devnull))
    needed: dict[str, int] = {}
    try:
        commit = aside[aside.objects.add(COMMIT, data)]
        store.trees.new_objects(commit.tree, [store[parent].tree for parent in commit.parents], needed)
        for id, kind in needed.items():
            store.objects.read(id, kind)
    except DamagedError as error:
        raise ValueError(error.problem.cause) from error
