"""How far each transcript has been read, and in what company to send one that has failed."""

from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

from memsync.claude.headless import Blame

DAY = 24 * 60 * 60
REST_DAYS = 7
# A failure adds 2 to a transcript's blame, and an outage 1: that is seldom the transcript's fault.
_SUSPECT, _HOPELESS = 4, 12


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


def batches(marks: Mapping[str, Watermark]) -> list[list[str]]:
    """A project's transcripts, grouped by call. Normally that is one group.

    Those that keep failing are set apart and halved at each run, until the one at fault is alone.
    """
    groups = [[path for path, mark in marks.items() if mark.blame < _SUSPECT]]
    suspects = sorted((path for path, mark in marks.items() if mark.blame >= _SUSPECT), key=lambda p: marks[p].blame)
    for _, same in groupby(suspects, key=lambda path: marks[path].blame):
        paths = list(same)
        groups += [paths[len(paths) // 2 :], paths[: len(paths) // 2]]
    return [group for group in groups if group]
