"""The rounds that hooks and the scheduler start. Nobody is there, so a failure is recorded and never raised."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from memsync.checkouts.roots import project_of
from memsync.claude.paths import native_folder
from memsync.claude.settings import local_settings
from memsync.config import Layout, Machine
from memsync.disk import atomic, state
from memsync.engine import trouble
from memsync.engine.natives import activity_marker
from memsync.engine.places import attached, read_pointer
from memsync.engine.record import log
from memsync.engine.round import Options, Round, run_round
from memsync.engine.session import Session, open_session
from memsync.engine.settings import load_config
from memsync.engine.survey import Survey
from memsync.engine.sweep import fill_native
from memsync.errors import MemsyncError
from memsync.keys.matching import Checkout, assign_keys
from memsync.keys.origins import redact
from memsync.notes.blob import INDEX
from memsync.reports import Problem, SyncReport
from memsync.store.repository import BRANCH

TURN_GAP = 60.0
_LOCK_WAIT = 10 * 60.0
_MAX_CONTEXT = 9000  # Claude Code shows the model only a preview of more than 10,000 characters.


def _attempt(machine: Machine, work: Callable[[], SyncReport | None]) -> tuple[Sequence[Problem], bool]:
    """Do some work. Returns its problems, and whether it could do nothing at all."""
    layout = Layout(machine)
    try:
        report = work() or SyncReport()
        stopped = [problem for problem in report.problems if problem.kind == "busy" and not report.remote]
        if not stopped:
            return report.problems, False
    except MemsyncError as error:
        stopped = [error.problem]
    except Exception as error:
        cause = f"unexpected {type(error).__name__}: {redact(str(error))}"
        stopped = [Problem("unexpected", "a background round", cause, "Run `memsync sync`.")]
    if stopped[0].kind != "not-migrated" and os.path.isdir(layout.root):
        log(layout, machine.clock(), [f"unattended round failed: {stopped[0]}"])
        with suppress(OSError):
            state.save(trouble.failure_path(layout), {"problems": [vars(problem) for problem in stopped]})
    return stopped, True


def record_job(machine: Machine, task: str, problems: Sequence[Problem], *, failed: bool) -> None:
    """Leave a scheduled job's result for `install`, `doctor` and the next conversation."""
    layout = Layout(machine)
    result = {"time": machine.clock(), "failed": failed, "problems": [vars(problem) for problem in problems]}
    if os.path.isdir(layout.root):
        with suppress(OSError):
            state.save(trouble.job_result_path(layout, task), result)


def _ordinary_round(machine: Machine, before: Callable[[Session], None] | None = None) -> SyncReport:
    """After `uninstall`, it only takes an open conversation's notes to the native folder."""
    options = Options(fetch=not load_config(Layout(machine)).uninstalled)
    return run_round(machine, options, before=before, wait=_LOCK_WAIT)


def scheduled_round(machine: Machine) -> SyncReport:
    """The scheduler's round."""
    problems, failed = _attempt(machine, lambda: _ordinary_round(machine))
    record_job(machine, "sync", problems, failed=failed)
    return SyncReport(problems=tuple(problems))


def _has_news(machine: Machine) -> bool:
    """Whether a round would have anything to commit or send."""
    from memsync.engine.status import unsent_commits

    try:
        with open_session(machine, writable=False) as session:
            session.head = session.store.ref(BRANCH)
            if session.config.remote and unsent_commits(session):
                return True
            return bool(Round(session, Options(fetch=False)).run().committed)
    except MemsyncError as error:  # It may have looked while another round was writing.
        return error.problem.kind != "not-migrated"


