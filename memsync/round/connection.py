"""The remote of one round. It imports little, so that ssh can connect while the rest loads and scans."""

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Thread
from typing import TYPE_CHECKING

from memsync.config import Machine
from memsync.device.settings import load_config
from memsync.device.state import LocalState, SyncState
from memsync.device.trouble import last_result
from memsync.disk import state
from memsync.errors import MemsyncError, RemoteError
from memsync.layout import Layout
from memsync.round.options import Options
from memsync.store.remote.interface import HANDOFFS, PlainRemote, Tip, other_refs
from memsync.store.remote.opening import open_remote

if TYPE_CHECKING:
    from memsync.store.commits import Commits


class Connection:
    """The `Remote` as git sees it, which the gate and the round share. Close it when the round ends."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._layout = machine, Layout(machine)
        self.plain: PlainRemote | None = None  # While it is open.
        # Where the last fetch or push left the remote, if it worked. An encrypted remote's is the outer one.
        self.tip: Tip | None = None
        self.on_close = ExitStack()
        self._last: PlainRemote | None = None
        self._failure: RemoteError | None = None  # One that the gate met, and that is not worth waiting for twice.
        self._url = ""
        self._opened_after: object = None
        self._is_taken = self._crashed = self._may_create = False

    def _last_contact(self) -> object:
        """It changes when a run on this device moves the remote, or hears that it has moved."""
        with suppress(OSError):
            return last_result(self._layout).good, state.load(self._layout.sync_state, SyncState).tip
        return None

    def _open(self, url: str) -> PlainRemote:
        if self.plain is None or url != self._url:
            self.close()
            plain = open_remote(url, self._machine, crashed=lambda: self._crashed, may_create=lambda: self._may_create)
            self.on_close.callback(plain.close)
            self._url, self._opened_after = url, self._last_contact()
            self.plain = self._last = plain
            self.tip = self._failure = None
        return self.plain

    def is_at(self, tip: Tip) -> bool:
        """The check for news. Whatever is wrong is reported when the round meets it."""
        remote = self._open(load_config(self._layout).remote)
        try:
            return remote.is_at(tip)
        except RemoteError as error:
            self._failure = error
            return False

    @contextmanager
    def connecting(self, options: Options) -> Iterator[None]:
        """Start connecting in a thread while the block runs, which must leave the remote alone.

        To start ssh is mostly to wait for it. The round meets and reports whatever is wrong.
        """
        remote = self._open_early(options)

        def connect() -> None:
            with suppress(Exception):
                if remote:
                    remote.connect_early(to_send=options.send)

        (thread := Thread(target=connect)).start()
        try:
            yield
        finally:
            thread.join()

    def _open_early(self, options: Options) -> PlainRemote | None:
        """The remote, if the round will use it and the gate has not asked it."""
        if self.plain or options.dry_run or not options.fetch:
            return None
        with suppress(MemsyncError, OSError):
            if self._machine.unattended and (options.send or self._was_refused()):
                return None  # Nobody waits for an unattended push, and `backoff` may want the remote left alone.
            if url := load_config(self._layout).remote:
                return self._open(url)
        return None

    def _was_refused(self) -> bool:
        return bool(state.load(os.path.join(self._layout.local, "state.json"), LocalState).refused_credentials)

    def take(self, url: str, *, crashed: bool, may_create: bool) -> PlainRemote:
        """Open it for the round, at the address that the settings give under the lock. See `open_remote`."""
        self._crashed, self._may_create = crashed, may_create
        # The round has started again on a rebuilt store, or another run has been there since the remote was asked.
        if self._is_taken or crashed or self._last_contact() != self._opened_after:
            self.close()
        remote, self._is_taken = self._open(url), True
        return remote

    def warm_up(self) -> None:
        """Start connecting for a push, even if ssh may ask a question."""
        if self.plain and not self._failure:
            self.plain.connect_early(to_send=True, may_prompt=True)

    def _begin(self) -> PlainRemote:
        assert self._last
        self.tip = None
        if self._failure:
            raise self._failure
        return self._last

    def fetch(self, commits: "Commits", known: Collection[str], *, keep: bool) -> Tip:
        """See `Remote.fetch`."""
        self.tip = self._begin().fetch(commits, known, keep=keep)
        return self.tip

    def push(self, commits: "Commits", expected: Tip, head: str) -> None:
        """See `Remote.push`."""
        self._begin().push(commits, expected, head)
        self.tip = Tip(expected.branch, head)

    @property
    def handoffs(self) -> list[str] | None:
        """The refs of handoffs, if the remote has listed its refs. It asks nothing."""
        listed = self._last.listed if self._last else None
        return None if listed is None else sorted(name for name in listed if name.startswith(HANDOFFS))

    def other_refs(self) -> list[str]:
        """The names of the remote's branches, tags and the like, but for the branch that is synced and handoffs."""
        with suppress(RemoteError):
            if self.plain and self.tip:
                return [name for name in other_refs(self.plain, self.tip.branch) if not name.startswith(HANDOFFS)]
        return []

    def close(self) -> None:
        """Hang up."""
        self.plain, self._is_taken = None, False
        self.on_close.close()
