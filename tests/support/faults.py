"""A crash, an I/O error or a race at any write."""

import builtins
import errno
import os
from contextlib import contextmanager, suppress

import pytest

import memsync

_WRITES = ("fsync", "link", "mkdir", "rename", "replace", "rmdir", "symlink", "unlink")


class Crash(BaseException):
    """The process dies. Nothing that it would have cleaned up is cleaned up."""


class Fault:
    """Counts writes and fails at number `at`: for good (`crash`), from then on (`full`), or once (`once`).

    A `race` does not fail, but calls `meanwhile` just before that write.
    """

    def __init__(self, at=None, kind="crash", meanwhile=None):
        self.at, self.kind, self.meanwhile, self.writes = at, kind, meanwhile, 0

    @property
    def struck(self):
        return self.at is not None and self.writes > self.at

    def write(self, name):
        self.writes += 1
        if not self.struck:
            return
        if self.kind == "crash":
            raise Crash
        if self.kind == "full" and name not in ("unlink", "rmdir"):
            raise OSError(errno.ENOSPC, "No space left on device")
        if self.kind == "once" and self.writes == self.at + 1:
            raise OSError(errno.EIO, "Input/output error")
        if self.kind == "race" and self.writes == self.at + 1:
            self.meanwhile()


def _can_fail(fault, name, path):
    """Leave out the points at which a fault would be the same as at the next one, and those that are not ours."""
    if path.endswith(f"local{os.sep}lock"):  # The operating system frees it, however a process ends.
        return False
    if name == "unlink":  # A lock file that cannot be removed only ages out.
        return os.path.lexists(path) and (fault.kind == "crash" or not path.endswith(".lock"))
    return not (name == "fsync" and fault.kind in ("crash", "race")) and not (name == "mkdir" and os.path.isdir(path))


@contextmanager
def injected(fault):
    """Run a command under a fault. It may die or report an error, but may raise nothing else."""

    def guard(name, real, writes=lambda *args, **kwargs: True):
        def guarded(*args, **kwargs):
            if writes(*args, **kwargs) and _can_fail(fault, name, str(args[0])):
                fault.write(name)
            return None if name == "fsync" else real(*args, **kwargs)

        return guarded

    with pytest.MonkeyPatch.context() as patch:
        for name in _WRITES:
            patch.setattr(os, name, guard(name, getattr(os, name)))
        patch.setattr(os, "open", guard("open", os.open, lambda path, flags, *_, **__: flags & os.O_CREAT))
        patch.setattr(builtins, "open", guard("open", open, lambda file, mode="r", *_, **__: set(mode) & set("wxa")))
        # Lock files are waited for in real time, which a sweep over hundreds of crashes cannot afford.
        patch.setattr("memsync.store.refs._WAIT_SECONDS", 0)
        with suppress(*([Crash, memsync.MemsyncError] if fault.at is not None else [])):
            yield fault