def _queued_round(machine: Machine, queue: str, gap: float) -> SyncReport | None:
    """A round at least `gap` seconds after the queue's last, unless one is waiting already.

    The one that waits gives up its place only once it has the store's lock and before it scans,
    so it takes whatever the others came for.
    """
    from filelock import FileLock, Timeout

    local = Layout(machine).local
    if not load_config(Layout(machine)).migrated:
        return None
    atomic.make_folder(local)
    place, stamp = FileLock(os.path.join(local, f"{queue}.lock")), os.path.join(local, f"{queue}.json")
    try:
        place.acquire(timeout=0)
    except Timeout:
        return None

    def begin(session: Session) -> None:
        if gap:
            state.save(stamp, {"time": machine.clock()})
        place.release()

    try:
        time.sleep(min(gap, max(0, state.load(stamp).get("time", 0) + gap - machine.clock())))
        return _ordinary_round(machine, begin)
    finally:
        place.release()


def after_conversation(machine: Machine) -> None:
    """`SessionEnd`: send."""
    _attempt(machine, lambda: _queued_round(machine, "after-conversation", 0))


def after_turn(machine: Machine) -> None:
    """`Stop`: send if memory has changed, waiting until a minute has passed since the last time."""
    _attempt(machine, lambda: _queued_round(machine, "after-turn", TURN_GAP) if _has_news(machine) else None)


def _known_folder(session: Session, project: str) -> str | None:
    """The folder that the store already has for a project which is about to get its pointer."""
    session.head = session.store.ref(BRANCH)
    survey = Survey(session, [project])
    place = survey.place(project)
    if place.excluded or place.tainted:
        return None
    present = [Checkout(key, other.origin) for other, key in attached(survey.places) if other.exists]
    key = place.key or assign_keys([place.natural], present, session.meta, session.device)[0]
    return session.meta.folder(key) if session.files(session.meta.folder(key)) else None


def _index_as_context(session: Session, folder: str) -> str:
    index = session.files(folder).get(INDEX)
    text = index.data.decode("utf-8-sig", errors="replace") if index else ""
    return f"This project has more memory in `{session.shown(folder)}/`. Its index:\n\n{text}"[:_MAX_CONTEXT]


def before_conversation(machine: Machine, directory: str, offer: Callable[[str], None] = lambda text: None) -> None:
    """`SessionStart`: pull, and adopt the directory.

    `offer` is given what the model should be told if the conversation cannot wait any longer: the index of
    a new checkout while another run holds the lock, and then "" once its notes are in place.
    """

    def work() -> SyncReport | None:
        config = load_config(layout := Layout(machine))
        if config.uninstalled or not config.migrated:
            return None
        if not os.path.isdir(directory):
            return run_round(machine, Options(send=False), wait=_LOCK_WAIT)
        project = project_of(os.path.realpath(directory))
        atomic.make_folder(os.path.dirname(marker := activity_marker(layout.local, project)))
        Path(marker).touch()
        pointed, known = None, None
        with suppress(MemsyncError), open_session(machine, writable=False) as session:
            pointed = read_pointer(session, local_settings(project)).target
            if not pointed and (known := _known_folder(session, project)):
                offer(_index_as_context(session, known))

        def fill(round: Round) -> None:
            _fill_native(round, project)
            offer("")

        # What the store has must not wait for the remote. A project that it lacks must, to get the right key.
        if known:
            run_round(machine, Options(fetch=False, send=False, wanted=[project]), fill, wait=_LOCK_WAIT)
        return run_round(machine, Options(send=False, wanted=[project]), None if pointed else fill, wait=_LOCK_WAIT)

    _attempt(machine, work)


def _fill_native(round: Round, project: str) -> None:
    """Claude Code read the pointer before the hook ran, so this conversation uses the native folder."""
    session, place = round.session, round.survey.place(project)
    if place.points_at and not (place.excluded or place.tainted):
        given = os.path.realpath(session.machine.claude_dir or os.path.join(session.layout.home, ".claude"))
        for claude_dir in session.claude_dirs:
            if os.path.realpath(claude_dir) == given:
                fill_native(session, place, place.points_at, native_folder(claude_dir, project))
