"""One repository on a server, spoken to through a dulwich client. Every failure of the network is a `Fault`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, cast

from dulwich.client import GitClient, TCPGitClient, TraditionalGitClient
from dulwich.errors import GitProtocolError, HangupException, SendPackError
from dulwich.objects import ZERO_SHA, ObjectID
from dulwich.pack import UnpackedObject
from dulwich.protocol import Protocol
from dulwich.refs import HEADREF, Ref

from memsync.errors import describe
from memsync.store.remote.address import Address
from memsync.store.remote.failures import Fault, dropped, not_git, stalled, turned_away
from memsync.store.remote.interface import Tip, default_branch
from memsync.store.remote.limits import Pace
from memsync.store.remote.ssh import Ssh

# Object ids by the names of their refs.
Refs = dict[str, str]
# New heads, with None for a ref to delete; then the number of objects that the server needs, and those objects.
Pushed = tuple[Mapping[str, str | None], int, Iterator[UnpackedObject]]
_MAX_SAID = 1 << 14


class SshClient(TraditionalGitClient):
    """dulwich's own ssh client cannot time out, and cannot take over a connection that was started earlier."""

    def __init__(self, ssh: Ssh) -> None:
        super().__init__(quiet=True)
        self._ssh = ssh

    def _connect(
        self, cmd: bytes, path: str | bytes, protocol_version: int | None = None
    ) -> tuple[Protocol, Callable[[], bool], IO[bytes] | None]:
        channel = self._ssh.connect(f"git-{cmd.decode()}", version2=protocol_version == 2)
        return Protocol(channel.read, channel.write, channel.close), lambda: False, None


def daemon_client(address: Address, limit: float) -> GitClient:
    """git://, which has neither passwords nor encryption."""
    return TCPGitClient(address.host, address.port, report_activity=Pace(limit).report, quiet=True, timeout=limit)


class _Haves:
    """The commits to offer, as dulwich asks for them. They are so few that all are offered, whatever it answers."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = iter(ids)

    def __next__(self) -> bytes | None:
        return next(self._ids, "").encode() or None

    def ack(self, id: bytes) -> None:
        pass

    def nak(self) -> None:
        pass


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _checked(advertised: Mapping[Ref, ObjectID | None]) -> Refs:
    refs = {_text(name): _text(id) for name, id in advertised.items() if id}
    for name, id in refs.items():
        if len(id) == 64:
            raise Fault("remote-format", "it is in git's SHA-256 format, which memsync cannot use")
        if not re.fullmatch("[0-9a-f]{40}", id):
            raise not_git(f"{id} {name}")
    return refs


def branches_in(refs: Refs) -> Refs:
    """The refs that are branches."""
    return {name: id for name, id in refs.items() if name.startswith("refs/heads/")}


def _tip(refs: Refs, symrefs: Mapping[Ref, Ref]) -> Tip:
    """dulwich names `HEAD`'s branch only after the fetch, so the head is chosen by `HEAD`'s id alone."""
    branches = branches_in(refs)
    at_head = [name for name, id in branches.items() if id == refs.get("HEAD")]
    named = _text(symrefs.get(HEADREF, b""))
    branch = default_branch(named if named.startswith("refs/heads/") else None, at_head or branches)
    return Tip(branch, branches.get(branch))


class Server:
    """Version 0 of the protocol is spoken: in version 2 a look takes another round trip.

    `note` is shown the refs whenever the server lists them.
    """

    def __init__(self, client: GitClient, path: str, limit: float, note: Callable[[Refs], None]) -> None:
        self._client, self._path, self._limit = client, path.encode(errors="surrogateescape"), limit
        self._note = note

    def _listed(self, advertised: Mapping[Ref, ObjectID | None]) -> Refs:
        self._note(refs := _checked(advertised))
        return refs

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except HangupException as error:
            raise dropped() from error
        except GitProtocolError as error:
            if isinstance(error.__cause__, TimeoutError):
                raise stalled(self._limit) from error
            if isinstance(error.__cause__, OSError):
                raise dropped(describe(error.__cause__)) from error
            if "does not match length prefix" in str(error):
                raise dropped() from error
            raise (not_git if "pkt-line" in str(error) else turned_away)(str(error)) from error
        except OSError as error:
            if error.filename:  # The store's own.
                raise
            raise dropped(describe(error)) from error
        except (ValueError, AssertionError, IndexError, TypeError) as error:  # How dulwich meets a garbled line.
            raise not_git(str(error)) from error

    def look(self) -> tuple[Tip, Refs]:
        """The default branch and every ref. Only the fetch service names the default."""
        with self._talking():
            found = self._client.get_refs(self._path, protocol_version=0)
        return _tip(refs := self._listed(found.refs), found.symrefs), refs

    def unborn_branch(self) -> str | None:
        """The branch that an empty repository's `HEAD` names, which only version 2 can tell."""
        with self._talking():
            found = self._client.get_refs(self._path, protocol_version=2, ref_prefix=[HEADREF])
        named = _text(found.symrefs.get(HEADREF, b""))
        return named if named.startswith("refs/heads/") else None

    def fetch(
        self, is_wanted: Callable[[str], bool], haves: Iterable[str], write: Callable[[bytes], int], ref: str = ""
    ) -> Tip:
        """Write the pack for the head of `ref`, or else of the default branch, if that is wanted."""

        def chosen(refs: Refs, symrefs: Mapping[Ref, Ref]) -> Tip:
            return Tip(ref, refs.get(ref)) if ref else _tip(refs, symrefs)

        def wants(refs: Mapping[Ref, ObjectID], depth: int | None = None) -> list[ObjectID]:
            head = chosen(_checked(refs), {}).head
            return [ObjectID(head.encode())] if head and is_wanted(head) else []

        with self._talking():
            found = self._client.fetch_pack(self._path, wants, cast(Any, _Haves(haves)), write, protocol_version=0)
        return chosen(self._listed(found.refs), found.symrefs)

    def push(self, decide: Callable[[Refs], Pushed | None]) -> str | None:
        """Send what `decide` makes of the server's refs. Returns the server's reason if it does not confirm it.

        dulwich forces every push. It is safe because the server moves a branch only from where `decide` saw it.
        """
        pushed: list[Pushed] = []
        said = bytearray()

        def update(refs: dict[Ref, ObjectID]) -> dict[Ref, ObjectID]:
            pushed.extend(filter(None, [decide(self._listed(refs))]))
            return {
                Ref(name.encode(errors="surrogateescape")): ObjectID(head.encode()) if head else ZERO_SHA
                for heads, _, _ in pushed
                for name, head in heads.items()
            }

        def pack(*arguments: object, **options: object) -> tuple[int, Iterator[UnpackedObject]]:
            return pushed[0][1:]

        def listen(words: bytes) -> None:
            said.extend(words[: _MAX_SAID - len(said)])

        try:
            with self._talking():
                try:
                    verdicts = list(
                        (self._client.send_pack(self._path, update, pack, listen).ref_status or {}).values()
                    )
                except SendPackError as error:
                    verdicts = [_text(error.args[0])]
        except Fault as fault:
            if fault.kind == "stalled" or not re.search(b"fatal|error", said):
                raise
            verdicts = []  # It gave its reason and hung up.
        if not pushed or set(verdicts) == {None}:
            return None
        return f"{_text(bytes(said))} ({'; '.join(filter(None, verdicts)) or 'no report'})".strip()
