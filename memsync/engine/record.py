"""The last step of a round: leaving its result for `status` and the next conversation."""

import os
from contextlib import suppress
from typing import Any

from memsync.disk import state
from memsync.engine.session import Session
from memsync.reports import SyncReport


def last_result(cache: str) -> dict[str, Any]:
    """The last round's `time`, `problems`, `notices` and `remote_problems`, and the time of the last `good` sync."""
    return state.load(os.path.join(cache, "last.json"))


def record(session: Session, report: SyncReport, *, contacted: bool, in_step: bool) -> None:
    """`contacted` says that the round tried the remote, and `in_step` that the remote now has all of `HEAD`."""
    last, problems = last_result(session.layout.cache), [vars(problem) for problem in report.problems]
    of_remote = [problem for problem in problems if problem["subject"].startswith("remote ")]
    result = {
        "time": session.now(),
        "good": session.now() if in_step else last.get("good"),
        "problems": problems,
        "notices": [vars(notice) for notice in report.notices],
        "remote_problems": of_remote if contacted else last.get("remote_problems", []),
    }
    with suppress(OSError):
        state.save(os.path.join(session.layout.cache, "last.json"), result)
