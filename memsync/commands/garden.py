"""`garden`: scan under the store's lock, ask the model without it, then commit in a round."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest

from memsync.claude import headless
from memsync.claude.headless import Failure
from memsync.claude.paths import is_directory_name
from memsync.claude.transcripts import working_directory
from memsync.config import Machine
from memsync.device.activity import current_claude_dir
from memsync.device.device import Device
from memsync.device.opening import opened, take_lock
from memsync.disk import atomic
from memsync.disk.disk import Disk
from memsync.errors import BusyError, MemsyncError
from memsync.garden import prompt
from memsync.garden.changes import apply_changes
from memsync.garden.commit import commit_answers, dropped_problem
from memsync.garden.read import Reading, read_transcripts
from memsync.garden.scan import Plot, Unread, scan
from memsync.garden.state import SUSPECT, GardenState, blamed
from memsync.projects.places import Placer
from memsync.reports import Change, Problem, Report, SyncReport
from memsync.round.options import Options
from memsync.round.steps import Round, run_round
from memsync.wording import plural

_FAILURES_IN_A_PROJECT = 2
_SMALLEST_BUDGET = 1e-6


@dataclass(frozen=True)
class GardenCall:
    """One call to the model or, in a dry run, one that would be made. `size` is its prompt's, in bytes."""

    project: str
    transcripts: tuple[str, ...]
    size: int
    cost_usd: float = 0.0
    answered: bool = False


@dataclass(frozen=True, kw_only=True)
class GardenReport(Report):
    """`commit` holds the `changes`. `waiting` names the projects that have more for the next run."""

    dry_run: bool
    model: str
    calls: tuple[GardenCall, ...]
    cost_usd: float
    changes: tuple[Change, ...]
    commit: str | None
    waiting: tuple[str, ...]


def run_garden(
    machine: Machine, *, dry_run: bool = False, announce: Callable[[Problem], None] | None = None
) -> GardenReport:
    """Distil finished conversations into notes, through the `claude` on the machine's PATH. This spends money or quota.

    A credential that is billed by use is given to `announce` before the first call, or else is among the notices.
    """
    with opened(machine, dry_run=True) as (device, _), ExitStack() as stack:
        if not dry_run:
            if (lock := take_lock(device.layout, "garden.lock")) is None:  # Two runs would both pay for one text.
                raise BusyError("busy", "garden", "another run is at work", "Try again when it has finished.")
            stack.callback(lock.release)
        return _Run(device, dry_run, announce).run()


