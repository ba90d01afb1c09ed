"""The one place that decides whether notes may go to a remote in the clear."""

import os
import re
from collections.abc import Collection
from dataclasses import replace

from memsync.device.device import Device
from memsync.device.trouble import DAY
from memsync.errors import RemoteError, RemoteMovedError
from memsync.history.tips import last_tip
from memsync.keys.origins import redact
from memsync.round.connection import Connection
from memsync.store.commits import Commits
from memsync.store.layout import KEY_FILE, OUTER_MESSAGE, read_marker, says_encrypted
from memsync.store.remote.failures import REMOVE_THE_CAUSE
from memsync.store.remote.interface import Remote, Tip
from memsync.store.repository import Store

_MAKE_IT_PRIVATE = (
    "Make the repository private, or run `memsync encrypt`. To publish your notes, set `public = true` in config.toml."
)
_ALLOW_FORCE = (
    "Its history has to be replaced, so allow forced pushes to the branch. On GitLab it is protected by default."
)


class GuardedRemote:
    """A remote as it is, until the device has a key, or its store or the remote shows encryption. Then for good.

    In a dry run what it fetches stays in memory, and a push sends nothing.
    """

    def __init__(self, device: Device, store: Store, connection: Connection) -> None:
        self._device, self._store, self._connection = device, store, connection
        # A repository that has gone was perhaps meant to, so only one that this device has never met is made.
        may_create = not (device.disk.is_dry or last_tip(device))
        self._plain = connection.take(device.config.remote, crashed=device.crashed, may_create=may_create)
        self._remote: Remote = connection
        self._is_plain, self._is_replacing, self._has_fetched = True, False, False
        has_key = device.disk.read(os.path.join(device.layout.local, KEY_FILE)) is not None
        if has_key or says_encrypted(store.marker(store.snapshot)):
            self._encrypt()

    def _encrypt(self) -> None:
        from memsync.round.encryption import open_encrypted  # A plain remote does without all that.

        remote = open_encrypted(self._device, self._store, self._connection)
        self._connection.on_close.callback(remote.close)
        self._remote, self._is_plain, self._is_replacing = remote, False, remote.is_replacing

    def fetch(self, known: Collection[str]) -> Tip:
        """See `Remote.fetch`."""
        commits, keep = self._store.commits, not self._device.disk.is_dry
        self._has_fetched = True
        tip = self._remote.fetch(commits, known, keep=keep)
        if self._is_plain and tip.head and tip.head not in known and _shows_encryption(commits, tip.head, known):
            self._encrypt()
            return self._remote.fetch(commits, known, keep=keep)
        return tip

    def push(self, expected: Tip, head: str) -> None:
        """See `Remote.push`."""
        if self._device.disk.is_dry:
            if not self._has_fetched:  # Only a fetch can tell whether there is news, so ask for one.
                raise RemoteMovedError("")
            return
        if head != expected.head:
            self.refuse_if_public()
        try:
            self._remote.push(self._store.commits, expected, head)
        except RemoteError as error:
            if error.problem.remedy == REMOVE_THE_CAUSE and self._is_forced(expected, head):
                error.problem = replace(error.problem, remedy=_ALLOW_FORCE)
            raise

    def _is_forced(self, expected: Tip, head: str) -> bool:
        return self._is_replacing or bool(expected.head and not self._store.commits.contains(head, expected.head))

    def refuse_if_public(self, *, afresh: bool = False) -> None:
        """Raise `RemoteError` if anyone could read what is sent. An ssh remote's forge is asked once a day."""
        device, known = self._device, self._device.state.value
        if not self._is_plain or device.config.public:
            return
        is_due = afresh or known.is_public or not 0 <= device.now() - (known.private_at or 0) < DAY
        answer = self._plain.is_public(ask_forge=is_due)
        is_public = known.is_public if answer is None else answer
        device.state.update(is_public=is_public, private_at=device.now() if is_due else known.private_at)
        if is_public:
            cause = "anyone can read it, so no note was sent"
            raise RemoteError("public", f"remote {redact(device.config.remote)}", cause, _MAKE_IT_PRIVATE)


def _shows_encryption(commits: Commits, head: str, known: Collection[str]) -> bool:
    """The head alone cannot tell: a plain commit may have been planted on an encrypted history."""
    marker = read_marker(commits.trees, commits.snapshot(head))
    if says_encrypted(marker):
        return True
    return any(re.fullmatch(OUTER_MESSAGE, commit.message) for commit in commits.since(head, known))
