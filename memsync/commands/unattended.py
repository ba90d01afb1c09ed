"""The rounds that hooks and the scheduler start. Nobody is there, so a failure is recorded and never raised."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from memsync.checkouts.roots import project_of
from memsync.claude.settings import local_settings
from memsync.config import Layout, Machine
from memsync.device import trouble
from memsync.device.activity import conversation_mark, current_claude_dir, hook_mark, leave_mark
from memsync.device.device import Device
from memsync.device.log import log
from memsync.device.opening import opened
from memsync.device.settings import load_config
from memsync.device.trouble import JobResult
from memsync.disk import atomic, state
from memsync.errors import MemsyncError
from memsync.history.tips import unsent_commits
from memsync.keys.matching import Checkout, assign_keys
from memsync.keys.origins import redact
from memsync.notes.blob import INDEX
from memsync.projects.places import attached, read_pointer
from memsync.projects.survey import Survey
from memsync.reports import Problem, SyncReport
from memsync.round.steps import Options, Round, run_round
from memsync.store.repository import Store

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
        stopped = (Problem("unexpected", "a background round", cause, "Run `memsync sync`."),)
    result = JobResult(stopped, failed=True)
    if stopped[0].kind != "not-migrated" and os.path.isdir(layout.root):
        log(layout, machine.clock(), [f"unattended round failed: {stopped[0]}"])
        with suppress(OSError):
            state.save(trouble.failure_path(layout), result)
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


def _ordinary_round(machine: Machine, before: Callable[[Device, Store], None] | None = None) -> SyncReport:
    """After `uninstall`, it only takes an open conversation's notes to the native folder."""
    options = Options(fetch=not load_config(Layout(machine)).uninstalled)
    return run_round(machine, options, before=before, wait=_LOCK_WAIT)


def scheduled_round(machine: Machine) -> SyncReport:
    """The scheduler's round."""
    result = _attempt(machine, lambda: _ordinary_round(machine))
    record_job(machine, "sync", result)
    return SyncReport(problems=result.problems)


def _has_news(machine: Machine) -> bool:
    """Whether a round would have anything to commit or send."""
    try:
        with opened(machine, dry_run=True) as (device, store):
            if device.config.remote and unsent_commits(device, store):
                return True
            return bool(Round(device, store, Options(fetch=False)).run().committed)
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

    def begin(device: Device, store: Store) -> None:
        if gap:
            state.save(stamp, JobResult(time=machine.clock()))
        place.release()

    try:
        time.sleep(min(gap, max(0, (state.load(stamp, JobResult).time or 0) + gap - machine.clock())))
        return _ordinary_round(machine, begin)
    finally:
        place.release()


def after_conversation(machine: Machine) -> None:
    """`SessionEnd`: send."""
    _attempt(machine, lambda: _queued_round(machine, "after-conversation", 0))


def after_turn(machine: Machine) -> None:
    """`Stop`: send if memory has changed. A machine that lasts waits until a minute has passed since the last time."""

    def work() -> SyncReport | None:
        gap = 0 if load_config(Layout(machine)).ephemeral else TURN_GAP
        return _queued_round(machine, "after-turn", gap) if _has_news(machine) else None

    _attempt(machine, work)


def _known_folder(device: Device, store: Store, project: str) -> str | None:
    """The folder that the store already has for a project which is about to get its pointer."""
    survey = Survey(device, store, [project])
    place = survey.place(project)
    if place.excluded or place.tainted:
        return None
    present = [Checkout(key, other.seen.origin) for other, key in attached(survey.places) if other.exists]
    key = place.key or assign_keys([place.natural], present, store.meta, device.id)[0]
    return store.meta.folder(key) if store.files(store.meta.folder(key)) else None


def _index_as_context(device: Device, store: Store, folder: str) -> str:
    index = store.files(folder).get(INDEX)
    text = index.data.decode("utf-8-sig", errors="replace") if index else ""
    return f"This project has more memory in `{device.shown(folder)}/`. Its index:\n\n{text}"[:_MAX_CONTEXT]


def _take_late_remote(machine: Machine) -> None:
    """A container's set-up may have run before its secret was there, and need not run again."""
    if machine.environ.get("MEMSYNC_REMOTE", "").strip():
        from memsync.commands.migrate import migrate

        migrate(machine, ephemeral=True, offline=True)  # It takes the key too, or else refuses both.


def before_conversation(machine: Machine, directory: str, offer: Callable[[str], None] = lambda text: None) -> None:
    """`SessionStart`: pull, and adopt the directory.

    `offer` is given what the model should be told if the conversation cannot wait any longer: the index of
    a new checkout while another run holds the lock, and then "" once its notes are in place.
    """

    def work() -> SyncReport | None:
        config = load_config(layout := Layout(machine))
        if config.uninstalled or not config.migrated:
            return None
        if config.ephemeral and not config.remote:
            _take_late_remote(machine)
        send = config.ephemeral  # It has no schedule to send what an earlier conversation could not.
        if not os.path.isdir(directory):
            return run_round(machine, Options(send=send), wait=_LOCK_WAIT)
        project = project_of(os.path.realpath(directory))
        leave_mark(conversation_mark(layout, project))
        pointed, known = None, None
        with suppress(MemsyncError), opened(machine, dry_run=True) as (device, store):
            pointed = read_pointer(device, local_settings(project)).target
            if not pointed and (known := _known_folder(device, store, project)):
                offer(_index_as_context(device, store, known))
        # Claude Code read the pointer before the hook ran, so with none this conversation uses the native folder.
        options = Options(send=send, wanted=[project], starting=None if pointed else project)
        # What the store has must not wait for the remote. A project that it lacks must, to get the right key.
        if known:
            run_round(machine, options._replace(fetch=False), wait=_LOCK_WAIT)
            offer("")
        return run_round(machine, options, wait=_LOCK_WAIT)

    _attempt(machine, work)
