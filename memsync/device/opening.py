"""Opening a device and its store, under a lock that lets one run in at a time. A kill sets a lock free."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

from memsync.config import Machine
from memsync.device.device import Device
from memsync.device.names import has_a_choice
from memsync.device.settings import load_config, make_root
from memsync.device.stores import running_stores
from memsync.disk import atomic
from memsync.errors import BusyError, MemsyncError, describe
from memsync.layout import Layout
from memsync.progress import OVER
from memsync.store.repository import Store

if TYPE_CHECKING:
    from filelock import FileLock

LOCK_WAIT = 10.0


@contextmanager
def opened(
    machine: Machine, *, dry_run: bool = False, migrated: bool = True, wait: float = LOCK_WAIT
) -> Iterator[tuple[Device, Store]]:
    """A device and its store. A dry run takes no lock. `migrated` demands that `migrate` has run."""
    layout = Layout(machine)
    try:
        if migrated and not (os.path.exists(layout.config) and load_config(layout).migrated):
            cause, remedy = "memsync is not set up here", "Run `memsync migrate`."
            if has_a_choice(machine) and (named := running_stores(machine)):
                cause, remedy = "there is no default store here", f"Choose one with --store: {' or '.join(named)}."
            raise MemsyncError("not-migrated", layout.shorten(layout.root), cause, remedy)
        machine.progress("Working", 0, 1)
        with nullcontext() if dry_run else _locked(layout, wait):
            device = Device(machine, dry_run=dry_run, crashed=not dry_run and os.path.exists(layout.running))
            store = device.store
            with nullcontext() if dry_run else _marked_as_running(device):
                try:
                    yield device, store
                    device.disk.do(device.cache.save)
                finally:
                    with suppress(OSError):
                        store.objects.close()
    except OSError as error:
        subject = os.fsdecode(error.filename) if isinstance(error.filename, str | bytes) else layout.root
        if subject.endswith(atomic.TEMPORARY_SUFFIX):
            subject = os.path.dirname(subject)
        remedy = "Nothing was lost. Put that right, then run the command again."
        raise MemsyncError("disk", layout.shorten(subject), describe(error), remedy) from error
    finally:
        machine.progress(OVER, 0, 0)


def take_lock(layout: Layout, name: str, wait: float = 0) -> "FileLock | None":
    """A lock in `local/`, held, or None if another run still has it after some seconds."""
    from filelock import FileLock, Timeout  # It is slow to import, and a command that only reads takes no lock.

    atomic.make_folder(layout.local)
    lock = FileLock(os.path.join(layout.local, name))
    try:
        lock.acquire(timeout=wait, poll_interval=0.02)
    except Timeout:
        return None
    return lock


@contextmanager
def _locked(layout: Layout, wait: float) -> Iterator[None]:
    """Hold the lock on a device's store, or raise `BusyError` after some seconds."""
    make_root(layout)
    if (lock := take_lock(layout, "lock", wait)) is None:
        raise BusyError("busy", layout.root, "another memsync is running", "Try again in a moment.")
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _marked_as_running(device: Device) -> Iterator[None]:
    """A run that dies leaves its marker, which stays until another has finished what that one left."""
    marker = device.layout.running
    with open(marker, "wb"):
        pass
    try:
        yield
    except MemsyncError:
        if not device.crashed:
            atomic.remove(marker)
        raise
    if device.has_resumed or not device.crashed:
        atomic.remove(marker)
