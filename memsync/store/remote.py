"""What a round needs of a remote, whatever reaches it. It imports little, so that ssh can start first."""

import os
import re
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, NamedTuple, Protocol

from memsync.config import Layout, Machine

if TYPE_CHECKING:
    from memsync.store.commits import Commits

_NETWORK = re.compile(r"(?!file://)[A-Za-z][A-Za-z0-9+.-]*://|(?:[^/\\:]{2,}|\[[0-9A-Fa-f:.]+\]):(?!//)")


class Tip(NamedTuple):
    """The remote's default branch, and its head. An empty remote has none."""

    branch: str
    head: str | None


class Remote(Protocol):
    """Every failure is a `RemoteError`, with no password in it."""

    def fetch(self, commits: "Commits", known: Collection[str], *, keep: bool) -> Tip:
        """Bring in the objects of the remote's head. Without `keep` they stay in memory."""

    def push(self, commits: "Commits", expected: Tip, head: str) -> None:
        """Move the remote's branch to `head`, or raise `RemoteMovedError` if it is not as expected.

        With nothing to send, this is the check for news.
        """

    def warm_up(self) -> None:
        """Start connecting for a push, and return at once. It never fails; `close` must follow."""

    def close(self) -> None:
        """Hang up, without waiting."""


def is_path(url: str) -> bool:
    """Whether a remote is a repository on a drive."""
    return not _NETWORK.match(url)


def absolute_url(url: str) -> str:
    """A remote's address in a form that means the same from any directory."""
    return os.path.abspath(url) if is_path(url) and not url.startswith("file://") else url


def default_branch(named: str | None, branches: Collection[str]) -> str:
    """The branch that `HEAD` names, unless that one is unborn and another has the history."""
    choices = (named, "refs/heads/main", "refs/heads/master", *sorted(branches))
    return next((name for name in choices if name in branches), None) or named or "refs/heads/main"


class _Split:
    """A remote that `pushInsteadOf` gives a second address."""

    def __init__(self, source: Remote, target: Remote) -> None:
        self._source, self._target = source, target

    def fetch(self, commits: "Commits", known: Collection[str], *, keep: bool) -> Tip:
        return self._source.fetch(commits, known, keep=keep)

    def push(self, commits: "Commits", expected: Tip, head: str) -> None:
        self._target.push(commits, expected, head)

    def warm_up(self) -> None:
        self._target.warm_up()

    def close(self) -> None:
        self._source.close()
        self._target.close()


def open_remote(url: str, machine: Machine, *, crashed: bool | Callable[[], bool]) -> Remote:
    """The remote at an address. Nothing is contacted yet.

    `crashed` is whether the last run died. Before the lock is held that is not known, so it may be a function.
    """
    from memsync.store.gitconfig import GitConfig

    config = GitConfig(machine, os.path.join(Layout(machine).store, ".git"), url)

    def at(address: str) -> Remote:
        if is_path(address):
            from memsync.store.drive import DriveRemote

            return DriveRemote(config.expand(address), crashed if callable(crashed) else lambda: crashed)
        from memsync.store.network import NetworkRemote

        return NetworkRemote(address, url, machine, config)

    remote, for_push = at(config.rewrite(url, "insteadof") or url), config.rewrite(url, "pushinsteadof")
    return _Split(remote, at(for_push)) if for_push else remote
