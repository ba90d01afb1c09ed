"""The round. `Round._steps` has its order."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from memsync.config import Machine
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.device.shown import record_secrets
from memsync.errors import BusyError, DamagedError, OtherStoreError
from memsync.handoffs.shelf import Shelf, drop_cache
from memsync.history.commit import Consent, store_folders
from memsync.history.epochs import drop_old_history
from memsync.history.overlaps import open_overlaps
from memsync.history.recovery import resume, set_aside
from memsync.pairs.pair import Pairing
from memsync.projects.adopt import Projects
from memsync.projects.detach import may_withdraw
from memsync.projects.survey import Survey
from memsync.reports import SyncReport
from memsync.round import backoff
from memsync.round.connection import Connection
from memsync.round.erasure import Erasing
from memsync.round.exchange import Exchange, hear_the_old_remote
from memsync.round.gate import Gate
from memsync.round.inputs import inputs
from memsync.round.options import Options
from memsync.round.purge import rewrite_history
from memsync.round.report import record, report_of
from memsync.store.repository import Store

Act = Callable[["Round"], None]


def pairings(device: Device, store: Store, projects: Projects) -> list[Pairing]:
    """Every feature that keeps something outside the store in step on this device, in the order in which they run."""
    found: list[Pairing] = [projects]
    if device.config.ephemeral:
        from memsync.projects.volume import Volume

        found.append(Volume(projects))
    if device.config.brain:
        from memsync.brain.pairs import BrainPairing

        found.append(BrainPairing(device, store))
    if device.config.carry and not device.config.uninstalled:
        from memsync.setup.pairs import SetupPairing

        found.append(SetupPairing(device, store, projects.survey))
    return [*found, Erasing(projects)]  # It comes last, since the others make backups and fill caches.


class Round:
    """One round on an open device. A command that changes history does so in `act`, just before the push."""

    projects: Projects
    exchange: Exchange
    report: SyncReport

    def __init__(
        self,
        device: Device,
        store: Store,
        options: Options,
        act: Act | None = None,
        connection: Connection | None = None,
    ) -> None:
        self.device, self.store, self.options, self._act = device, store, options, act
        self._connection = connection or Connection(device.machine)
        self._made: tuple[object, list[Pairing]] = (None, [])
        self._shelf: Shelf | None = None

    def run(self) -> SyncReport:
        """Do the round. A damaged store is set aside and rebuilt."""
        with closing(self._connection):
            try:
                self._steps()
            except DamagedError as damage:
                if self.device.disk.is_dry:
                    raise
                set_aside(self.device, self.store, damage)
                self._steps()
        return self.report

    def _steps(self) -> None:
        resume(self.device, self.store)
        self._find_projects()
        self._take_in()
        self._commit()
        self._connect()
        self.exchange.until_pushed(self._trade)
        self._tend_handoffs()
        self._tidy()
        self._give_out()
        self._record()

    def _trade(self) -> None:
        """The steps that are taken again if another device pushes first."""
        self._pull()
        self._adopt()
        self._let_the_command_act()
        if self.options.send:
            self.exchange.push()
            rewrite_history(self.projects, self.exchange)

    def _find_projects(self) -> None:
        device, store, options = self.device, self.store, self.options
        manner = {"migrating": options.migrating, "hurried": options.hurried}
        survey = Survey(device, store, options.wanted, options.starting, **manner)
        device.confirmed.update(options.deletions)
        self.projects = Projects(device, store, survey, Consent(options.secrets), take_over=options.take_over)

    def _pairings(self) -> list[Pairing]:
        """They are made again if a command has turned a feature on, or a fetched rule has changed the survey."""
        made_for = (self.device.config, self.projects.survey)
        if made_for != self._made[0]:
            self._made = (made_for, pairings(self.device, self.store, self.projects))
        return self._made[1]

    def _take_in(self) -> None:
        for pairing in self._pairings():
            pairing.take_in()

    def _commit(self) -> None:
        self.projects.commit(store_folders(self.device, self.store))

    def _connect(self) -> None:
        if self.options.fetch:
            hear_the_old_remote(self.projects)
        may_connect = self.options.fetch and not backoff.is_waiting(self.device)
        self.exchange = Exchange(self.projects, self._connection, may_connect=may_connect)

    def _pull(self) -> None:
        """Fetch, merge and check out. `migrate` stops at another store's remote, before it has adopted anything."""
        news_first = self._needs_news_first()
        if self.options.send:
            self.exchange.warm_up(surely=news_first)
        self.exchange.pull(only_for_news=not news_first)
        if self.options.migrating and isinstance(self.exchange.failure, OtherStoreError):
            raise self.exchange.failure
        if self.options.checks_remote:
            self.exchange.refuse_if_public()

    def _needs_news_first(self) -> bool:
        """Whether no push will come, a key is to be chosen, or the unsent commits may be replaced."""
        sync, projects = self.device.sync.value, self.projects
        if not self.options.send or self._act or sync.refused or projects.has_newcomers():
            return True
        return may_withdraw(self.store, projects.survey, sync.synced)

    def _adopt(self) -> None:
        self.projects.adopt()
        for pairing in self._pairings():
            pairing.take_in_late()
        self.projects.commit_touched()

    def _let_the_command_act(self) -> None:
        if self._act:
            self._act(self)
            self._act = None  # Not before: a lost race or a damaged store starts it again.
            self._adopt()

    def shelf(self) -> Shelf | None:
        """The remote's handoffs, if this round has reached it."""
        remote = self._connection.plain
        if not (remote and remote.listed is not None and self.exchange.is_open):
            return None
        self._shelf = self._shelf or Shelf(self.device, remote)
        return self._shelf

    def _tend_handoffs(self) -> None:
        """Deleting costs a connection, so expired ones wait for a round that has had something to do."""
        has_worked = bool(self._shelf or self.exchange.sent or self.device.findings.received)
        if self.device.sync.value.purge:
            drop_cache(self.device)
        if shelf := self.shelf():
            shelf.tend(self.projects.survey, expire=has_worked)

    def _tidy(self) -> None:
        device, store = self.device, self.store
        assert store.head is not None
        self._connection.close()  # An encrypted remote has packs open in the cache, which Windows would not remove.
        device.state.update(head=store.head)
        if device.sync.value.purge:
            drop_old_history(device, store, store.head)
        device.disk.do(store.follow, store.head)
        open_overlaps(store)  # While few commits are new, it is cheap to keep up.

    def _give_out(self) -> None:
        for pairing in self._pairings():
            pairing.give_out()

    def _record(self) -> None:
        device, exchange = self.device, self.exchange
        self.report = report_of(self.projects, sent=exchange.sent, every_project=self.options.every_project)
        contacted = bool(device.config.remote and self.options.fetch)
        device.disk.do(record, device, self.report, contacted=contacted, in_step=exchange.in_step)
        if self.options.names_secrets:
            device.disk.do(record_secrets, device, self.report.problems)


def run_round(
    machine: Machine,
    options: Options,
    act: Act | None = None,
    *,
    before: Callable[[Device, Store], None] | None = None,
    migrated: bool = True,
    connection: Connection | None = None,
    gate: Gate | None = None,
) -> SyncReport:
    """One round under the lock. `before` may change the settings. A busy store is a problem, not an error."""
    try:
        with opened(machine, dry_run=options.dry_run, migrated=migrated, wait=options.wait) as (device, store):
            if before:
                before(device, store)
            round = Round(device, store, options, act, connection)
            report = round.run()
            if gate and not device.has_more_to_do:
                gate.remember(report, partial(inputs, device, store, round.projects.survey))
            return report
    except BusyError as error:
        return SyncReport(problems=(error.problem,), dry_run=options.dry_run)


def preview(device: Device, store: Store, *, fetch: bool = False, every_project: bool = False) -> Round:
    """A round that has run on a device which was opened for a dry run. It shows what the next real one would do."""
    round = Round(device, store, Options(fetch=fetch, every_project=every_project, checks_remote=fetch))
    round.run()
    return round
