"""The lock that lets one run at a time change a device. A kill sets it free."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from memsync.device.settings import make_root
from memsync.disk import atomic, looks
from memsync.errors import BusyError
from memsync.layout import Layout


@contextmanager
def locked(layout: Layout, wait: float) -> Iterator[None]:
    """Hold the lock, or raise `BusyError` after some seconds."""
    make_root(layout)
    atomic.make_folder(layout.local)
    path = os.path.join(layout.local, "lock")
    with ExitStack() as held:
        with looks.aside():  # filelock looks in /proc and at every folder above.
            if not (_take_if_free(path, held) or _wait_for(path, held, wait)):
                raise BusyError("busy", layout.root, "another memsync is running", "Try again in a moment.")
        yield


def _take_if_free(path: str, held: ExitStack) -> bool:
    """The `flock` that filelock would take. Importing that is 20 ms of the 300 of a round, and it is seldom needed."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError), ExitStack() as attempt:
            # It is never made here. On a disk without `flock`, filelock would take it for another run's.
            file = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
            attempt.callback(os.close, file)
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            attempt.callback(fcntl.flock, file, fcntl.LOCK_UN)  # A fork may have the file open too.
            if os.fstat(file).st_nlink:  # Some versions of filelock remove it as they let go.
                held.push(attempt.pop_all())
                return True
    return False


def _wait_for(path: str, held: ExitStack, seconds: float) -> bool:
    from filelock import FileLock, Timeout

    try:
        held.enter_context(FileLock(path).acquire(timeout=seconds, poll_interval=0.02))
    except Timeout:
        return False
    return True
