"""The last step of a round: its report, and leaving that for `status`, the log and the next conversation."""

from collections.abc import Collection
from contextlib import suppress

from memsync.device import trouble
from memsync.device.device import Device
from memsync.device.index_copy import refresh_index_copy
from memsync.device.trouble import LastRound, TimedNotice, log
from memsync.disk import atomic, state
from memsync.disk.scan import Scan
from memsync.keys.names import fold
from memsync.keys.origins import redact
from memsync.notes.blob import is_note
from memsync.problems import Trait, has
from memsync.projects.adopt import Projects
from memsync.projects.folders import native_folders
from memsync.projects.places import Place
from memsync.projects.survey import Survey
from memsync.reports import Problem, Project, ProjectState, SyncReport
from memsync.store.repository import Store
from memsync.store.trees import PROJECTS
from memsync.wording import plural

_KEPT_NOTICES = 20


def report_of(projects: Projects, *, sent: bool, every_project: bool) -> SyncReport:
    """What a round has done. It lists `every_project`, or only those that it adopted or detached."""
    device, store, survey = projects.device, projects.store, projects.survey
    if every_project:
        listed = _every_project(device, store, survey)
    else:
        listed = [_project(device, store, place) for place in survey.places if place.adopted]
    findings = device.findings
    return SyncReport(
        problems=findings.problems,
        notices=findings.notices,
        remote=redact(device.config.remote) or None,
        dry_run=device.disk.is_dry,
        projects=tuple(listed),
        committed=tuple(findings.committed.values()),
        received=tuple(findings.received.values()),
        sent=sent,
        overlaps=tuple(sorted(findings.overlaps)),
    )


def record(device: Device, report: SyncReport, *, contacted: bool, in_step: bool) -> None:
    """`contacted` says that the round tried the remote, and `in_step` that the remote now has all of `HEAD`."""
    layout, now = device.layout, device.now()
    last = trouble.last_result(layout)
    is_behind = bool(report.remote) and not in_step
    # What has stopped waiting is no longer news.
    unseen = {n: t for n, t in trouble.recent_notices(last, now).items() if n.kind != "waiting" or n in report.notices}
    if device.machine.unattended:
        unseen |= {n: now for n in report.notices if n not in unseen and not has(n, Trait.ROUTINE)}
    notices = [TimedNotice(n.kind, n.subject, n.cause, n.remedy, when) for n, when in unseen.items()]
    result = LastRound(
        time=now,
        good=now if in_step else last.good,
        behind=(last.behind or now) if is_behind else None,
        problems=report.problems,
        remote_problems=_remote_problems(report, last.remote_problems if is_behind else (), contacted=contacted),
        unattended_notices=tuple(notices[-_KEPT_NOTICES:]),
    )
    lost = tuple(problem for problem in result.remote_problems if has(problem, Trait.LOSES_REMOTE))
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
        return tuple(problem for problem in earlier if not (contacted and has(problem, Trait.PASSES)))
    if all(has(problem, Trait.PASSES) for problem in found):  # Nor does being offline bring a remote back.
        return found + tuple(problem for problem in earlier if has(problem, Trait.LOSES_REMOTE))
    return found


def drop_remote_problems(device: Device) -> None:
    """What went wrong with one remote says nothing of the next."""
    layout = device.layout
    device.state.update(lost_remote=(), private_at=None, is_public=False)
    if (last := trouble.last_result(layout)).remote_problems:
        others = tuple(problem for problem in last.problems if problem not in last.remote_problems)
        state.save(layout.last_round, last._replace(problems=others, remote_problems=()))


def memory_among(paths: Collection[str]) -> tuple[int, tuple[str, ...]]:
    """A `Project`'s `notes` and `other_files`, given the files in its folder."""
    notes = sum(map(is_note, paths))
    return notes, () if notes else tuple(sorted(paths))


def _memory_in(store: Store, folder: str) -> tuple[int, tuple[str, ...]]:
    tree = store.snapshot.folders.get(folder)
    if notes := store.cache.memo("counts", folder, tree, lambda: sum(map(is_note, store.files(folder)))):
        return notes, ()
    return memory_among([path for path, blob in store.files(folder).items() if blob.data.strip()])


def _state(place: Place) -> ProjectState:
    if place.blocked or not (place.key or place.excluded):
        return "blocked"
    if place.excluded:
        return "detached" if place.key else "ignored"
    if not place.exists:
        return "orphan"
    return "adopted" if place.adopted else "attached"


def _project(device: Device, store: Store, place: Place) -> Project:
    folder = store.meta.folder(place.key) if place.key else None
    notes, others = _memory_in(store, folder) if folder else (0, ())
    if place.excluded and (place.unread_native or not notes):  # Counted, but not read.
        notes, others = memory_among(Scan(place.unread_native or native_folders(device.claude_dirs, place)[0]).paths)
    directory = place.directory if place.exists else None
    return Project(place.key or place.natural.key, _state(place), directory, folder, notes, others)


def _every_project(device: Device, store: Store, survey: Survey) -> list[Project]:
    """This device's projects, then the rest of the store's that have notes."""
    meta = store.meta
    present = {meta.folder(place.key) for place in survey.places if place.key and place.exists}
    gone = {meta.folder(place.key) for place in survey.places if place.key} - present

    def is_listed(place: Place) -> bool:
        if survey.is_anothers(place):
            return False
        if place.unread_native:
            return True
        if not place.key or not (place.blocked or fold(place.key) in meta.keys):
            return False
        return place.exists or bool(place.natives and meta.folder(place.key) in gone)

    projects = [_project(device, store, place) for place in survey.places if is_listed(place)]
    moved = {meta.folder(place.key) for place in survey.places if place.key and survey.is_anothers(place)}
    for folder in sorted(store.snapshot.folders.keys() - {project.folder for project in projects} - moved):
        if folder.startswith(PROJECTS):
            state: ProjectState = "orphan" if folder in gone else "elsewhere"
            projects.append(Project(meta.key_of(folder) or folder, state, None, folder, *_memory_in(store, folder)))
    return projects
