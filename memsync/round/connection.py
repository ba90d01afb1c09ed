"""The remote of one round. It imports little, so that ssh can connect while the rest loads and scans."""

import os
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from memsync.config import Machine
from memsync.device.settings import load_config
from memsync.device.state import LocalState, SyncState
from memsync.device.trouble import last_result
from memsync.disk import state
from memsync.errors import MemsyncError, RemoteError
from memsync.layout import Layout
from memsync.store.remote.interface import HANDOFFS, PlainRemote, Remote, Tip
from memsync.store.remote.opening import DryRemote, open_remote

if TYPE_CHECKING:
    from memsync.device.device import Device
    from memsync.round.remote import GuardedRemote
    from memsync.store.commits import Commits
    from memsync.store.repository import Store


class _Followed:
    """A remote, and where it was last seen."""

    def __init__(self, remote: PlainRemote) -> None:
        self.plain = remote
        self.tip: Tip | None = None
        self.failure: RemoteError | None = None  # One that the gate met, and that is not worth waiting for twice.

    def _begin(self) -> None:
        self.tip = None
        if self.failure:
            raise self.failure

    def fetch(self, commits: "Commits", known: Collection[str], *, keep: bool) -> Tip:
        self._begin()
        self.tip = self.plain.fetch(commits, known, keep=keep)
        return self.tip

    def push(self, commits: "Commits", expected: Tip, head: str) -> None:
        self._begin()
        self.plain.push(commits, expected, head)
        self.tip = Tip(expected.branch, head)

    def warm_up(self) -> None:
        if not self.failure:
            self.plain.warm_up()

    def close(self) -> None:
        self.plain.close()


class Connection:
    """Close it when the round ends."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._crashed, self._may_create = machine, False, False
        self.url = ""
        self._remote: _Followed | None = None
        self._last: _Followed | None = None
        self._guarded: GuardedRemote | None = None
        self._opened_after: object = None

    def _last_contact(self) -> object:
        """It changes when a run on this device moves the remote, or hears that it has moved."""
        layout = Layout(self._machine)
        with suppress(OSError):
            return last_result(layout).good, state.load(layout.sync_state, SyncState).tip
        return None

    def _open(self, url: str) -> _Followed:
        if self._remote is None or url != self.url:
            self.close()
            plain = open_remote(url, self._machine, crashed=lambda: self._crashed, may_create=lambda: self._may_create)
            self.url, self._opened_after = url, self._last_contact()
            self._last = self._remote = _Followed(plain)
        return self._remote

    @property
    def tip(self) -> Tip | None:
        """Where the last fetch or push left the remote, if it worked. An encrypted remote's is the outer one."""
        return self._last.tip if self._last else None

    @property
    def plain(self) -> PlainRemote | None:
        """The remote as git sees it, while the connection is open."""
        return self._remote.plain if self._remote else None

    @property
    def handoffs(self) -> list[str] | None:
        """The refs of handoffs, if the remote has listed its refs. It asks nothing."""
        listed = self._last.plain.listed if self._last else None
        return None if listed is None else sorted(name for name in listed if name.startswith(HANDOFFS))

    def _configured_url(self) -> str:
        return load_config(Layout(self._machine)).remote

    def is_at(self, tip: Tip) -> bool:
        """The check for news. Whatever is wrong is reported when the round meets it."""
        remote = self._open(self._configured_url())
        try:
            return remote.plain.is_at(tip)
        except RemoteError as error:
            remote.failure = error
            return False

    def refuse_if_public(self) -> None:
        """See `GuardedRemote.refuse_if_public`."""
        if self._guarded:
            self._guarded.refuse_if_public(afresh=True)

    def other_refs(self) -> list[str]:
        """The names of the remote's branches, tags and the like, but for the branch that is synced and handoffs."""
        with suppress(RemoteError):
            if self._remote and self._remote.tip:
                names = {
                    name.removesuffix("^{}") for name in self._remote.plain.refs() if not name.startswith(HANDOFFS)
                }
                return sorted(names - {"HEAD", self._remote.tip.branch, *(self.handoffs or ())})
        return []

    def connect_early(self, *, to_send: bool) -> None:
        """Start connecting, unless the gate has asked. The round meets and reports whatever is wrong."""
        with suppress(MemsyncError, OSError):
            if self._remote or (self._machine.unattended and (to_send or self._was_refused())):
                return  # Nobody waits for an unattended push, and `backoff` may want the remote left alone.
            if url := self._configured_url():
                self._open(url).plain.connect_early(to_send=to_send)

    def _was_refused(self) -> bool:
        return bool(state.load(os.path.join(Layout(self._machine).local, "state.json"), LocalState).refused_credentials)

    def remote(self, device: "Device", store: "Store") -> Remote:
        """The remote at the address that the settings give under the lock, encrypted if it has to be."""
        from memsync.history.tips import last_tip
        from memsync.round.remote import GuardedRemote

        # A repository that has gone was perhaps meant to, so only one that this device has never met is made.
        self._crashed, self._may_create = device.crashed, not (device.disk.is_dry or last_tip(device))
        # The round has started again on a rebuilt store, or another run has been there since the remote was asked.
        if self._guarded or device.crashed or self._last_contact() != self._opened_after:
            self.close()
        followed = self._open(device.config.remote)
        self._guarded = GuardedRemote(device, store, followed, followed.plain)
        return DryRemote(self._guarded) if device.disk.is_dry else self._guarded

    def close(self) -> None:
        """Hang up."""
        if outermost := self._guarded or self._remote:
            outermost.close()
        self._guarded = self._remote = None
