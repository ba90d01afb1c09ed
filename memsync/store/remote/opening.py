"""From an address to a remote. It imports little, so that ssh can start first."""

import os
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

from memsync.config import Machine
from memsync.layout import Layout
from memsync.store.remote.gitconfig import GitConfig
from memsync.store.remote.interface import PlainRemote, Tip, is_path

if TYPE_CHECKING:
    from memsync.store.commits import Commits


class _Split:
    """A remote that `pushInsteadOf` gives a second address."""

    def __init__(self, source: PlainRemote, target: PlainRemote) -> None:
        self._source, self._target = source, target

    def fetch(self, commits: "Commits", known: Collection[str], *, keep: bool) -> Tip:
        return self._source.fetch(commits, known, keep=keep)

    def push(self, commits: "Commits", expected: Tip, head: str) -> None:
        self._target.push(commits, expected, head)

    @property
    def listed(self) -> Collection[str] | None:
        return self._target.listed if self._source.listed is None else self._source.listed

    def fetch_ref(self, commits: "Commits", name: str, known: Collection[str]) -> str | None:
        return self._source.fetch_ref(commits, name, known)

    def change_refs(self, commits: "Commits", changes: Mapping[str, str | None]) -> None:
        self._target.change_refs(commits, changes)

    def is_at(self, tip: Tip) -> bool:
        return self._source.is_at(tip) and self._target.is_at(tip)

    def refs(self) -> dict[str, str]:
        return self._target.refs()

    def is_public(self, *, ask_forge: bool) -> bool | None:
        return self._target.is_public(ask_forge=ask_forge)

    def connect_early(self, *, to_send: bool, may_prompt: bool = False) -> None:
        (self._target if to_send else self._source).connect_early(to_send=to_send, may_prompt=may_prompt)

    def close(self) -> None:
        self._source.close()
        self._target.close()


def open_remote(
    url: str,
    machine: Machine,
    *,
    crashed: bool | Callable[[], bool],
    may_create: Callable[[], bool] = lambda: False,
) -> PlainRemote:
    """The remote at an address. Nothing is contacted yet.

    `crashed` is whether the last run died. Before the lock is held that is not known, so it may be a function.
    `may_create` is whether a missing repository may be made, on a forge that does so for a push.
    """
    config = GitConfig(machine, os.path.join(Layout(machine).store, ".git"), url)

    def at(address: str) -> PlainRemote:
        if is_path(address):
            from memsync.store.remote.drive import DriveRemote

            return DriveRemote(config.expand(address), crashed if callable(crashed) else lambda: crashed)
        from memsync.store.remote.network import NetworkRemote

        return NetworkRemote(address, url, machine, config, may_create)

    remote, for_push = at(config.rewrite(url, "insteadof") or url), config.rewrite(url, "pushinsteadof")
    return _Split(remote, at(for_push)) if for_push else remote
