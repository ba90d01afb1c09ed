"""The last step of a round: leaving its result for `status`, the log and the next conversation."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress

from memsync.claude.block import index_copy
from memsync.config import Config, Layout
from memsync.disk import atomic, state
from memsync.engine import trouble
from memsync.engine.findings import plural
from memsync.engine.session import Session
from memsync.notes.blob import INDEX
from memsync.reports import SyncReport
from memsync.store.trees import GLOBAL

MAX_LOG_BYTES = 256 * 1024
_MAX_LOG_LINES, _MAX_LOG_WIDTH = 20, 500
_KEPT_NOTICES = 20
# These describe how a project was adopted, and need nobody.
_ROUTINE_NOTICES = ("matched", "unmatched", "shared-native", "linked-native")


def record(session: Session, report: SyncReport, *, contacted: bool, in_step: bool) -> None:
    """`contacted` says that the round tried the remote, and `in_step` that the remote now has all of `HEAD`."""
    layout, now = session.layout, session.now()
    last = trouble.last_result(layout)
    of_remote = list(filter(trouble.is_of_remote, report.problems))
    earlier = trouble.problems_in(last, "remote_problems") if report.remote and not in_step else []
    if not of_remote:  # A round that only fetched says nothing of why the last push failed.
        of_remote = [problem for problem in earlier if not (contacted and problem.kind in trouble.PASSING)]
    elif all(problem.kind in trouble.PASSING for problem in of_remote):  # Nor does being offline bring a remote back.
        of_remote += [problem for problem in earlier if problem.kind in trouble.REMOTE_LOST]
    unseen = trouble.recent_notices(last, now)
    for notice in report.notices if session.machine.unattended else ():
        if notice.kind not in _ROUTINE_NOTICES:
            unseen.setdefault(notice, now)
    result = {
        "time": now,
        "good": now if in_step else last.get("good"),
        "behind": None if in_step or not report.remote else last.get("behind") or now,
        "problems": [vars(problem) for problem in report.problems],
        "remote_problems": [vars(problem) for problem in of_remote],
        "unattended_notices": [{**vars(notice), "time": when} for notice, when in unseen.items()][-_KEPT_NOTICES:],
    }
    with suppress(OSError):
        state.save(trouble.result_path(layout), result)
        atomic.remove(trouble.failure_path(layout))
    with suppress(OSError):  # `doctor` notices a copy that is out of date.
        refresh_index_copy(layout, session.config)
    summary = f"committed {plural(len(report.committed), 'file')}, received {len(report.received)}"
    summary += ", sent" if report.sent else ""
    kind = "unattended round" if session.machine.unattended else "round"
    log(layout, now, [f"{kind}: {summary}", *(f"! {p}" for p in report.problems), *(f"* {n}" for n in report.notices)])


def drop_remote_problems(layout: Layout) -> None:
    """What went wrong with one remote says nothing of the next."""
    if (last := trouble.last_result(layout)).get("remote_problems"):
        others = [vars(p) for p in trouble.problems_in(last, "problems") if not trouble.is_of_remote(p)]
        state.save(trouble.result_path(layout), {**last, "problems": others, "remote_problems": []})


def log(layout: Layout, now: float, lines: Iterable[str]) -> None:
    """Add to `cache/log`. A full one replaces `log.1`, so the two never outgrow twice the limit."""
    path, stamp = os.path.join(layout.cache, "log"), time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(now))
    kept = [line[:_MAX_LOG_WIDTH] for line in lines][:_MAX_LOG_LINES]
    data = "".join(f"{stamp} {line if line.isprintable() else ascii(line)}\n" for line in kept).encode()
    with suppress(OSError):
        os.makedirs(layout.cache, exist_ok=True)
        if os.path.exists(path) and os.path.getsize(path) + len(data) > MAX_LOG_BYTES:
            os.replace(path, f"{path}.1")
        with open(path, "ab") as file:
            file.write(data)


def index_copy_path(layout: Layout) -> str:
    """The file that the block in `CLAUDE.md` imports."""
    return os.path.join(layout.local, "global.md")


def wanted_index_copy(layout: Layout, config: Config) -> bytes:
    """What that file should hold. It is empty after `uninstall`, for another device may share the block."""
    index = atomic.read(layout.in_store(f"{GLOBAL}/{INDEX}")) or b""
    folder = layout.shorten(layout.in_store(GLOBAL))
    return b"" if config.uninstalled else index_copy(index, folder, config.brain, config.only)


def refresh_index_copy(layout: Layout, config: Config) -> None:
    """Bring that file up to date."""
    if atomic.read(index_copy_path(layout)) != (wanted := wanted_index_copy(layout, config)):
        atomic.write(index_copy_path(layout), wanted)
