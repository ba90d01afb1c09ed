"""One round: lock, resume, sweep, scan, index, commit, fetch, merge, check out, push, Brain, record."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from memsync.config import Machine
from memsync.engine import recovery
from memsync.engine.adopt import Adoption
from memsync.engine.commit import Consent, commit, store_folders
from memsync.engine.detach import detach_excluded
from memsync.engine.exchange import Exchange
from memsync.engine.messages import open_overlaps
from memsync.engine.places import Place
from memsync.engine.record import record
from memsync.engine.session import LOCK_WAIT, Session, open_session
from memsync.engine.survey import Survey
from memsync.errors import BusyError, DamagedError, RemoteError, RemoteMovedError
from memsync.keys.origins import redact
from memsync.notes.blob import is_note
from memsync.reports import Project, ProjectState, SyncReport
from memsync.store.trees import PROJECTS

_PUSH_ATTEMPTS = 12


class Options(NamedTuple):
    """How much of a round to do."""

    fetch: bool = True
    send: bool = True
    consent: Consent = Consent()
    take_over: bool = False
    # Directories to adopt though they have no memory yet.
    wanted: Collection[str] = ()
    # Whether the report lists every project, or only those that were just adopted or detached.
    every_project: bool = False


class Round:
    """A round's steps. A command that changes history does so in `act`, between the commit and the push."""

    survey: Survey
    adoption: Adoption

    def __init__(self, session: Session, options: Options, act: "Callable[[Round], None] | None" = None) -> None:
        self.session, self.options, self._act = session, options, act
        self.exchange: Exchange | None = None
        self.reached = False  # Whether the remote answered, and now has or knows all that it should.

    def run(self) -> SyncReport:
        """Do the round. A damaged store is set aside and rebuilt."""
        session = self.session
        try:
            self._steps()
        except DamagedError as damage:
            if not session.writable:
                raise
            recovery.set_aside(session, damage)
            self._steps()
        report = self._report()
        if session.writable:
            tip = self.exchange.tip if self.exchange and self.reached else None
            contacted = bool(session.config.remote and self.options.fetch)
            record(session, report, contacted=contacted, in_step=bool(tip and tip.head == session.head))
        return report

    def _steps(self) -> None:
        session, options = self.session, self.options
        session.note_claude_dir()
        recovery.prepare(session)
        self.survey = Survey(session, options.wanted)
        self.adoption = Adoption(session, self.survey, options.consent, take_over=options.take_over)
        detach_excluded(session, self.survey)
        self.adoption.sweep()
        commit(session, store_folders(session), options.consent, records=self.adoption.records())
        self.exchange = Exchange(session, self.adoption.step_aside) if session.config.remote and options.fetch else None
        # The push's own look at the remote is the check for news, unless news is needed sooner.
        sending = options.send and session.writable
        if self.exchange and (not sending or not self.exchange.tip or self._act or self.adoption.has_newcomers()):
            self._with_remote(self.exchange.pull)
        self.adoption.settle()
        if act := self._act:
            self._act = None
            act(self)
            self.adoption.settle()
        if self.exchange and sending:
            self._with_remote(self._send)
        if session.store.state.get("purge"):
            from memsync.engine.epochs import drop_old_history

            drop_old_history(session)
        if session.writable and session.head:
            session.store.follow(session.head)
            open_overlaps(session)

    def _with_remote(self, step: Callable[[], None]) -> None:
        try:
            step()
            self.reached = True
        except RemoteError as error:
            self.session.findings.problem(error.problem)
            self.reached = False
            self.exchange = None

    def _send(self) -> None:
        assert self.exchange is not None
        if self.reached and self.exchange.tip and self.exchange.tip.head == self.session.head:
            return None
        with suppress(RemoteMovedError):
            return self._push(self.exchange)
        with suppress(RemoteMovedError):
            return self._merge_and_push(self.exchange)
        from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

        Retrying(
            retry=retry_if_exception_type(RemoteMovedError),
            wait=wait_random_exponential(multiplier=0.05, max=2),
            stop=stop_after_attempt(_PUSH_ATTEMPTS),
            reraise=True,
        )(self._merge_and_push, self.exchange)
        return None

    def _merge_and_push(self, exchange: Exchange) -> None:
        exchange.pull()
        self.adoption.settle()
        if exchange.tip and exchange.tip.head != self.session.head:
            self._push(exchange)

    def _push(self, exchange: Exchange) -> None:
        session = self.session
        if session.head and session.head != session.store.state.get("synced"):
            from memsync.engine.outgoing import make_sendable

            make_sendable(session, session.head)
            commit(session, set(session.touched), self.options.consent)
        exchange.push()

    def _project(self, place: Place) -> Project:
        session = self.session
        condition: ProjectState
        if place.blocked or not (place.key or place.excluded):
            condition = "blocked"
        elif place.excluded:
            condition = "detached" if place.key else "ignored"
        else:
            condition = "orphan" if not place.exists else "adopted" if place.adopted else "attached"
        folder = session.meta.folder(place.key) if place.key else None
        directory = place.directory if place.exists else None
        return Project(place.key or place.natural.key, condition, directory, folder, self._notes(folder))

    def _notes(self, folder: str | None) -> int:
        if folder is None:
            return 0
        tree = self.session.snapshot.folders.get(folder)
        return self.session.cache.memo("counts", folder, tree, lambda: sum(map(is_note, self.session.files(folder))))

    def _projects(self) -> list[Project]:
        if not self.options.every_project:
            return [self._project(place) for place in self.survey.places if place.adopted]
        meta = self.session.meta
        here = [self._project(p) for p in self.survey.places if (p.key and (p.exists or p.natives)) or p.tainted]
        left = {place.key and meta.folder(place.key) for place in self.survey.places if not place.exists}
        folders = {meta.folder(key) for key in meta.keys} | set(self.session.snapshot.folders)
        for folder in sorted(folders - {project.folder for project in here}):
            if folder.startswith(PROJECTS) and (notes := self._notes(folder)):
                condition: ProjectState = "orphan" if folder in left else "elsewhere"
                here.append(Project(meta.key_of(folder) or folder, condition, None, folder, notes))
        return here

    def _report(self) -> SyncReport:
        session, findings = self.session, self.session.findings
        unsent = self.exchange and self.exchange.tip and self.exchange.tip.head != session.head
        return SyncReport(
            problems=findings.problems,
            notices=findings.notices,
            remote=redact(session.config.remote) or None,
            dry_run=not session.writable,
            projects=tuple(self._projects()),
            committed=tuple(findings.committed.values()),
            received=tuple(findings.received.values()),
            sent=bool(self.exchange and (self.exchange.sent if session.writable else unsent and self.options.send)),
            overlaps=tuple(sorted(findings.overlaps)),
        )


def run_round(
    machine: Machine,
    options: Options,
    act: Callable[[Round], None] | None = None,
    *,
    before: Callable[[Session], None] | None = None,
    dry_run: bool = False,
    migrated: bool = True,
    wait: float = LOCK_WAIT,
) -> SyncReport:
    """One round under the lock. `before` may change the settings. A busy store is a problem, not an error."""
    try:
        with open_session(machine, writable=not dry_run, migrated=migrated, wait=wait) as session:
            if before:
                before(session)
            return Round(session, options, act).run()
    except BusyError as error:
        return SyncReport(problems=(error.problem,), dry_run=dry_run)
