"""What every command returns, and a round's report. The `--json` output is these, field for field."""

from dataclasses import dataclass, field
from typing import Literal

Action = Literal["added", "changed", "deleted"]
ProjectState = Literal["adopted", "attached", "blocked", "orphan", "detached", "ignored", "elsewhere"]


@dataclass(frozen=True)
class Problem:
    """Something a person should know: the thing, the cause and what to do next."""

    kind: str
    subject: str
    cause: str
    remedy: str = ""
    # What it stopped as a whole, if it did.
    stops: Literal["", "remote", "brain", "store"] = field(default="", compare=False)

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
    # What holds its memory if it has no note, such as a MEMORY.md that is more than an index.
    other_files: tuple[str, ...] = ()

    @property
    def is_empty(self) -> bool:
        """Whether it has no memory at all."""
        return not (self.notes or self.other_files)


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
