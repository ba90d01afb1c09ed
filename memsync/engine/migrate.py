"""`migrate` and `remote`."""

import os
from collections.abc import Iterable

from memsync.config import Layout, Machine, StrPath
from memsync.engine.record import drop_remote_problems
from memsync.engine.round import Options, run_round
from memsync.engine.session import Progress, Session, open_session
from memsync.engine.settings import load_config
from memsync.errors import MemsyncError
from memsync.keys.origins import redact
from memsync.reports import SyncReport
from memsync.store.remote import absolute_url


def _set_remote(session: Session, url: StrPath) -> None:
    address = os.fspath(url).strip()
    if address.lower().startswith(("http://", "https://")) and len(address.split()) > 1:  # It could not be redacted.
        raise MemsyncError("usage", "remote", "its address holds a space", "Write each space as %20.")
    if not address or address.startswith("-") or not address.isprintable():
        remedy = "Give the address that `git clone` would take."
        raise MemsyncError("usage", f"remote {redact(address)!r}", "it is not a git address", remedy)
    address = session.layout.expand(address) if address[:2] == "~/" else address
    # An absolute path may be on a drive that is not mounted. A relative one that is not there is a slip.
    if absolute_url(address) != address and not os.path.isabs(address) and not os.path.exists(address):
        remedy = "Give an address such as git@example.com:me/memory.git, or the full path of a bare repository."
        raise MemsyncError("usage", f"remote {redact(address)}", "it is neither an address nor a directory", remedy)
    if session.writable and absolute_url(address) != session.config.remote:
        drop_remote_problems(session.layout)
    session.configure(remote=absolute_url(address))


def existing_directory(path: StrPath) -> str:
    """The real path of a directory that a person named."""
    if not os.path.isdir(path):
        raise MemsyncError("usage", os.fspath(path), "there is no such directory", "Check the path.")
    return os.path.realpath(path)


def migrate(
    machine: Machine,
    *,
    remote: StrPath | None = None,
    only: Iterable[StrPath] = (),
    take_over: bool = False,
    dry_run: bool = False,
    offline: bool = False,
    progress: Progress | None = None,
) -> SyncReport:
    """Create the store, adopt every project and sync. It is safe to repeat.

    `only` limits this device, from now on, to the projects below some directories. `take_over` copies in
    the folders that another tool's pointers name. `offline` leaves the remote alone.
    """
    tops = [existing_directory(path) for path in only]

    def set_up(session: Session) -> None:
        session.progress = progress or session.progress
        if remote is not None:
            _set_remote(session, remote)
        limits = dict.fromkeys((*session.config.only, *map(session.layout.shorten, tops)))
        session.configure(only=tuple(limits), uninstalled=False)

    options = Options(fetch=not offline, take_over=take_over, every_project=True)
    return run_round(machine, options, before=set_up, dry_run=dry_run, migrated=False)


def get_remote(machine: Machine) -> str | None:
    """The remote's address, without any password."""
    return redact(load_config(Layout(machine)).remote) or None


def set_remote(machine: Machine, url: StrPath) -> str:
    """Set the remote without contacting it. Returns its address, without any password."""
    with open_session(machine) as session:
        _set_remote(session, url)
        return redact(session.config.remote)
