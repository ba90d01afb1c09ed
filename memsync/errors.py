"""Failures of a whole operation. One file's or one project's failure is a `Problem` in a report."""

from typing import Literal

from memsync.reports import Problem


class MemsyncError(Exception):
    """Nothing could be done; `problem` says why, and what to do next."""

    _stops: Literal["", "remote", "brain"] = ""

    def __init__(self, kind: str, subject: str, cause: str, remedy: str = "") -> None:
        self.problem = Problem(kind, subject, cause, remedy, self._stops)
        super().__init__(str(self.problem))


class BusyError(MemsyncError):
    """Another run, or plain git, is using the store. Nothing was lost; try again later."""


class DamagedError(MemsyncError):
    """A git object or ref cannot be read."""

    def __init__(self, subject: str, cause: str) -> None:
        super().__init__(
            "damaged", subject, f"its history is damaged ({cause})", "Run `memsync sync`, which repairs the store."
        )


class RemoteError(MemsyncError):
    """The remote could not be used. A round reports this and goes on without it."""

    _stops = "remote"


class OtherStoreError(RemoteError):
    """The remote is another store's."""


class BrainError(MemsyncError):
    """The Brain could not be used. A round reports this and goes on without it."""

    _stops = "brain"


class RemoteMovedError(RemoteError):
    """The remote's head is not the one that was merged."""

    def __init__(self, url: str) -> None:
        cause = "other devices kept sending at the same moment"
        super().__init__("remote-moved", f"remote {url}", cause, "Run `memsync sync` again.")


def describe(error: OSError) -> str:
    """An operating system error as the cause in a message."""
    cause = error.strerror or str(error)
    return f"{cause[:1].lower()}{cause[1:]}"
