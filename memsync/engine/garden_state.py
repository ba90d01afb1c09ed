"""`local/garden.json`: watermarks, and the answers that are paid for but not yet committed."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from memsync.config import Layout
from memsync.disk.state import State
from memsync.garden.watermarks import Watermark, parse_watermark


class Answer(NamedTuple):
    """The changes that the model gave for a place, and the watermarks to store once they are committed."""

    place: str
    changes: list[object]
    marks: dict[str, Any]


class GardenState:
    """Only a run that holds the garden's lock writes this. Transcripts and places go by their shortened paths."""

    def __init__(self, layout: Layout, *, writable: bool) -> None:
        self._layout = layout
        self._state = State(os.path.join(layout.local, "garden.json"), writable=writable)

    def _table(self, name: str) -> dict[str, Any]:
        table = self._state.get(name)
        return table if isinstance(table, dict) else {}

    def marks(self) -> dict[str, Watermark]:
        """The watermarks."""
        return {path: parse_watermark(record) for path, record in self._table("marks").items()}

    def set_marks(self, marks: Mapping[str, Watermark]) -> None:
        """Store some watermarks."""
        self._state.set(marks=self._table("marks") | _records(marks))

    def forget_deleted(self) -> None:
        """Drop the watermarks of the transcripts that Claude Code has cleaned up."""
        marks = self._table("marks")
        self._state.set(marks={path: marks[path] for path in marks if os.path.exists(self._layout.expand(path))})

    def times(self, name: str) -> dict[str, float]:
        """A table of times, by place."""
        return {place: time for place, time in self._table(name).items() if isinstance(time, int | float)}

    def set_times(self, name: str, times: Mapping[str, float]) -> None:
        """Add to a table of times."""
        self._state.set(**{name: {**self.times(name), **times}})

    def answers(self) -> list[Answer]:
        """The answers that wait for a commit."""
        answers = []
        for record in self._table("answers").values():
            if isinstance(record, list) and list(map(type, record)) == [str, list, dict]:
                answers.append(Answer(*record))
        return answers

    def add_answer(self, place: str, changes: list[object], marks: Mapping[str, Watermark]) -> None:
        """Keep an answer, so that a run which dies or finds the store busy need not pay for it again."""
        answers = self._table("answers")
        self._state.set(answers={**answers, str(len(answers)): [place, changes, _records(marks)]})

    def close_answers(self, committed: list[Answer]) -> None:
        """In one write, advance the watermarks of the committed answers and drop every answer."""
        advanced = {path: record for answer in committed for path, record in answer.marks.items()}
        self._state.set(marks=self._table("marks") | advanced, answers=None)


def _records(marks: Mapping[str, Watermark]) -> dict[str, Any]:
    return {path: {name: value for name, value in mark._asdict().items() if value} for path, mark in marks.items()}
