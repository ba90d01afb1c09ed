"""The remote of one round. It imports little, so that ssh can connect while the rest loads and scans."""

from contextlib import suppress

from memsync.config import Layout, Machine
from memsync.device.settings import load_config
from memsync.errors import MemsyncError
from memsync.store.remote.interface import Remote
from memsync.store.remote.opening import DryRemote, open_remote


class Connection:
    """Close it when the round ends."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._crashed = machine, False
        self._url = ""
        self._remote: Remote | None = None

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

    def remote(self, url: str, *, crashed: bool, dry_run: bool) -> Remote:
        """The remote at the address that the settings give under the lock."""
        self._crashed = crashed
        return DryRemote(self._open(url)) if dry_run else self._open(url)

    def close(self) -> None:
        """Hang up."""
        if self._remote is not None:
            self._remote.close()
            self._remote = None
