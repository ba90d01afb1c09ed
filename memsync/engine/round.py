"""One round: lock, resume, sweep, scan, index, commit, fetch, merge, check out, push, Brain, record."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from memsync.config import Machine
from memsync.engine import backoff, recovery
from memsync.engine.adopt import Adoption
from memsync.engine.commit import Consent, commit, store_folders
from memsync.engine.connection import Connection
from memsync.engine.detach import detach_excluded, may_withdraw, withdraw
from memsync.engine.exchange import Exchange
from memsync.engine.messages import open_overlaps
from memsync.engine.overview import changed_projects, every_project
from memsync.engine.record import record
from memsync.engine.rekey import step_aside
from memsync.engine.session import LOCK_WAIT, Session, open_session
from memsync.engine.survey import Survey
from memsync.errors import BusyError, DamagedError, RemoteError, RemoteMovedError
from memsync.keys.origins import redact
from memsync.reports import SyncReport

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

    def __init__(
        self,
        session: Session,
        options: Options,
        act: "Callable[[Round], None] | None" = None,
        connection: Connection | None = None,
    ) -> None:
        self.session, self.options, self._act = session, options, act
        self._connection = connection or Connection(session.machine)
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
        finally:
            self._connection.close()
        report = self._report()
        if session.writable:
            in_step = bool(self.reached and self.exchange and self.exchange.in_step)
            contacted = bool(session.config.remote and self.options.fetch)
            record(session, report, contacted=contacted, in_step=in_step)
        return report

    def _steps(self) -> None:
        session, options = self.session, self.options
        session.note_claude_dir()
        recovery.prepare(session)
        self.survey = Survey(session, options.wanted)
        self.adoption = Adoption(session, self.survey, options.consent, take_over=options.take_over)
        detach_excluded(session, self.survey)
        self.adoption.sweep()
        if session.config.brain:
            from memsync.engine.brain import sweep_global

            sweep_global(session, options.consent)
        commit(session, store_folders(session), options.consent, records=self.adoption.records())
        self.exchange = None
        if session.config.remote and options.fetch and not backoff.is_waiting(session):
            remote = self._connection.remote(session.config.remote, crashed=session.crashed)
            self.exchange = Exchange(
                session,
                remote,
                withdraw=partial(withdraw, session, self.survey),
                step_aside=partial(step_aside, self.adoption),
            )
        # The push's own look at the remote is the check for news, unless news is needed sooner.
        sending = options.send and session.writable
        if self.exchange and (not sending or not self.exchange.tip or self._act or self._needs_news()):
            self.with_remote(Exchange.pull)
        self.adoption.settle()
        if act := self._act:
            act(self)
            self._act = None  # Not before: a damaged store starts the steps again.
            self.adoption.settle()
        if sending:
            self.with_remote(self._send)
        if session.store.state.get("purge"):
            from memsync.engine.epochs import drop_old_history

            drop_old_history(session)
        if session.writable and session.head:
            session.store.follow(session.head)
            open_overlaps(session)
            if session.config.brain:
                from memsync.engine.brain import refresh

                refresh(session)

    def _needs_news(self) -> bool:
        """Whether a key is to be chosen, or the unsent commits may be replaced."""
        session = self.session
        if self.adoption.has_newcomers() or session.store.state.get("refused"):
            return True
        synced = session.store.state.get("synced")
        return bool(session.config.ignore or session.config.only) and may_withdraw(session, self.survey, synced)

    def with_remote(self, step: Callable[[Exchange], None]) -> bool:
        """Take a step that needs the remote. After one has failed, the round goes on without it."""
        if self.exchange is None:
            return False
        try:
            step(self.exchange)
            self.reached = True
            backoff.note(self.session, None)
        except RemoteError as error:
            self.session.findings.problem(error.problem)
            self.reached, self.exchange = False, None
            backoff.note(self.session, error.problem)
        return self.reached

    def _send(self, exchange: Exchange) -> None:
        def merge_and_push() -> None:
            exchange.pull()
            self.adoption.settle()
            if not exchange.in_step:
                self._push(exchange)

        if self.reached and exchange.in_step:
            return
        try:
            self._push(exchange)
        except RemoteMovedError:
            retrying(merge_and_push)

    def _push(self, exchange: Exchange) -> None:
        session = self.session
        if session.head != session.store.state.get("synced"):
            from memsync.engine.outgoing import make_sendable

            make_sendable(session)
            commit(session, session.touched, self.options.consent)
        exchange.push()

    def _report(self) -> SyncReport:
        session, findings = self.session, self.session.findings
        unsent = self.exchange and not self.exchange.in_step
        return SyncReport(
            problems=findings.problems,
            notices=findings.notices,
            remote=redact(session.config.remote) or None,
            dry_run=not session.writable,
            projects=tuple((every_project if self.options.every_project else changed_projects)(session, self.survey)),
            committed=tuple(findings.committed.values()),
            received=tuple(findings.received.values()),
            sent=bool(self.exchange and (self.exchange.sent if session.writable else unsent and self.options.send)),
            overlaps=tuple(sorted(findings.overlaps)),
        )


def retrying(attempt: Callable[[], None]) -> None:
    """Try again, with jittered back-off, while other devices keep pushing first."""
    with suppress(RemoteMovedError):  # Nearly always enough, and tenacity is slow to import.
        return attempt()
    from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

    return Retrying(
        retry=retry_if_exception_type(RemoteMovedError),
        wait=wait_random_exponential(multiplier=0.05, max=2),
        stop=stop_after_attempt(_PUSH_ATTEMPTS),
        reraise=True,
    )(attempt)


def run_round(
    machine: Machine,
    options: Options,
    act: Callable[[Round], None] | None = None,
    *,
    before: Callable[[Session], None] | None = None,
    dry_run: bool = False,
    migrated: bool = True,
    wait: float = LOCK_WAIT,
    connection: Connection | None = None,
) -> SyncReport:
    """One round under the lock. `before` may change the settings. A busy store is a problem, not an error."""
    try:
        with open_session(machine, writable=not dry_run, migrated=migrated, wait=wait) as session:
            if before:
                before(session)
            return Round(session, options, act, connection).run()
    except BusyError as error:
        return SyncReport(problems=(error.problem,), dry_run=dry_run)
