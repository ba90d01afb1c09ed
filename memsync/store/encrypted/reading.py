"""From outer commits to the store's objects."""

import re
from collections.abc import Collection

from memsync.store.commits import Commits
from memsync.store.encrypted.key import Key
from memsync.store.encrypted.outer import chain, checked
from memsync.store.objects import COMMIT

_BYTES_IN_MEMORY = 32 << 20


def missing_packs(outer: Commits, key: Key, genuine: str, store: Commits) -> tuple[str, list[bytes]]:
    """The store's head at an outer commit, and the packs that the store lacks, oldest first. Raises ValueError."""
    heads, packs = [], []
    for commit in chain(outer, genuine):
        link = checked(outer, key, commit)
        if link is None:
            raise ValueError("it builds on a commit that was made without the key")
        head, _, pack = key.decrypt(link.ciphertext).partition(b"\n")
        if not re.fullmatch(rb"[0-9a-f]{40}", head):
            raise ValueError("it names no commit")
        heads.append(head.decode())
        if store.objects.find(heads[-1]):  # Having a commit means having all of it.
            break
        packs.append(pack)
        if link.is_full:
            break
    return heads[0], packs[::-1]


def take_in(store: Commits, head: str, packs: list[bytes], known: Collection[str], *, keep: bool) -> None:
    """Add some packs' objects to the store. Raises ValueError, or `DamagedError` if the fault is the store's."""
    from memsync.store.encrypted.thin import TooLargeError, read_pack

    objects, unwritten = store.objects, 0
    try:
        for pack in packs:
            for kind, data in read_pack(pack, objects):
                objects.add(kind, data)
                unwritten += len(data)
                if keep and unwritten > _BYTES_IN_MEMORY:
                    objects.flush()
                    unwritten = 0
    except TooLargeError:
        raise
    except ValueError:
        for commit in known:  # A delta's base may be missing from what the store claimed to have.
            for id, kind in store.objects_since(commit, []).items():
                objects.read(id, kind)
        raise
    if (objects.find(head) or (None,))[0] != COMMIT:
        raise ValueError("it lacks the commit that it names")
    if keep:
        objects.flush()
