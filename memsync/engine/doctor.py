"""`doctor`: small graded checks, each with its remedy. It writes nothing."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from memsync.config import Machine
from memsync.disk import atomic
from memsync.engine import setup_checks, trouble
from memsync.engine.findings import plural, quote
from memsync.engine.footprint import Footprint
from memsync.engine.round import Options, Round
from memsync.engine.session import Session, open_session
from memsync.engine.setup_checks import graded
from memsync.engine.status import long_indexes
from memsync.engine.survey import Survey
from memsync.errors import MemsyncError, describe
from memsync.notes.blob import INDEX
from memsync.notes.index import dangling_links
from memsync.reports import Check, DoctorReport, Problem, SyncReport
from memsync.store.repository import BRANCH
from memsync.store.trees import holds_notes

_POINTER_KINDS = ("settings", "foreign-pointer", "tracked", "old-client", "shared-native", "project")
_CLOUD_NAMES = (
    *("dropbox", "onedrive", "google drive", "googledrive", "my drive", "nextcloud", "owncloud", "pclouddrive"),
    *("mobile documents", "cloudstorage", "icloud drive", "iclouddrive"),
)
_CLOUD_MARKERS = (".dropbox.cache", ".stfolder")
_SHOWN_LINKS = 10


def doctor(machine: Machine) -> DoctorReport:
    """Check Claude Code, the pointers, the hooks, the schedule, the remote and the store."""
    checks: list[Check] = []
    try:
        with open_session(machine, writable=False) as session:
            _examine(session, checks)
    except MemsyncError as error:
        checks.append(graded("setup", "failed", error.problem))

    def with_grade(grade: str) -> tuple[Problem, ...]:
        return tuple(Problem(c.name, c.name, c.detail, c.remedy) for c in checks if c.grade == grade)

    return DoctorReport(problems=with_grade("failed"), notices=with_grade("warning"), checks=tuple(checks))


def _examine(session: Session, checks: list[Check]) -> None:
    def check(name: str, find: Callable[[], Iterable[Check]], if_none: str = "") -> None:
        try:
            checks.extend(list(find()) or [Check(name, "ok", if_none)])
        except OSError as error:
            checks.append(Check(name, "unknown", f"{error.filename}: {describe(error)}"))
        except MemsyncError as error:
            checks.append(graded(name, "failed", error.problem))

    session.note_claude_dir()
    footprint, claude_dirs = Footprint(session.machine), session.claude_dirs
    if session.config.uninstalled:
        checks.append(Check("setup", "warning", "memsync is uninstalled", "Run `memsync migrate` to start again."))
    check("client", lambda: setup_checks.client(session.machine))
    check("settings", lambda: setup_checks.user_settings(footprint, claude_dirs), "Claude Code's are valid")
    check("auto-memory", lambda: setup_checks.auto_memory(footprint, claude_dirs), "it is on")
    check("hooks", lambda: setup_checks.hooks(footprint, claude_dirs), "they are in place")
    check("block", lambda: setup_checks.block(footprint, claude_dirs, session.config), "global memory loads")
    check("schedule", lambda: setup_checks.schedule(footprint))
    check("location", lambda: _location(session), "the store is in no cloud drive that memsync knows")
    check("store", lambda: _store(session))
    preview = Round(session, Options(every_project=True))
    try:
        plan = preview.run()
    except MemsyncError as error:
        if (failure := graded("store", "failed", error.problem)) not in checks:
            checks.append(failure)
        for name in ("remote", "pointers", "notes", "indexes", "links", "containers"):
            checks.append(Check(name, "unknown", "the store cannot be used"))
        return
    check("remote", lambda: _remote(session, plan))
    pointed = plural(sum(bool(place.points_at) for place in preview.survey.places), "project")
    check("pointers", lambda: _pointers(session, preview.survey, plan), f"{pointed} in the store, each pointed at")
    rest = [p for p in plan.problems if not trouble.is_of_remote(p) and p.kind not in _POINTER_KINDS]
    check("notes", lambda: (graded("notes", "failed", problem) for problem in rest), "nothing is held")
    check("indexes", lambda: (graded("indexes", "warning", p) for p in long_indexes(session)), "each loads whole")
    check("links", lambda: _links(session), "no index links to a missing note")
    check("containers", lambda: _containers(session, preview.survey), "no dev container is cut off from the store")


def _location(session: Session) -> Iterator[Check]:
    layout = session.layout
    for folder in Path(layout.store).parents:
        marked = any(os.path.exists(folder / marker) for marker in _CLOUD_MARKERS)
        if marked or folder.name.lower().startswith(_CLOUD_NAMES):
            detail = (
                f"{session.shown('')} is in {layout.shorten(str(folder))}, which a cloud drive syncs and can damage"
            )
            remedy = "Run `memsync uninstall`, move the folder out, then `memsync migrate` and `memsync install`."
            yield Check("location", "failed", detail, remedy)
            return


def _store(session: Session) -> Iterator[Check]:
    if head := session.store.ref(BRANCH):
        session.store.verify(head)
        yield Check("store", "ok", f"all the history in {session.shown('')} can be read")
    else:
        yield Check("store", "failed", f"{session.shown('')} has no history", "Run `memsync sync`, which rebuilds it.")


def _remote(session: Session, plan: SyncReport) -> Iterator[Check]:
    if not plan.remote:
        yield Check("remote", "warning", "there is none, so memory is only here", "Run `memsync remote URL`.")
        return
    # Only a push shows that the remote refuses one.
    earlier = trouble.problems_in(trouble.last_result(session.layout), "remote_problems")
    problems = list(filter(trouble.is_of_remote, plan.problems))
    yield from (graded("remote", "failed", problem) for problem in problems)
    if not problems:
        yield Check("remote", "ok", f"{plan.remote} answers")
        for problem in (problem for problem in earlier if problem.kind not in trouble.PASSING):
            yield Check("remote", "warning", f"in the last round that tried, {problem.cause}", problem.remedy)
    if late := trouble.overdue(session.layout, session.now()):
        yield graded("remote", "warning", late)


def _pointers(session: Session, survey: Survey, plan: SyncReport) -> Iterator[Check]:
    layout = session.layout
    problems = [problem for problem in plan.problems if problem.kind in _POINTER_KINDS]
    yield from (graded("pointers", "failed", problem) for problem in problems)
    for place in survey.places:
        if place.excluded or place.blocked or not place.points_at:
            continue
        folder, target, file = layout.in_store(place.points_at), place.pointer.target, place.pointer.file
        if not target or os.path.realpath(target) != os.path.realpath(folder):
            detail = f"{layout.shorten(file)} does not point to {layout.shorten(folder)}"
            yield Check("pointers", "warning", detail, "Run `memsync sync`.")
        elif os.path.normcase(target) != os.path.normcase(os.path.realpath(target)):
            detail = f"{layout.shorten(file)} points through a symlink, so Claude must ask before it saves a note"
            remedy = f"Set autoMemoryDirectory there to {layout.shorten(os.path.realpath(target))}."
            yield Check("pointers", "warning", detail, remedy)
        files = (os.path.join(place.directory, ".claude", "settings.json"), file)
        yield from setup_checks.turned_off(layout, files, "warning")


def _links(session: Session) -> Iterator[Check]:
    for folder in sorted(filter(holds_notes, session.snapshot.folders)):
        on_disk = session.layout.in_store(folder)  # A note that is held is there all the same.
        dangling = dangling_links(session.files(folder))
        if missing := [path for path in dangling if not os.path.exists(os.path.join(on_disk, path))]:
            more = f" and {len(missing) - _SHOWN_LINKS} more" if missing[_SHOWN_LINKS:] else ""
            detail = f"{session.shown(f'{folder}/{INDEX}')} links to missing {', '.join(missing[:_SHOWN_LINKS])}{more}"
            remedy = f"Remove the lines, or look for the notes with `memsync log {quote(session.shown(folder))}`."
            yield Check("links", "warning", detail, remedy)


def _containers(session: Session, survey: Survey) -> Iterator[Check]:
    """A dev container has the project's pointer, and a home of its own in which that leads nowhere."""
    layout = session.layout
    for place in (place for place in survey.places if place.points_at and not place.excluded):
        top = Path(place.directory)
        files = [*top.glob(".devcontainer.json"), *top.glob(".devcontainer/devcontainer.json")]
        files += top.glob(".devcontainer/*/devcontainer.json")
        name = os.fsencode(os.path.basename(layout.root))
        if files and not any(name in (atomic.read(str(file)) or b"") for file in files):
            detail = f"in the dev container of {place.id} the pointer does not reach the store, so notes stay there"
            remedy = f"Mount {session.shown('')} at the same place below the container's home."
            yield Check("containers", "warning", detail, remedy)
