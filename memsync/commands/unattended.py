"""The rounds that hooks and the scheduler start. Nobody is there, so a failure is recorded and never raised."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from memsync.checkouts.roots import project_of
from memsync.config import Machine
from memsync.device import trouble
from memsync.device.activity import conversation_mark, current_claude_dir, hook_mark, leave_mark
from memsync.device.settings import load_config
from memsync.device.state import Places, Remembered
from memsync.device.stores import covers
from memsync.device.trouble import JobResult
from memsync.disk import state
from memsync.disk.cache import Cache
from memsync.errors import MemsyncError
from memsync.keys.origins import redact
from memsync.layout import Layout, is_within
from memsync.reports import Problem, SyncReport
from memsync.round.options import Options
from memsync.round.ordinary import ordinary_round

TURN_GAP = 60.0
_LOCK_WAIT = 10 * 60.0
_MAX_CONTEXT = 9000  # Claude Code shows the model only a preview of more than 10,000 characters.


def _attempt(machine: Machine, work: Callable[[], SyncReport | None]) -> JobResult:
    """Do some work, and say how that ended."""
    layout = Layout(machine)
    try:
        report = work() or SyncReport()
        stopped = tuple(problem for problem in report.problems if problem.kind == "busy" and not report.remote)
        if not stopped:
            return JobResult(report.problems)
    except MemsyncError as error:
        stopped = (error.problem,)
    except Exception as error:
        cause = f"unexpected {type(error).__name__}: {redact(str(error))}"
        stopped = (Problem("unexpected", "a sync in the background", cause, "Run `memsync sync`."),)
    result = JobResult(stopped, failed=True)
    if stopped[0].kind != "not-migrated" and os.path.isdir(layout.root):
        trouble.log(layout, machine.clock(), [f"unattended round failed: {stopped[0]}"])
        with suppress(OSError):
            state.save(layout.failure, result)
    return result


def record_job(machine: Machine, task: str, result: JobResult) -> None:
    """Leave a scheduled job's result for `install`, `doctor` and the next conversation."""
    layout = Layout(machine)
    if os.path.isdir(layout.root):
        with suppress(OSError):
            state.save(trouble.job_result_path(layout, task), result._replace(time=machine.clock()))


def note_hook(machine: Machine, conversation: str) -> None:
    """Leave the evidence that Claude Code runs the hooks."""
    layout = Layout(machine)
    if os.path.isdir(layout.local):
        with suppress(OSError):
            leave_mark(hook_mark(layout, current_claude_dir(machine)), conversation)


def _options(machine: Machine) -> Options:
    """After `uninstall`, a round only takes an open conversation's notes to the native folder."""
    return Options(fetch=not load_config(Layout(machine)).uninstalled, wait=_LOCK_WAIT)


def scheduled_round(machine: Machine) -> SyncReport:
    """The scheduler's round. One that is skipped opens no folder, so what the last one was refused still stands."""
    last = trouble.job_result(Layout(machine), "sync")
    refused = [problem for problem in last.problems if problem.kind == "schedule" and not last.failed]

    def prepare() -> Options:
        from memsync.commands.scouting import refused_folders

        refused[:] = refused_folders(machine)
        return _options(machine)

    result = _attempt(machine, lambda: ordinary_round(machine, _options(machine), prepare=prepare))
    others = (p for p in result.problems if not any(is_within(p.subject, folder.subject) for folder in refused))
    result = result._replace(problems=(*refused, *others))
    record_job(machine, "sync", result)
    return SyncReport(problems=result.problems)


def _queued_round(machine: Machine, queue: str, gap: float) -> SyncReport | None:
    """A round at least `gap` seconds after the queue's last, unless one is waiting already.

    The one that waits gives up its place only once it has the store's lock and before it scans,
    so it takes whatever the others came for.
    """
    from memsync.device.opening import take_lock
    from memsync.round.steps import run_round

    layout = Layout(machine)
    if not load_config(layout).migrated or (place := take_lock(layout, f"{queue}.lock")) is None:
        return None
    stamp = os.path.join(layout.local, f"{queue}.json")

    def begin(device: object, store: object) -> None:
        if gap:
            state.save(stamp, JobResult(time=machine.clock()))
        place.release()

    try:
        time.sleep(min(gap, max(0, (state.load(stamp, JobResult).time or 0) + gap - machine.clock())))
        return run_round(machine, _options(machine), before=begin)
    finally:
        place.release()


