"""Never downgrade: the one place that decides whether a remote is spoken to in the clear."""

import os
import re
from collections.abc import Collection

from memsync.device.device import Device
from memsync.store.commits import Commits
from memsync.store.layout import ENCRYPTED_FORMAT, KEY_FILE, OUTER_MESSAGE, format_of, read_marker
from memsync.store.remote.interface import Remote, Tip
from memsync.store.repository import Store


class GuardedRemote:
    """A remote as it is, until the device has a key, or its store or the remote shows format 2. Then for good."""

    def __init__(self, device: Device, store: Store, remote: Remote) -> None:
        self._device, self._store, self._remote, self._is_plain = device, store, remote, True
        has_key = device.disk.read(os.path.join(device.layout.local, KEY_FILE)) is not None
        if has_key or format_of(store.marker(store.snapshot)) == ENCRYPTED_FORMAT:
            self._encrypt()

    def _encrypt(self) -> None:
        from memsync.round.encryption import open_encrypted

        self._remote, self._is_plain = open_encrypted(self._device, self._store, self._remote), False

    def fetch(self, commits: Commits, known: Collection[str], *, keep: bool) -> Tip:
        """See `Remote.fetch`."""
        tip = self._remote.fetch(commits, known, keep=keep)
        if self._is_plain and tip.head and tip.head not in known and _shows_encryption(commits, tip.head, known):
            self._encrypt()
            return self._remote.fetch(commits, known, keep=keep)
        return tip

    def push(self, commits: Commits, expected: Tip, head: str) -> None:
        """See `Remote.push`."""
        self._remote.push(commits, expected, head)

    def warm_up(self) -> None:
        """See `Remote.warm_up`."""
        self._remote.warm_up()

    def close(self) -> None:
        """See `Remote.close`."""
        self._remote.close()


def _shows_encryption(commits: Commits, head: str, known: Collection[str]) -> bool:
    """The head alone cannot tell: a plain commit may have been planted on an encrypted history."""
    number = format_of(read_marker(commits.trees, commits.snapshot(head)))
    if number >= ENCRYPTED_FORMAT:
        return number == ENCRYPTED_FORMAT  # The merge refuses a later one.
    return any(re.fullmatch(OUTER_MESSAGE, commit.message) for commit in commits.since(head, known))
