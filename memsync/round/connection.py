"""The remote of one round. It imports little, so that ssh can connect while the rest loads and scans."""

from contextlib import suppress
from typing import TYPE_CHECKING

from memsync.config import Layout, Machine
from memsync.device.settings import load_config
from memsync.errors import MemsyncError
from memsync.store.remote.interface import Remote
from memsync.store.remote.opening import DryRemote, open_remote

if TYPE_CHECKING:
    from memsync.device.device import Device
    from memsync.store.repository import Store


class Connection:
    """Close it when the round ends."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._crashed = machine, False
        self._url = ""
        self._remote: Remote | None = None
        self._guarded: Remote | None = None

    def _open(self, url: str) -> Remote:
        if self._remote is None or url != self._url:
            self.close()
            self._url, self._remote = url, open_remote(url, self._machine, crashed=lambda: self._crashed)
        return self._remote

    def warm_up(self) -> None:
        """Start connecting for a push. Whatever is wrong is reported when the round meets it."""
        with suppress(MemsyncError, OSError):
            if url := load_config(Layout(self._machine)).remote:
                self._open(url).warm_up()

    def remote(self, device: "Device", store: "Store") -> Remote:
        """The remote at the address that the settings give under the lock, encrypted if it has to be."""
        from memsync.round.guarded import GuardedRemote

        self._crashed = device.crashed
        if self._guarded:  # The round has started again, on a rebuilt store.
            self.close()
        self._guarded = GuardedRemote(device, store, self._open(device.config.remote))
        return DryRemote(self._guarded) if device.disk.is_dry else self._guarded

    def close(self) -> None:
        """Hang up."""
        if outermost := self._guarded or self._remote:
            outermost.close()
        self._guarded = self._remote = None
