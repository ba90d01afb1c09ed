"""What a run has to say, gathered as it goes."""

from collections.abc import Callable, Collection, Iterable

from memsync.notes.blob import Blob
from memsync.reports import Change, Problem


def change(path: str, old: Blob | None, new: Blob | None) -> Change:
    """One file's change, for a report."""
    return Change(path, "added" if old is None else "deleted" if new is None else "changed")


class Findings:
    """A step may run more than once in a round, so what it last said of a topic replaces what it said before."""

    def __init__(self) -> None:
        self._problems: dict[object, list[Problem]] = {}
        self._notices: dict[Problem, str | None] = {}
        self.committed: dict[str, Change] = {}
        self.received: dict[str, Change] = {}
        self.overlaps: set[str] = set()
        # By path in the store, the problem that names a file's secrets, and their digests.
        self.secrets: dict[str, tuple[Problem, tuple[str, ...]]] = {}

    def problem(self, problem: Problem) -> None:
        """Something was left undone."""
        self._problems[problem] = [problem]

    def problems_of(self, topic: object, problems: Iterable[Problem]) -> None:
        """All that is now left undone about one topic."""
        self._problems[topic] = list(problems)

    def notice(self, notice: Problem, *, backup: str | None = None) -> None:
        """Something was done that is worth knowing. `backup` is where it says that some text was saved."""
        self._notices[notice] = backup

    def take_back_erased(self, labels: Collection[str]) -> None:
        """Drop the notices of the backups with some labels, and of saved commits, whose `backup` is empty."""
        erased = [
            told for told, at in self._notices.items() if at == "" or any(label in (at or "") for label in labels)
        ]
        for notice in erased:
            del self._notices[notice]

    def take_back_problems(self, is_over: Callable[[Problem], bool]) -> None:
        """Drop the problems that no longer matter."""
        self._problems = {topic: [p for p in found if not is_over(p)] for topic, found in self._problems.items()}

    @property
    def problems(self) -> tuple[Problem, ...]:
        """Each problem once."""
        return tuple(dict.fromkeys(problem for problems in self._problems.values() for problem in problems))

    @property
    def notices(self) -> tuple[Problem, ...]:
        """Each notice once."""
        return tuple(self._notices)
