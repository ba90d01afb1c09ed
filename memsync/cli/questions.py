"""What `review` lists or, on a terminal, asks."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from memsync.reports import SyncReport


class Answer(NamedTuple):
    """What a key means, what it does, and how many of the next questions it answers too."""

    label: str
    act: Callable[[], SyncReport]
    covers: int = 0


class Question(NamedTuple):
    """One thing that waits: how to show it, the answers by key, and how to answer from the command line."""

    show: Callable[[], None]
    answers: Mapping[str, Answer]
    hint: str = ""
