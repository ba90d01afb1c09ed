"""The last step of a round: leaving its result for `status`, the log and the next conversation."""

from contextlib import suppress

from memsync.device import trouble
from memsync.device.device import Device
from memsync.device.index_copy import refresh_index_copy
from memsync.device.log import log
from memsync.device.trouble import PASSING, REMOTE_LOST, LastRound, TimedNotice
from memsync.disk import atomic, looks, state
from memsync.reports import Problem, SyncReport
from memsync.wording import plural

_KEPT_NOTICES = 20
# These describe how a project was adopted, and need nobody.
_ROUTINE_NOTICES = ("matched", "unmatched", "shared-native", "linked-native")


def record(device: Device, report: SyncReport, *, contacted: bool, in_step: bool) -> None:
    """`contacted` says that the round tried the remote, and `in_step` that the remote now has all of `HEAD`."""
    with looks.aside():  # Nothing falls due by this time.
        layout, now = device.layout, device.now()
    last = trouble.last_result(layout)
    is_behind = bool(report.remote) and not in_step
    # What has stopped waiting is no longer news.
    unseen = {n: t for n, t in trouble.recent_notices(last, now).items() if n.kind != "waiting" or n in report.notices}
    if device.machine.unattended:
        unseen |= {n: now for n in report.notices if n not in unseen and n.kind not in _ROUTINE_NOTICES}
    notices = [TimedNotice(n.kind, n.subject, n.cause, n.remedy, when) for n, when in unseen.items()]
    result = LastRound(
        time=now,
        good=now if in_step else last.good,
        behind=(last.behind or now) if is_behind else None,
        problems=report.problems,
        remote_problems=_remote_problems(report, last.remote_problems if is_behind else (), contacted=contacted),
        unattended_notices=tuple(notices[-_KEPT_NOTICES:]),
    )
    lost = tuple(problem for problem in result.remote_problems if problem.kind in REMOTE_LOST)
    if lost or in_step:
        device.state.update(lost_remote=lost)
    with suppress(OSError):
        state.save(layout.last_round, result)
        atomic.remove(layout.failure)
    with suppress(OSError):  # `doctor` notices a copy that is out of date.
        refresh_index_copy(layout, device.config)
    summary = f"committed {plural(len(report.committed), 'file')}, received {len(report.received)}"
    summary += ", sent" if report.sent else ""
    kind = "unattended round" if device.machine.unattended else "round"
    log(layout, now, [f"{kind}: {summary}", *(f"! {p}" for p in report.problems), *(f"* {n}" for n in report.notices)])


def _remote_problems(report: SyncReport, earlier: tuple[Problem, ...], *, contacted: bool) -> tuple[Problem, ...]:
    found = tuple(problem for problem in report.problems if problem.stops == "remote")
    if not found:  # A round that only fetched says nothing of why the last push failed.
        return tuple(problem for problem in earlier if not (contacted and problem.kind in PASSING))
    if all(problem.kind in PASSING for problem in found):  # Nor does being offline bring a remote back.
        return found + tuple(problem for problem in earlier if problem.kind in REMOTE_LOST)
    return found


def drop_remote_problems(device: Device) -> None:
    """What went wrong with one remote says nothing of the next."""
    layout = device.layout
    device.state.update(lost_remote=(), private_at=None, is_public=False)
    if (last := trouble.last_result(layout)).remote_problems:
        others = tuple(problem for problem in last.problems if problem not in last.remote_problems)
        state.save(layout.last_round, last._replace(problems=others, remote_problems=()))
