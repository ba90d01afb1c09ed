"""A remote behind ssh, http(s) or git://. It imports dulwich only once ssh has been started."""

import re
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import closing, suppress
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

from memsync.config import Machine
from memsync.errors import RemoteMovedError
from memsync.keys.origins import redact, spellings
from memsync.retrying import retrying
from memsync.store.remote.address import Address, parse_address
from memsync.store.remote.failures import Fault, read_only
from memsync.store.remote.gitconfig import GitConfig, real_host
from memsync.store.remote.interface import Tip, default_branch
from memsync.store.remote.limits import time_limit
from memsync.store.remote.policy import check_settings
from memsync.store.remote.ssh import FETCH, PUSH, Ssh

if TYPE_CHECKING:
    from memsync.store.commits import Commits
    from memsync.store.remote.http import HttpClient
    from memsync.store.remote.server import Pushed, Server

T = TypeVar("T")
# The pauses before a passing fault is tried again, unless finding it has already taken too long.
_PAUSES = (0.2, 0.6)
_RETRY_WITHIN = 5.0
# These serve each repository over https at the path that it has over ssh.
_FORGES, _FORGE_SECONDS = ("github.com", "gitlab.com", "codeberg.org", "bitbucket.org"), 4.0


class NetworkRemote:
    """`shown` is the address as the person gave it, and `url` what git's settings make of that."""

    def __init__(
        self, url: str, shown: str, machine: Machine, config: GitConfig, may_create: Callable[[], bool]
    ) -> None:
        self._address, self._shown, self._machine, self._config = parse_address(url), shown, machine, config
        self._may_create = may_create
        self._ssh = Ssh(self._address, machine, config) if self._address and self._address.scheme == "ssh" else None
        self._http: HttpClient | None = None
        self._seen: Tip | None = None  # What the fetch service last said, which alone names the default branch.
        self._offered: dict[str, str] | None = None  # The refs that a held push was shown.
        self._is_private = False
        self.listed: Collection[str] | None = None

    def _note(self, refs: Collection[str]) -> None:
        self.listed = refs

    def _hold(self, service: str) -> None:
        """Keep what a service lists next. If that is news, it can be acted on without asking again."""
        if link := self._ssh or self._http:
            link.hold(service)

    def _drop(self, service: str) -> None:
        if link := self._ssh or self._http:
            link.drop(service)
        if service == PUSH:
            self._offered = None

    def _checked_address(self) -> Address:
        address = self._address
        if address is None:
            raise Fault("address", "it is not a valid address; in a password, write / as %2F")
        if address.scheme not in ("ssh", "http", "https", "git") or address.path.startswith(":"):
            raise Fault("address", "it needs one of git's remote helpers, which memsync does not run")
        check_settings(address, self._machine.environ, self._config)
        return address

    def _server(self, service: str | None = None) -> "Server":
        """`service` is the one that is about to be used."""
        address, limit = self._checked_address(), time_limit(self._machine)
        if self._ssh and service:
            self._ssh.start(service)
        from memsync.store.remote.server import Server, SshClient, daemon_client

        if self._ssh:
            return Server(SshClient(self._ssh), address.path, limit, self._note)
        if address.scheme == "git":
            return Server(daemon_client(address, limit), address.path, limit, self._note)
        from memsync.store.remote.http import HttpClient

        self._http = self._http or HttpClient(address, self._machine, self._config)
        return Server(self._http, "", limit, self._note)

    def connect_early(self, *, to_send: bool, may_prompt: bool = False) -> None:
        """See `PlainRemote.connect_early`. Only ssh connects in the background."""
        with suppress(Fault):  # The fetch or push meets it again, and reports it.
            if self._ssh and self._checked_address() and (may_prompt or not self._ssh.may_prompt()):
                self._ssh.start_both() if to_send else self._ssh.start(FETCH)

    def close(self, *, failed: bool = False) -> None:
        """See `PlainRemote.close`. A connection on which something has `failed` is not kept."""
        if self._ssh:
            self._ssh.close(failed=failed)
        if self._http:
            self._http.close()

    def _retrying(self, attempt: Callable[[], T]) -> T:
        deadline = time.monotonic() + _RETRY_WITHIN
        due = 0.0

        def when_due() -> T:
            nonlocal due
            if due:
                time.sleep(max(0, due - time.monotonic()))
            try:
                return attempt()
            except Fault as fault:
                due = time.monotonic() + fault.retry_after
                self.close(failed=fault.kind != "refused")
                raise

        try:
            return retrying(when_due, lambda e: isinstance(e, Fault) and e.passing and due < deadline, _PAUSES)
        except Fault as fault:
            password = self._address.password if self._address else None
            raise fault.as_error(self._shown, [password or "", *(self._http.secrets if self._http else ())]) from None

    def refs(self) -> dict[str, str]:
        """See `PlainRemote.refs`."""
        return self._retrying(lambda: self._server(FETCH).look()[1])

    def is_public(self, *, ask_forge: bool) -> bool | None:
        """See `PlainRemote.is_public`."""
        address = self._address
        if address is None or not (address.scheme in ("http", "https") or (self._ssh and ask_forge)):
            return None
        if self._ssh and (host := spellings(real_host(self._machine, address.host) or address.host)[0]) not in _FORGES:
            return None
        from memsync.store.remote.http import HttpClient

        with suppress(Fault):
            if not self._ssh:
                self._http = self._http or HttpClient(self._checked_address(), self._machine, self._config)
                anyone = self._http.lets_anyone
                self._is_private = self._is_private or not anyone(FETCH) or anyone(PUSH)
                return not self._is_private
            same = Address("https", host, None, f"/{quote(address.path.lstrip('/'))}")
            with closing(HttpClient(same, self._machine, self._config)) as client:
                client.limit = min(client.limit, _FORGE_SECONDS)
                return client.lets_anyone(FETCH)
        return None

    def is_at(self, tip: Tip) -> bool:
        """See `PlainRemote.is_at`."""
        with suppress(RemoteMovedError):
            return not self._retrying(lambda: self._look(tip, tip.head or ""))
        return False

    def fetch(self, commits: "Commits", known: Collection[str], *, keep: bool) -> Tip:
        """See `Remote.fetch`."""
        self._seen = tip = self._retrying(lambda: self._fetch_or_create(commits, known, keep))
        if self._offered is not None and self._offered.get(tip.branch) != tip.head:
            self._drop(PUSH)
        if self._http and keep:
            self._http.save_challenges()
        return tip

    def _fetch_or_create(self, commits: "Commits", known: Collection[str], keep: bool) -> Tip:
        try:
            tip = self._fetch(commits, known, keep)
        except Fault as fault:
            if not (fault.kind == "no-repository" and self._may_create() and self._offers_to_create()):
                raise
            tip = Tip(default_branch(None, ()), None)
        if tip.head is None:
            with suppress(Fault):
                return Tip(self._server().unborn_branch() or tip.branch, None)
        return tip

    def _offers_to_create(self) -> bool:
        """Some forges make a missing repository for whoever pushes to it."""
        offers: list[dict[str, str]] = []
        with suppress(Fault):
            self._server().push(offers.append)
        return offers == [{}]

    def fetch_ref(self, commits: "Commits", name: str, known: Collection[str]) -> str | None:
        """See `PlainRemote.fetch_ref`."""
        return self._retrying(lambda: self._fetch(commits, known, True, name)).head

    def change_refs(self, commits: "Commits", changes: Mapping[str, str | None]) -> None:
        """See `PlainRemote.change_refs`."""

        def decide(refs: dict[str, str]) -> "Pushed | None":
            due = {name: head for name, head in changes.items() if (name in refs) == (head is None)}
            known = [id for id in refs.values() if commits.objects.find(id)]
            new = dict(each for head in due.values() if head for each in commits.objects_since(head, known).items())
            return (due, len(new), commits.objects.records(new)) if due else None

        def change() -> None:
            if reason := self._offer(decide):
                raise Fault("refused", f"it refused the push: {reason}")

        self._retrying(change)

    def _fetch(self, commits: "Commits", known: Collection[str], keep: bool, ref: str = "") -> Tip:
        server = self._server(FETCH)
        from memsync.store.remote.incoming import fetch

        return fetch(server, commits, known, keep=keep, ref=ref)

    def push(self, commits: "Commits", expected: Tip, head: str) -> None:
        """See `Remote.push`."""
        self._retrying(lambda: self._push(commits, expected, head))
        if self._http:
            self._http.save_challenges()

    def _offer(self, decide: Callable[[dict[str, str]], "Pushed | None"]) -> str | None:
        """`Server.push`. If `decide` finds news, the conversation is held for the push that follows the merge."""

        def decide_or_hold(refs: dict[str, str]) -> "Pushed | None":
            self._offered = refs
            if pushed := decide(refs):
                self._drop(FETCH)  # What it has listed is about to be out of date.
            return pushed

        server = self._server(PUSH)
        self._hold(PUSH)
        try:
            reason = server.push(decide_or_hold)
        except Fault:
            self._drop(PUSH)
            raise
        self._drop(PUSH)
        return reason

    def _is_due(self, found: Tip, expected: Tip, head: str) -> bool:
        """Whether there is something to send. It may have arrived already, and only the answer been lost."""
        if found == Tip(expected.branch, head):
            return False
        if found != expected and (found.head or expected.head):
            raise RemoteMovedError(redact(self._shown))
        return True

    def _look(self, expected: Tip, head: str) -> bool:
        """`_is_due`, asked of the fetch service. If there is news, its connection stays open for the fetch."""
        server = self._server(FETCH)
        self._hold(FETCH)
        self._seen = server.look()[0]
        is_due = self._is_due(self._seen, expected, head)
        self._drop(FETCH)
        return is_due

    def _push(self, commits: "Commits", expected: Tip, head: str) -> None:
        """A look comes first wherever it costs no connection of its own. It needs no right to write."""
        is_warm = self._ssh and self._ssh.is_started(PUSH)
        has_looked = self._seen == expected and head != expected.head
        if not (has_looked or is_warm) and (head == expected.head or not self._ssh or self._ssh.is_started(FETCH)):
            if not self._look(expected, head):
                return
            has_looked = True
        try:
            self._send(commits, expected, head, has_looked=has_looked)
        except Fault as fault:
            if fault.kind not in ("credentials", "refused") or fault.at_login or fault.passing:
                raise
            if has_looked or self._look(expected, head):  # Whoever may only read must still receive.
                raise (read_only(fault) if fault.kind == "credentials" else fault) from None

    def _send(self, commits: "Commits", expected: Tip, head: str, *, has_looked: bool) -> None:
        server = self._server(PUSH)
        from memsync.store.remote.server import branches_in

        new = commits.objects_since(head, [expected.head]) if head != expected.head else {}  # While ssh connects.

        def is_due(refs: dict[str, str]) -> bool:
            branches = branches_in(refs)
            branch = default_branch(expected.branch, branches)
            return self._is_due(Tip(branch, branches.get(branch)), expected, head)

        def decide(refs: dict[str, str]) -> "Pushed | None":
            if len(branches_in(refs)) > 1 and not has_looked:  # Another may have become the default.
                self._look(expected, head)
            return ({expected.branch: head}, len(new), commits.objects.records(new)) if is_due(refs) else None

        reason = self._offer(decide)
        if reason is None:
            return
        # Each server has its own words for a lost race, so look instead.
        after: list[dict[str, str]] = []
        server.push(after.append)
        if is_due(after[0]):
            locked = re.search(r"cannot lock ref|failed to (lock|update ref)", reason)
            raise Fault("refused", f"it refused the push: {reason}", passing=bool(locked))
