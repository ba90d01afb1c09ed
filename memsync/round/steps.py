"""The round. `Round._steps` has its order."""

from collections.abc import Callable, Collection
from contextlib import closing
from typing import NamedTuple, Protocol

from memsync.config import Machine
from memsync.device.device import Device
from memsync.device.opening import LOCK_WAIT, opened
from memsync.device.stores import without_token
from memsync.errors import BusyError, DamagedError, OtherStoreError
from memsync.history.commit import Consent, store_folders
from memsync.history.messages import open_overlaps
from memsync.history.recovery import resume, set_aside
from memsync.keys.origins import host_of, redact
from memsync.projects.adopt import Projects
from memsync.projects.survey import Survey
from memsync.projects.withdraw import may_withdraw
from memsync.reports import SyncReport
from memsync.round import backoff
from memsync.round.connection import Connection
from memsync.round.exchange import Exchange
from memsync.round.overview import changed_projects, every_project
from memsync.round.record import record
from memsync.store.repository import Store


class Options(NamedTuple):
    """How much of a round to do."""

    fetch: bool = True
    send: bool = True
    consent: Consent = Consent()
    take_over: bool = False
    # Directories to adopt though they have no memory yet.
    wanted: Collection[str] = ()
    # The project of a conversation that has begun without a pointer, and so is using its native folder.
    starting: str | None = None
    # Whether the report lists every project, or only those that were just adopted or detached.
    every_project: bool = False
    # Whether the person is running `migrate`, and whether a conversation is waiting to start.
    migrating: bool = False
    hurried: bool = False
    # Whether to ask if the remote is public, even with nothing to send.
    checks_remote: bool = False


class Pairing(Protocol):
    """A feature that keeps some pairs in step. Whatever goes wrong with them holds back only them."""

    def take_in(self) -> None:
        """Bring what changed outside into the store's folders."""

    def give_out(self) -> None:
        """Bring the folders outside up to the store."""


def pairings(device: Device, store: Store, projects: Projects) -> list[Pairing]:
    """Every feature that has pairs on this device."""
    found: list[Pairing] = [projects]
    if device.config.brain:
        from memsync.brain.pairing import BrainPairing

        found.append(BrainPairing(device, store, allow_deletes=projects.consent.deletes))
    if device.config.carry and not device.config.uninstalled:
        from memsync.setup.pairing import SetupPairing

        found.append(SetupPairing(device, store, projects.survey, allow_deletes=projects.consent.deletes))
    return found


