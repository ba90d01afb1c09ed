"""The locks that let one run at a time do something. A kill sets them free."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from memsync.device.settings import make_root
from memsync.disk import atomic
from memsync.errors import BusyError
from memsync.layout import Layout

if TYPE_CHECKING:
    from filelock import FileLock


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
def locked(layout: Layout, wait: float) -> Iterator[None]:
    """Hold the lock on a device's store, or raise `BusyError` after some seconds."""
    make_root(layout)
    if (lock := take_lock(layout, "lock", wait)) is None:
        raise BusyError("busy", layout.root, "another memsync is running", "Try again in a moment.")
    try:
        yield
    finally:
        lock.release()
