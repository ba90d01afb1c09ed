"""The reports of the commands that are more than a round. A round is spared the time that defining them takes."""

from dataclasses import dataclass
from typing import Literal

from memsync.reports import Action, Change, Project, Report

Grade = Literal["ok", "warning", "failed", "unknown"]


@dataclass(frozen=True)
class KeptOut:
    """A project on this device that a rule keeps off the store. `sent_as` is its key, if the remote has it anyway."""

    directory: str
    rule: str
    sent_as: str | None
    purged: bool = False


@dataclass(frozen=True, kw_only=True)
class StatusReport(Report):
    """`safe` says whether all memory on this device has reached the remote, but for what was chosen to stay."""

    safe: bool = False
    remote: str | None = None
    device: str
    last_sync: float | None = None
    unsent_commits: int = 0
    uncommitted: tuple[Change, ...] = ()
    projects: tuple[Project, ...] = ()
    overlaps: tuple[str, ...] = ()
    # The directories that are kept off the store and have memory, which `safe` does not speak for.
    local_only: tuple[str, ...] = ()
    # The folders of memory that memsync does not sync at all. While there is one, nothing is `safe`.
    uncovered: tuple[str, ...] = ()
    kept_out: tuple[KeptOut, ...] = ()
    uninstalled: bool = False
    hooks: bool = False
    scheduler: str | None = None
    every: int | None = None
    encrypted: bool = False
    carried: tuple[str, ...] = ()
    brain: str | None = None


@dataclass(frozen=True, kw_only=True)
class InstallReport(Report):
    """The files that now have the hooks and the block, and the schedule. `proved`: its trial round went well."""

    hooks: tuple[str, ...] = ()
    blocks: tuple[str, ...] = ()
    scheduler: str | None = None
    every: int | None = None
    garden: bool = False
    proved: bool = False


@dataclass(frozen=True, kw_only=True)
class UninstallReport(Report):
    """What was removed and detached or, in a dry run, would be."""

    dry_run: bool
    removed: tuple[str, ...] = ()
    projects: tuple[Project, ...] = ()
    store: str | None = None


@dataclass(frozen=True)
class Check:
    """One of `doctor`'s findings. `unknown` means that it could not check."""

    name: str
    grade: Grade
    detail: str
    remedy: str = ""


@dataclass(frozen=True, kw_only=True)
class DoctorReport(Report):
    """Every check. The failed ones are also its `problems`, and the warnings its `notices`."""

    checks: tuple[Check, ...] = ()


@dataclass(frozen=True)
class LogEntry:
    """One commit."""

    commit: str
    device: str
    time: int
    summary: str
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class FileDiff:
    """One file's change as a unified diff."""

    path: str
    action: Action
    patch: str