class _Run:
    """`device` gives the settings only. The store is reached through rounds."""

    def __init__(self, device: Device, dry_run: bool, announce: Callable[[Problem], None] | None) -> None:
        self._machine, self._layout, self._config = device.machine, device.layout, device.config
        disk = device.disk if dry_run else Disk(device.cache, device.machine.clock)
        self._dry_run, self._state = dry_run, GardenState(device.layout, disk)
        self._plots: list[Plot] = []
        self._calls: list[GardenCall] = []
        self._changes: list[Change] = []
        self._commit: str | None = None
        self._problems: list[Problem] = []
        self._notices: list[Problem] = []
        self._announce = announce or self._notices.append
        self._waiting: set[str] = set()
        self._failures: Counter[str] = Counter()
        self._stopped = False
        self._named: set[str] = set()  # The config directories whose payer has been named.
        self._setup: Problem | None = None

    def run(self) -> GardenReport:
        rounds = [self._round(self._finish_and_scan)]
        for plot, transcripts in _jobs(self._plots):
            self._machine.progress("Distilling", 0, 1)
            self._tend(plot, transcripts)
        if self._plots and self._state.answers():
            rounds.append(self._round(self._commit_answers))
        if self._setup and not (self._changes or any(call.answered or call.cost_usd for call in self._calls)):
            raise MemsyncError(self._setup.kind, self._setup.subject, self._setup.cause, self._setup.remedy)
        if self._state.answers():
            cause = "the model's answers are saved, but not yet committed"
            self._problems.append(Problem("uncommitted", "garden", cause, "Run `memsync garden` again."))
        return GardenReport(
            problems=tuple(dict.fromkeys((*self._problems, *rounds[-1].problems))),
            notices=tuple(dict.fromkeys((*self._notices, *(n for report in rounds for n in report.notices)))),
            dry_run=self._dry_run,
            model=self._config.garden_model,
            calls=tuple(self._calls),
            cost_usd=self._spent,
            changes=tuple(self._changes),
            commit=self._commit,
            waiting=tuple(sorted(self._waiting)),
        )

    def _round(self, act: Callable[[Round], None]) -> SyncReport:
        # A directory that has no memory yet is adopted only once there is a note for it.
        wanted = [self._layout.expand(answer.place) for answer in self._state.answers()]
        return run_round(self._machine, Options(fetch=not self._dry_run, dry_run=self._dry_run, wanted=wanted), act)

    def _finish_and_scan(self, round: Round) -> None:
        self._commit_answers(round)
        self._plots = scan(round.device, round.store, round.projects.survey, self._state)

    def _commit_answers(self, round: Round) -> None:
        changes, problems = commit_answers(round.device, round.store, round.projects.survey, self._state)
        self._changes += changes
        self._problems += problems
        if changes and not self._dry_run:
            self._commit = round.store.head

    @property
    def _spent(self) -> float:
        return sum(call.cost_usd for call in self._calls)

    def _may_call(self, plot: Plot) -> bool:
        # Claude Code checks a budget only after a request, and then withholds the answer. So leave room for one.
        needed = max([_SMALLEST_BUDGET, *(call.cost_usd for call in self._calls)])
        affordable = self._config.garden_budget_usd - self._spent >= needed
        allowed = len(self._calls) < self._config.garden_max_calls
        return affordable and allowed and not self._stopped and self._failures[plot.place] < _FAILURES_IN_A_PROJECT

    def _tend(self, plot: Plot, transcripts: list[Unread]) -> None:
        """At most one call."""
        if not self._may_call(plot):
            self._waiting.add(plot.name)
            return
        # A run can take many minutes, and an `ignore` counts from the moment that it is given.
        with opened(self._machine, dry_run=True) as (device, store):
            placer = Placer(device, store)
            if placer.place(self._layout.expand(plot.place)).excluded:
                return
            is_ignored = _ignored_by(placer, [self._layout.expand(unread.path) for unread in transcripts])
            reading = read_transcripts(self._layout, transcripts, plot.seen, is_ignored)
        self._problems += reading.problems
        self._notices += reading.notices
        if reading.full:
            self._waiting.add(plot.name)
        if reading.lines:
            self._call(plot, reading, self._account(transcripts[0].claude_dir))
        else:
            self._state.set_marks(reading.marks)

    def _account(self, claude_dir: str) -> dict[str, str]:
        """The environment in which `claude` uses a config directory's own account."""
        folder, environ = self._layout.expand(claude_dir), self._machine.environ
        if os.path.realpath(folder) == os.path.realpath(current_claude_dir(self._machine)):
            return {**environ, **({"CLAUDE_CONFIG_DIR": folder} if self._machine.claude_dir else {})}
        return headless.without_login(environ) | ({} if claude_dir == "~/.claude" else {"CLAUDE_CONFIG_DIR": folder})

    def _call(self, plot: Plot, reading: Reading, environ: Mapping[str, str]) -> None:
        config = self._config
        text = prompt.build_prompt(plot.memory, plot.overlaps, reading.lines, allow_global=config.garden_global)
        paths, size = tuple(unread.path for unread in reading.spoken), len(text.encode(errors="replace"))
        self._name_payer(environ)
        if self._dry_run:
            self._calls.append(GardenCall(plot.name, paths, size))
            return
        schema, budget = prompt.schema(allow_global=config.garden_global), config.garden_budget_usd - self._spent
        atomic.make_folder(directory := os.path.join(self._layout.cache, "garden"))
        self._state.update(called={**self._state.value.called, plot.place: self._machine.clock()})
        question = headless.Question(prompt.ROLE, text, schema, config.garden_model, budget)
        reply = headless.ask(question, environ, directory)
        changes = reply.answer if isinstance(reply.answer, Failure) else reply.answer.get("changes")
        if isinstance(changes, list):
            self._keep(plot, reading, changes)
        elif isinstance(changes, Failure):
            self._fail(plot, reading, changes)
        else:
            self._fail(plot, reading, Failure("request", "the model's answer has no list of changes"))
        self._calls.append(GardenCall(plot.name, paths, size, reply.cost_usd, isinstance(changes, list)))

    def _name_payer(self, environ: Mapping[str, str]) -> None:
        claude_dir = environ.get("CLAUDE_CONFIG_DIR") or self._layout.expand("~/.claude")
        if claude_dir in self._named:
            return
        self._named.add(claude_dir)
        for credential in headless.billed_credentials(environ, claude_dir):
            cause = f"it is set, so calls are billed by use, up to about ${self._config.garden_budget_usd:.2f} a run"
            self._announce(Problem("billed", credential, cause, "Unset it to use a Claude subscription instead."))

    def _keep(self, plot: Plot, reading: Reading, changes: list[object]) -> None:
        """Save an answer for the commit, and show it to this run's later calls."""
        now = self._machine.clock()
        applied = apply_changes(plot.memory, changes, now, allow_global=self._config.garden_global)
        if applied.memory == plot.memory:  # There is no commit to wait for.
            self._problems += [dropped_problem(plot.name, dropped) for dropped in applied.dropped]
            self._state.set_marks(reading.marks)
            return
        self._state.add_answer(plot.place, changes, reading.marks)
        for scope, files in applied.memory.items():
            plot.memory[scope].update(files)

    def _fail(self, plot: Plot, reading: Reading, failure: Failure) -> None:
        self._waiting.add(plot.name)
        self._stopped = failure.blame in ("setup", "budget")
        if failure.blame == "setup":
            self._setup = Problem("claude", "garden", failure.cause, failure.remedy)
            self._problems.append(self._setup)
            return
        cause = f"{plural(len(reading.spoken), 'conversation')} not distilled: {failure.cause}"
        self._problems.append(Problem("call", plot.name, cause, failure.remedy))
        self._failures[plot.place] += _FAILURES_IN_A_PROJECT if failure.blame == "outage" else 1
        if failure.blame != "budget" or not self._calls:  # Or else it only came late in the run.
            alone, now = len(reading.spoken) == 1, self._machine.clock()
            self._state.set_marks({u.path: blamed(u.mark, failure.blame, alone=alone, now=now) for u in reading.spoken})