def after_conversation(machine: Machine) -> None:
    """`SessionEnd`: send."""
    _attempt(machine, lambda: _queued_round(machine, "after-conversation", 0))


def after_turn(machine: Machine) -> None:
    """`Stop`: send if memory has changed. A machine that lasts waits until a minute has passed since the last time."""

    def work() -> SyncReport | None:
        from memsync.commands.scouting import has_news

        gap = 0 if load_config(Layout(machine)).ephemeral else TURN_GAP
        return _queued_round(machine, "after-turn", gap) if has_news(machine) else None

    _attempt(machine, work)


def _take_late_remote(machine: Machine) -> None:
    """A container's set-up may have run before its secret was there, and need not run again."""
    if machine.environ.get("MEMSYNC_REMOTE", "").strip():
        from memsync.commands.migrate import migrate

        migrate(machine, ephemeral=True, offline=True)  # It takes the key too, or else refuses both.


def _is_adopted(layout: Layout, project: str) -> bool:
    """Whether the last round left a project with a pointer, so that a conversation there asks nothing more of one."""
    places = state.load(os.path.join(layout.local, "projects.json"), Places).places
    kept = places.get(layout.shorten(project), Remembered())
    return bool(kept.pointed and not kept.detached)


class _Briefing:
    """All that the model is to be told so far. Each offer replaces the one before."""

    def __init__(self, machine: Machine, project: str | None, offer: Callable[[str], None]) -> None:
        self._machine, self._project, self._offer = machine, project, offer
        self._overlaps, self._index, self._head = "", "", None

    def set_index(self, text: str) -> None:
        self._index = text
        self._offer("\n\n".join(filter(None, (self._overlaps, text)))[:_MAX_CONTEXT])

    def look_for_overlaps(self) -> None:
        """Each round leaves the paths in the cache, so a start with no overlap imports nothing for them."""
        head, _, paths = Cache(Layout(self._machine).cache).get("overlaps", "paths") or (None, None, ())
        if self._project and head != self._head and (paths or self._overlaps):
            from memsync.commands.starting import overlaps_in

            self._head, self._overlaps = head, overlaps_in(self._machine, self._project)
            self.set_index(self._index)


def before_conversation(machine: Machine, directory: str, offer: Callable[[str], None] = lambda text: None) -> None:
    """`SessionStart`: pull, and adopt the directory.

    `offer` is given what the model should be told if the conversation cannot wait any longer: the project's
    open overlaps and, until its notes are in place, the index of a new checkout.
    """

    def work() -> SyncReport | None:
        config = load_config(layout := Layout(machine))
        if config.uninstalled or not config.migrated:
            return None
        if config.ephemeral and not config.remote:
            _take_late_remote(machine)
        send = config.ephemeral  # It has no schedule to send what an earlier conversation could not.
        project = project_of(os.path.realpath(directory)) if os.path.isdir(directory) else None
        if not covers(layout, config, current_claude_dir(machine)):  # Its hooks were copied from one that is.
            project = None
        if project:
            leave_mark(conversation_mark(layout, project))
        briefing = _Briefing(machine, project, offer)
        briefing.look_for_overlaps()
        options = Options(send=send, wait=_LOCK_WAIT, hurried=True)

        def for_project() -> Options:
            from memsync.commands.starting import prepare

            return prepare(machine, project, briefing.set_index, options) if project else options

        may_skip = not project or _is_adopted(layout, project)
        report = ordinary_round(machine, options, prepare=for_project, may_skip=may_skip)
        briefing.look_for_overlaps()
        return report

    _attempt(machine, work)
