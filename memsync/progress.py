"""How the library, which never prints, says how far it has come."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

T = TypeVar("T")
# A stage's name, and how many of its steps are done, of how many.
Progress = Callable[[str, int, int], None]
OVER = ""  # The stage that says that no other is going on.


def untold(stage: str, done: int, total: int) -> None:
    """Progress that nobody watches."""


def counted(progress: Progress, stage: str, steps: Collection[T]) -> Iterator[T]:
    """The steps of a stage, each reported before it is taken."""
    for done, step in enumerate(steps):
        progress(stage, done, len(steps))
        yield step