def _ignored_by(placer: Placer, transcripts: list[str]) -> Callable[[str], bool]:
    """Whether what these conversations said in a directory must stay here."""
    starts = cache(lambda: set(filter(None, map(working_directory, transcripts))))
    return cache(lambda path: is_directory_name(path) and placer.against_conversation(path, starts) is not None)


def _jobs(plots: list[Plot]) -> Iterator[tuple[Plot, list[Unread]]]:
    """Each call's project and transcripts. Every project has its first call before any has a second."""
    queues = [[(plot, batch) for batch in _batches(plot.transcripts) if batch] for plot in plots]
    for jobs in zip_longest(*queues):
        yield from filter(None, jobs)


def _batches(transcripts: list[Unread]) -> Iterator[list[Unread]]:
    """A project's transcripts by call: normally one for each config directory, since each may be another account's.

    Those that keep failing are set apart and halved at each run, until the one at fault is alone.
    """
    for account in dict.fromkeys(unread.claude_dir for unread in transcripts):
        own = [unread for unread in transcripts if unread.claude_dir == account]
        yield [unread for unread in own if unread.mark.blame < SUSPECT]
        for blame in sorted({unread.mark.blame for unread in own if unread.mark.blame >= SUSPECT}):
            same = [unread for unread in own if unread.mark.blame == blame]
            yield from (same[len(same) // 2 :], same[: len(same) // 2])
