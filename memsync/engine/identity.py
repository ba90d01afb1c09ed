"""`link`, `unlink`, `ignore` and `unignore`: correcting which directory is which project, and what syncs."""

import os
from collections.abc import Callable
from dataclasses import replace

from memsync.checkouts.roots import project_of
from memsync.config import Layout, Machine, StrPath, is_within
from memsync.engine.commit import publish
from memsync.engine.findings import quote
from memsync.engine.migrate import existing_directory
from memsync.engine.paths import known_key
from memsync.engine.places import Place, Scope
from memsync.engine.rekey import split_off
from memsync.engine.round import Options, Round, run_round
from memsync.engine.session import Session, open_session
from memsync.engine.settings import load_config
from memsync.errors import MemsyncError
from memsync.keys.matching import own_key, parting_links
from memsync.keys.meta import JOINED
from memsync.keys.names import fold
from memsync.reports import Problem, SyncReport
from memsync.store.layout import with_records


def _adopted(round: Round, directory: str) -> tuple[Place, str]:
    place = round.survey.place(project_of(directory))
    if place.excluded:
        remedy = f"Run `memsync unignore {quote(place.id)}` first."
        raise MemsyncError("usage", place.id, "it is kept off this store", remedy)
    if place.key is None:
        raise MemsyncError("usage", place.id, "it is not a project here", "`memsync status` lists the projects.")
    return place, place.key


def link(machine: Machine, directory: StrPath, key: str) -> SyncReport:
    """Join a directory to a project, on every device. Their notes unite in the folder of the smaller key."""
    real = existing_directory(directory)

    def join(round: Round) -> None:
        session = round.session
        other = known_key(session, key)
        round.survey.place(project_of(real)).wanted = True
        round.adoption.settle()
        place, own = _adopted(round, real)
        if session.meta.owner(own) != session.meta.owner(other):
            records = session.meta.with_link(own, other, JOINED)
            publish(session, with_records(session.store.trees, session.snapshot, records), "link")
        cause = f"it shares the memory of {other}, in {session.shown(session.meta.folder(own))}"
        session.findings.notice(Problem("linked", place.id, cause, f"`memsync unlink {quote(place.id)}` parts them."))

    return run_round(machine, Options(), join)


def unlink(machine: Machine, directory: StrPath) -> SyncReport:
    """Give a directory a project of its own again. Both sides keep all the notes."""
    real = existing_directory(directory)

    def part(round: Round) -> None:
        session, meta = round.session, round.session.meta
        place, key = _adopted(round, real)
        own = own_key(place.natural, meta)
        if meta.group(key) == {fold(own)}:
            remedy = "If a checkout elsewhere was matched to it, run `memsync unlink` on that one."
            raise MemsyncError("usage", place.id, "it already has a project of its own", remedy)
        split_off(round.adoption, [place], key, own, parting_links(own, meta.group(key), meta))
        cause = f"it has its own project again, in {session.shown(session.meta.folder(own))}, with a copy of the notes"
        session.findings.notice(Problem("unlinked", place.id, cause, "Delete there and here what does not belong."))

    return run_round(machine, Options(), part)


def _with_scope(machine: Machine, change: Callable[[Session], None], options: Options) -> SyncReport:
    """Change what syncs and, unless `migrate` is still to come, act on it."""
    if load_config(Layout(machine)).migrated:
        return run_round(machine, options, before=change)
    with open_session(machine, migrated=False) as session:
        change(session)
        return SyncReport(notices=session.findings.notices)


def ignore(machine: Machine, directory: StrPath) -> SyncReport:
    """Keep every project at or below a directory off the store. Adopted ones get their native folders back."""
    real, layout = os.path.realpath(directory), Layout(machine)
    short = layout.shorten(real)
    if is_within(real, layout.store):
        raise MemsyncError("usage", short, "it is in the store", "Name the project's own directory.")

    def add(session: Session) -> None:
        session.configure(ignore=tuple(dict.fromkeys((*session.config.ignore, short))))
        cause, remedy = "no project at or below it will be synced from this machine", ""
        if not os.path.isdir(real):
            remedy = "There is no such directory now: check the path."
        elif not is_within(project := project_of(real), real):
            outer = layout.shorten(project)
            remedy = f"Claude Code keeps its memory with {outer}, which still syncs: `memsync ignore {quote(outer)}`."
        session.findings.notice(Problem("ignored", short, cause, remedy))

    report = _with_scope(machine, add, Options(fetch=False))
    history = []
    for project in report.projects:
        if project.state == "detached" and project.folder:
            folder = layout.shorten(layout.in_store(project.folder))
            cause = "if it was ever sent, the remote and its history keep its key, origin and what was sent"
            remedy = (
                f"To remove them everywhere, delete {quote(folder)}, "
                "then run `memsync sync --allow-deletes` and `memsync forget`."
            )
            history.append(Problem("history", project.key, cause, remedy))
    return replace(report, notices=(*report.notices, *history))


def unignore(machine: Machine, directory: StrPath) -> SyncReport:
    """Let the projects at or below a directory sync, with whatever they learnt meanwhile."""
    real = os.path.realpath(directory)

    def remove(session: Session) -> None:
        layout, config = session.layout, session.config
        excluded = Scope(session).excludes(real)
        kept = tuple(path for path in config.ignore if fold(layout.expand(path)) != fold(real))
        for path in kept:
            if is_within(fold(real), fold(layout.expand(path))):
                remedy = f"Run `memsync unignore {quote(path)}`, after ignoring whatever else in it must stay here."
                raise MemsyncError("usage", layout.shorten(real), f"it is inside {path}, which is ignored", remedy)
        session.configure(ignore=kept)
        if config.only and Scope(session).excludes(real):
            session.configure(only=(*config.only, layout.shorten(real)))
        cause = "the projects at or below it may sync" if excluded else "it was not ignored"
        inner = [path for path in kept if is_within(fold(layout.expand(path)), fold(real))]
        remedy = f"Still ignored, until each is named to `memsync unignore`: {', '.join(inner)}." if inner else ""
        session.findings.notice(Problem("unignored", layout.shorten(real), cause, remedy))

    return _with_scope(machine, remove, Options())
