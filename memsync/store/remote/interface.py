"""What a round needs of a remote, whatever reaches it."""

import os
import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

from memsync.errors import RemoteError

if TYPE_CHECKING:
    from memsync.store.commits import Commits

# Where the refs of conversations are, which are no part of the store's history.
HANDOFFS = "refs/memsync/handoff/"
_NETWORK = re.compile(r"(?!file://)[A-Za-z][A-Za-z0-9+.-]*://|(?:[^/\\:]{2,}|\[[0-9A-Fa-f:.]+\]):(?!//)")


class Tip(NamedTuple):
    """The remote's default branch, and its head. An empty remote has none."""

    branch: str
    head: str | None


class ReadOnlyError(RemoteError):
    """The credentials may read, and not write."""


class RateLimitedError(RemoteError):
    """The server asked to be left alone for some `seconds`."""

    seconds = 0.0


class Remote(Protocol):
    """Every failure is a `RemoteError`, with no password in it."""

    def fetch(self, commits: "Commits", known: Collection[str], *, keep: bool) -> Tip:
        """Bring in the objects of the remote's head. Without `keep` they stay in memory."""

    def push(self, commits: "Commits", expected: Tip, head: str) -> None:
        """Move the remote's branch to `head`, or raise `RemoteMovedError` if it is not as expected.

        With nothing to send, this is the check for news.
        """


class PlainRemote(Remote, Protocol):
    """A repository as git sees it, whatever it holds."""

    @property
    def listed(self) -> Collection[str] | None:
        """The names of the refs, as the last fetch, push or look happened to list them. It asks nothing."""

    def fetch_ref(self, commits: "Commits", name: str, known: Collection[str]) -> str | None:
        """Bring in the commit that a listed ref names, with its objects. None if the ref has gone."""

    def change_refs(self, commits: "Commits", changes: Mapping[str, str | None]) -> None:
        """Make the refs that are given a commit, unless they exist, and delete those that are given None."""

    def connect_early(self, *, to_send: bool, may_prompt: bool = False) -> None:
        """Start connecting for a push or a fetch, and return at once. It never fails; `close` must follow.

        Without `may_prompt` it does nothing if ssh might ask a question, which would come amid other output.
        """

    def close(self) -> None:
        """Hang up, without waiting."""

    def is_at(self, tip: Tip) -> bool:
        """The check for news, which needs no store."""

    def refs(self) -> dict[str, str]:
        """Every ref, with its object."""

    def is_public(self, *, ask_forge: bool) -> bool | None:
        """Whether anyone can read it over https, though writing needs a login. None if that cannot be told.

        Over ssh only a known forge can tell, and only with `ask_forge` is it asked.
        """


def other_refs(remote: PlainRemote, branch: str) -> list[str]:
    """The names of a remote's branches, tags and the like, but for one branch."""
    return sorted({name.removesuffix("^{}") for name in remote.refs()} - {"HEAD", branch})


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
