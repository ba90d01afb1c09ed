"""What the library returns. The `--json` output is these, field for field."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from memsync.reports.commands import Check as Check
    from memsync.reports.commands import DoctorReport as DoctorReport
    from memsync.reports.commands import FileDiff as FileDiff
    from memsync.reports.commands import InstallReport as InstallReport
    from memsync.reports.commands import KeptOut as KeptOut
    from memsync.reports.commands import LogEntry as LogEntry
    from memsync.reports.commands import StatusReport as StatusReport
    from memsync.reports.commands import UninstallReport as UninstallReport

Action = Literal["added", "changed", "deleted"]
Grade = Literal["ok", "warning", "failed", "unknown"]
ProjectState = Literal["adopted", "attached", "blocked", "orphan", "detached", "ignored", "elsewhere"]


@dataclass(frozen=True)
class Problem:
    """Something a person should know: the thing, the cause and what to do next."""

    kind: str
    subject: str
    cause: str
    remedy: str = ""
    # What it stopped as a whole, if it did.
    stops: Literal["", "remote", "brain"] = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause}. {self.remedy}".rstrip()


@dataclass(frozen=True)
class Change:
    """One file's change. The path is relative to the store."""

    path: str
    action: Action


@dataclass(frozen=True)
class Project:
    """A project as this device sees it. `directory` is None where it has none here."""

    key: str
    state: ProjectState
    directory: str | None
    folder: str | None
    notes: int


@dataclass(frozen=True, kw_only=True)
class Report:
    """`problems` were left undone; `notices` were done, and are worth knowing."""

    problems: tuple[Problem, ...] = ()
    notices: tuple[Problem, ...] = ()

    @property
    def complete(self) -> bool:
        """Whether everything was done."""
        return not self.problems


@dataclass(frozen=True, kw_only=True)
class SyncReport(Report):
    """What a round did or, in a dry run, would do."""

    remote: str | None = None
    dry_run: bool = False
    projects: tuple[Project, ...] = ()
    committed: tuple[Change, ...] = ()
    received: tuple[Change, ...] = ()
    sent: bool = False
    overlaps: tuple[str, ...] = ()


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Each dataclass takes a millisecond to make, so a round does without those of the other commands."""
        if not name[:1].isupper():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import memsync.reports.commands as commands

        return getattr(commands, name)
