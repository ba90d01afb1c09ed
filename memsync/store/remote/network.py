"""A remote behind ssh, http(s) or git://."""

import re
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from memsync.config import Machine
from memsync.errors import RemoteMovedError
from memsync.keys.origins import redact
from memsync.retrying import retrying
from memsync.store.remote.address import parse_address
from memsync.store.remote.failures import Fault
from memsync.store.remote.gitconfig import GitConfig
from memsync.store.remote.interface import Tip, default_branch
from memsync.store.remote.wire import FETCH, PUSH, Conversation, Transport, time_limit

if TYPE_CHECKING:
    from memsync.store.commits import Commits

T = TypeVar("T")
# The pauses before a passing fault is tried again, unless finding it has already taken too long.
_PAUSES = (0.2, 0.6)
_RETRY_WITHIN = 5.0
# Commits to offer beyond those known, in case the remote was rewound.
_RECENT = 16


class NetworkRemote:
    """`shown` is the address as the person gave it, and `url` what git's settings make of that."""

    def __init__(self, url: str, shown: str, machine: Machine, config: GitConfig) -> None:
        self._address, self._shown, self._machine, self._config = parse_address(url), shown, machine, config
        self._transport: Transport | None = None
        self._warm: Conversation | None = None

    def _open_transport(self) -> Transport:
        address = self._address
        if address is None:
            raise Fault("address", "it is not a valid address; in a password, write / as %2F")
        if address.scheme == "ssh" and not address.path.startswith(":"):
            from memsync.store.remote.ssh import Ssh

            return Ssh(address, self._machine, self._config)
        if address.scheme in ("http", "https"):
            from memsync.store.remote.http import Http

            return Http(address, self._machine, self._config)
        if address.scheme == "git":
            from memsync.store.remote.daemon import Daemon

            return Daemon(address, time_limit(self._machine))
        raise Fault("address", "it needs one of git's remote helpers, which memsync does not run")

    def _connect(self, service: str, *, version2: bool = False) -> Conversation:
        self._transport = self._transport or self._open_transport()
        return Conversation(self._transport.connect(service, version2=version2), time_limit(self._machine))

    def warm_up(self) -> None:
        """See `Remote.warm_up`. Only ssh connects in the background."""
        if self._warm is None and self._address and self._address.scheme == "ssh":
            with suppress(Fault):  # The push meets it again, and reports it.
                self._warm = self._connect(PUSH)

    def _drop_warm(self) -> None:
        if self._warm:
            self._warm.close()
            self._warm = None

    def close(self) -> None:
        """See `Remote.close`."""
        self._drop_warm()
        if self._transport:
            self._transport.close()

    def _retrying(self, attempt: Callable[[], T]) -> T:
        deadline = time.monotonic() + _RETRY_WITHIN

        def is_passing(error: BaseException) -> bool:
            return isinstance(error, Fault) and error.passing and time.monotonic() < deadline

        try:
            return retrying(attempt, is_passing, _PAUSES)
        except Fault as fault:
            self.close()
            raise fault.as_error(self._shown, self._transport.secrets if self._transport else ()) from None

    def fetch(self, commits: "Commits", known: Collection[str], *, keep: bool) -> Tip:
        """See `Remote.fetch`."""
        if self._warm and self._machine.interactive:
            with suppress(Fault):
                self._warm.advertisement()  # One prompt at a time.
        tip = self._retrying(lambda: self._fetch(commits, known, keep))
        if tip.head not in known:  # What it saw may be older than this news.
            self._drop_warm()
        if tip.head is None:
            with suppress(Fault), closing(self._connect(FETCH, version2=True)) as conversation:
                return Tip(conversation.unborn_branch() or tip.branch, None)
        return tip

    def _fetch(self, commits: "Commits", known: Collection[str], keep: bool) -> Tip:
        with closing(self._connect(FETCH)) as conversation:
            branches, named, _ = conversation.advertisement()
            branch = default_branch(named, branches)
            head = branches.get(branch)
            if head and head not in known and not commits.objects.find(head):
                recent = (commit.id for id in known for commit in islice(commits.walk(id), _RECENT))
                pack = conversation.fetch(head, list(dict.fromkeys((*known, *recent))))
                from memsync.store.remote.incoming import receive  # While the server works.

                receive(commits.objects, pack, head, known, keep=keep)
            return Tip(branch, head)

    def push(self, commits: "Commits", expected: Tip, head: str) -> None:
        """See `Remote.push`."""
        self._retrying(lambda: self._push(commits, expected, head))

    def _is_due(self, conversation: Conversation, expected: Tip, head: str) -> bool:
        """Whether there is something to send. It may have arrived already, and only the answer been lost."""
        branches = conversation.advertisement().branches
        if branches.get(expected.branch) == head:
            return False
        branch = default_branch(expected.branch, branches)
        if Tip(branch, branches.get(branch)) != expected:
            raise RemoteMovedError(redact(self._shown))
        return True

    def _push(self, commits: "Commits", expected: Tip, head: str) -> None:
        from memsync.store import packs

        conversation, self._warm = self._warm or self._connect(PUSH), None
        with closing(conversation):
            new = commits.objects_since(head, [expected.head]) if head != expected.head else {}  # While ssh connects.
            if not self._is_due(conversation, expected, head):
                return
            pack = packs.encode(len(new), commits.objects.records(new), [])
            reason = conversation.push(expected.branch, expected.head, head, pack)
        if reason is None:
            return
        # Each server has its own words for a lost race, so look instead.
        with closing(self._connect(PUSH)) as conversation:
            if self._is_due(conversation, expected, head):
                locked = re.search(r"cannot lock ref|failed to (lock|update ref)", reason)
                raise Fault("refused", f"it refused the push: {reason}", passing=bool(locked))
