"""`local/garden.json`: watermarks, and the answers that are paid for but not yet committed."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from memsync.claude.headless import Blame
from memsync.device.trouble import DAY
from memsync.disk.disk import Disk
from memsync.disk.state import NOTHING, StateFile
from memsync.layout import Layout

REST_DAYS = 7
# A failure adds 2 to a transcript's blame, and an outage 1: that is seldom the transcript's fault.
SUSPECT, _HOPELESS = 4, 12


class Watermark(NamedTuple):
    """What has been seen of one transcript."""

    project: str = ""
    offset: int = 0
    pieces: int = 0  # Of the long message at `offset`.
    check: str = ""  # A hash of the bytes before `offset`, which tells a rewritten file from one that grew.
    finished: str = ""  # The file's size and mtime when it was read to its end.
    seen: str = ""  # A short hash of each message sent. A forked conversation starts with copies of them.
    blame: int = 0
    rests_until: int = 0


def blamed(mark: Watermark, blame: Blame, *, alone: bool, now: float) -> Watermark:
    """The watermark after a failed call. It does not advance, but one that always fails is tried only seldom."""
    mark = mark._replace(blame=mark.blame + (1 if blame == "outage" else 2))
    if alone and blame != "outage" and mark.blame >= _HOPELESS:
        return mark._replace(rests_until=int(now) + REST_DAYS * DAY)
    return mark


class Answer(NamedTuple):
    """The changes that the model gave for a place, and the watermarks to store once they are committed."""

    place: str
    changes: tuple[object, ...]
    marks: Mapping[str, Watermark]


class Progress(NamedTuple):
    """The file. Transcripts and places go by their shortened paths. Losing it costs calls, and nothing else."""

    marks: Mapping[str, Watermark] = NOTHING
    answers: Mapping[str, tuple[str, tuple[object, ...], Mapping[str, Watermark]]] = NOTHING
    # By place: when its look-back starts, and when the model was last called for it.
    starts: Mapping[str, float] = NOTHING
    called: Mapping[str, float] = NOTHING


class GardenState(StateFile[Progress]):
    """Only a run that holds the garden's lock writes this."""

    def __init__(self, layout: Layout, disk: Disk) -> None:
        super().__init__(disk, os.path.join(layout.local, "garden.json"), Progress)

    def set_marks(self, marks: Mapping[str, Watermark]) -> None:
        """Store some watermarks."""
        self.update(marks={**self.value.marks, **marks})

    def answers(self) -> list[Answer]:
        """The answers that wait for a commit."""
        return [Answer(*answer) for answer in self.value.answers.values()]

    def add_answer(self, place: str, changes: list[object], marks: Mapping[str, Watermark]) -> None:
        """Keep an answer, so that a run which dies or finds the store busy need not pay for it again."""
        answers = self.value.answers
        self.update(answers={**answers, str(len(answers)): (place, tuple(changes), marks)})

    def close_answers(self, committed: list[Answer]) -> None:
        """In one write, advance the watermarks of the committed answers and drop every answer."""
        advanced = {path: mark for answer in committed for path, mark in answer.marks.items()}
        self.update(marks={**self.value.marks, **advanced}, answers={})