class Round:
    """One round on an open device. A command that changes history does so in `act`, just before the push."""

    projects: Projects
    exchange: Exchange

    def __init__(
        self,
        device: Device,
        store: Store,
        options: Options,
        act: "Callable[[Round], None] | None" = None,
        connection: Connection | None = None,
    ) -> None:
        self.device, self.store, self.options, self._act = device, store, options, act
        self._connection = connection or Connection(device.machine)

    def run(self) -> SyncReport:
        """Do the round. A damaged store is set aside and rebuilt."""
        with closing(self._connection):
            try:
                return self._steps()
            except DamagedError as damage:
                if self.device.disk.is_dry:
                    raise
                set_aside(self.device, self.store, damage)
                return self._steps()

    def _steps(self) -> SyncReport:
        device, store, options = self.device, self.store, self.options
        resume(device, store)
        survey = Survey(
            device, store, options.wanted, options.starting, migrating=options.migrating, hurried=options.hurried
        )
        self.projects = projects = Projects(device, store, survey, options.consent, take_over=options.take_over)
        for pairing in pairings(device, store, projects):
            pairing.take_in()
        projects.commit(store_folders(device, store))
        self._hear_the_old_remote()
        self.exchange = exchange = self._open_exchange()

        def trade() -> None:
            exchange.pull(only_for_news=not self._needs_news_first())
            self._refuse_another_store()
            if options.checks_remote:
                exchange.check(self._connection.refuse_if_public)
            projects.adopt()
            self._let_the_command_act()
            if options.send:
                exchange.push()
                self._purge()

        exchange.until_pushed(trade)
        self._tidy()
        for pairing in pairings(device, store, projects):
            pairing.give_out()
        self._erase()
        report = self._report()
        contacted = bool(device.config.remote and options.fetch)
        device.disk.do(record, device, report, contacted=contacted, in_step=exchange.in_step)
        return report

    def _open_exchange(self) -> Exchange:
        device, remote = self.device, None
        if device.config.remote and self.options.fetch and not backoff.is_waiting(device):
            remote = self._connection.remote(device, self.store)
        return Exchange(device, self.store, remote, self.projects, self._connection.other_refs)

    def _hear_the_old_remote(self) -> None:
        """After `remote URL`, merge what the old one has: a rule or a purge there must not be lost by the move."""
        device = self.device
        if not (old := device.state.value.old_remote) or not self.options.fetch:
            return
        config, problems = device.config, device.findings.problems
        is_same_host = host_of(old) == host_of(config.remote)  # A token in the environment is for the new one.
        with closing(Connection(device.machine if is_same_host else without_token(device.machine))) as connection:
            device.config = config._replace(remote=old)
            try:
                Exchange(device, self.store, connection.remote(device, self.store), self.projects, list).pull()
            finally:
                device.config = config
        device.findings.take_back_problems(lambda problem: problem.stops == "remote" and problem not in problems)
        self.projects.adopt()
        device.state.update(old_remote="")

    def _refuse_another_store(self) -> None:
        """`migrate` stops there, before it has adopted anything for a store that was not meant."""
        if self.options.migrating and isinstance(self.exchange.failure, OtherStoreError):
            raise self.exchange.failure

    def _needs_news_first(self) -> bool:
        """Whether no push will come, a key is to be chosen, or the unsent commits may be replaced."""
        sync, projects = self.device.sync.value, self.projects
        if not self.options.send or self._act or sync.refused or projects.has_newcomers():
            return True
        return may_withdraw(self.store, projects.survey, sync.synced)

    def _let_the_command_act(self) -> None:
        if self._act:
            self._act(self)
            self._act = None  # Not before: a lost race or a damaged store starts it again.
            self.projects.adopt()

    def _purge(self) -> None:
        if self.projects.is_purging():
            from memsync.round.purging import rewrite_history

            rewrite_history(self.projects, self.exchange)
            self.projects.adopt()

    def _erase(self) -> None:
        if self.projects.is_erasing():
            from memsync.round.purging import erase

            self._connection.close()  # An encrypted remote has packs open in the cache, which Windows would not remove.
            erase(self.projects)

    def _tidy(self) -> None:
        device, store = self.device, self.store
        assert store.head is not None
        device.state.update(head=store.head)
        if device.sync.value.purge:
            from memsync.history.epochs import drop_old_history

            drop_old_history(device, store, store.head)
        device.disk.do(store.follow, store.head)
        open_overlaps(store)  # While few commits are new, it is cheap to keep up.

    def _report(self) -> SyncReport:
        device, findings = self.device, self.device.findings
        listed = every_project if self.options.every_project else changed_projects
        return SyncReport(
            problems=findings.problems,
            notices=findings.notices,
            remote=redact(device.config.remote) or None,
            dry_run=device.disk.is_dry,
            projects=tuple(listed(device, self.store, self.projects.survey)),
            committed=tuple(findings.committed.values()),
            received=tuple(findings.received.values()),
            sent=self.exchange.sent,
            overlaps=tuple(sorted(findings.overlaps)),
        )


def run_round(
    machine: Machine,
    options: Options,
    act: Callable[[Round], None] | None = None,
    *,
    before: Callable[[Device, Store], None] | None = None,
    dry_run: bool = False,
    migrated: bool = True,
    wait: float = LOCK_WAIT,
    connection: Connection | None = None,
) -> SyncReport:
    """One round under the lock. `before` may change the settings. A busy store is a problem, not an error."""
    try:
        with opened(machine, dry_run=dry_run, migrated=migrated, wait=wait) as (device, store):
            if before:
                before(device, store)
            return Round(device, store, options, act, connection).run()
    except BusyError as error:
        return SyncReport(problems=(error.problem,), dry_run=dry_run)
