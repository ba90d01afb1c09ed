"""`local/garden.json`: watermarks, and the answers that are paid for but not yet committed."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from memsync.disk.disk import Disk
from memsync.disk.state import NOTHING, StateFile
from memsync.garden.watermarks import Watermark
from memsync.layout import Layout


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


class GardenState:
    """Only a run that holds the garden's lock writes this."""

    def __init__(self, layout: Layout, disk: Disk) -> None:
        self._layout = layout
        self._file = StateFile(disk, os.path.join(layout.local, "garden.json"), Progress)

    @property
    def value(self) -> Progress:
        """All of it."""
        return self._file.value

    def set_marks(self, marks: Mapping[str, Watermark]) -> None:
        """Store some watermarks."""
        self._file.update(marks={**self.value.marks, **marks})

    def forget_deleted(self) -> None:
        """Drop the watermarks of the transcripts that Claude Code has cleaned up."""
        marks = self.value.marks
        self._file.update(marks={path: marks[path] for path in marks if os.path.exists(self._layout.expand(path))})

    def set_starts(self, starts: Mapping[str, float]) -> None:
        """Store when each place's look-back starts."""
        self._file.update(starts=starts)

    def note_call(self, place: str, time: float) -> None:
        """Store when the model was called for a place."""
        self._file.update(called={**self.value.called, place: time})

    def answers(self) -> list[Answer]:
        """The answers that wait for a commit."""
        return [Answer(*answer) for answer in self.value.answers.values()]

    def add_answer(self, place: str, changes: list[object], marks: Mapping[str, Watermark]) -> None:
        """Keep an answer, so that a run which dies or finds the store busy need not pay for it again."""
        answers = self.value.answers
        self._file.update(answers={**answers, str(len(answers)): (place, tuple(changes), marks)})

    def close_answers(self, committed: list[Answer]) -> None:
        """In one write, advance the watermarks of the committed answers and drop every answer."""
        advanced = {path: mark for answer in committed for path, mark in answer.marks.items()}
        self._file.update(marks={**self.value.marks, **advanced}, answers={})
