"""This device's copy of the outer commits. It is part of the cache: if it is lost or damaged, it is fetched again."""

import os
from collections.abc import Callable
from typing import TypeVar

from memsync.disk import atomic
from memsync.disk.cache import Cache
from memsync.disk.disk import Disk
from memsync.errors import DamagedError, RemoteError
from memsync.layout import is_within
from memsync.store.commits import Commits
from memsync.store.encrypted.outer import chain
from memsync.store.objects import Objects
from memsync.store.remote.interface import Remote, Tip

T = TypeVar("T")


class Mirror:
    """It keeps only what the remote's head needs, so that what `forget` ends does not live on here."""

    def __init__(self, remote: Remote, subject: str, cache_folder: str, cache: Cache, disk: Disk) -> None:
        self.remote, self.subject, self._cache, self._disk = remote, subject, cache, disk
        self._folder = os.path.join(cache_folder, "encrypted")
        self.commits = Commits(Objects(self._folder))

    @property
    def head(self) -> str | None:
        """The outer commit that was last fetched or sent."""
        head: str | None = self._cache.get("encrypted", "head")
        return head

    def close(self) -> None:
        """Release the files. The remote stays open."""
        self.commits.objects.close()

    def mending(self, action: Callable[[], T]) -> T:
        """Do something that starts with a fetch, and do it again from nothing if the copy is damaged."""
        try:
            return action()
        except DamagedError as error:
            self.discard_if_damaged(error)
        try:
            return action()
        except DamagedError as error:
            self.discard_if_damaged(error)
            remedy = "Replace it with an empty repository; `memsync sync` then fills it again."
            raise RemoteError("remote-damaged", self.subject, error.problem.cause, remedy) from error

    def discard_if_damaged(self, error: DamagedError) -> None:
        """Raises the error if it is the store's."""
        if not is_within(error.problem.subject, self._folder):
            raise error
        self._discard()

    def _discard(self) -> None:
        self.close()
        self._cache.put("encrypted", "head", None)
        for folder, _, names in os.walk(self._folder):
            for name in names:
                self._disk.remove(os.path.join(folder, name))
        self._disk.do(atomic.make_folder, os.path.join(self._folder, "objects", "pack"))
        # A dry run has removed nothing, so it looks where there is nothing.
        self.commits = Commits(Objects(os.path.join(self._folder, "none") if self._disk.is_dry else self._folder))

    def fetch(self) -> Tip:
        """Where the remote is, with all its objects."""
        if not (self.head and self.commits.objects.find(self.head)):
            self._discard()
        tip = self.remote.fetch(self.commits, [self.head] if self.head else [], keep=not self._disk.is_dry)
        self.move(tip.head)
        return tip

    def move(self, head: str | None) -> None:
        """Follow the remote to a head whose objects have been added."""
        last, objects = self.head, self.commits.objects
        if head is None:
            self._discard()
        elif last is None or any(commit.id == last for commit in chain(self.commits, head)):
            self._disk.do(objects.flush)
        else:
            self._disk.do(objects.keep_only, self.commits.objects_since(head, []))
            if not self._disk.is_dry:  # What it has read may be gone.
                self.close()
                self.commits = Commits(Objects(self._folder))
        self._cache.put("encrypted", "head", head)
