"""Taking in and giving out one part of a set-up, and saying what was left."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from memsync.checkouts.repository import set_excluded
from memsync.device.activity import leave_mark, skills_mark
from memsync.device.device import Device
from memsync.disk.scan import INSTALLED
from memsync.errors import describe
from memsync.notes.folder import original_of
from memsync.pairs.bases import base_of, put_back
from memsync.pairs.pair import Side
from memsync.pairs.sync import give_out, held_deletions_problem, take_in
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.setup.arrivals import Arrival, Arrivals, by_unit
from memsync.setup.sources import LOCAL_AGENT_MEMORY, Source, setup_state, sources
from memsync.setup.views import ANOTHER_TOOLS, pair_of
from memsync.store.repository import Store
from memsync.store.trees import kind_of
from memsync.wording import plural, some

_EXCLUDE_NOTE = b"# memsync: this is yours alone, and syncs with your Claude Code set-up\n"


class Carrying:
    """The set-up of one device, during one step of a round."""

    def __init__(self, device: Device, store: Store, survey: Survey) -> None:
        self._device, self._store, self._survey = device, store, survey
        self._arrivals = Arrivals(device, store, survey)

    def _shown(self, source: Source, path: str = "") -> str:
        return self._device.layout.shorten(source.locate(path))

    @contextmanager
    def _reporting(self, source: Source, step: str) -> Iterator[list[Problem]]:
        problems: list[Problem] = []
        try:
            yield problems
        except OSError as error:
            problems.append(Problem("held", self._shown(source), describe(error), "Run `memsync sync` again."))
        self._device.findings.problems_of((step, source), problems)

    def take_in(self, source: Source) -> bool:
        """Merge what was edited here into the store's folder. Returns whether nothing was held."""
        device, pair = self._device, pair_of(self._device, source)
        with self._reporting(source, "in") as problems:
            if os.path.lexists(source.locate()):
                self._keep_out_of_git(source)
            (outcome,) = take_in(device, [pair])
            problems += self._say_what_is_left(source, outcome.left)
            if outcome.held:
                count = plural(len(outcome.held), "part" if source.file else "file")
                problems.append(held_deletions_problem(self._shown(source), count))
        return not problems

    def _keep_out_of_git(self, source: Source) -> None:
        if source.project:
            path = source.file or f"{LOCAL_AGENT_MEMORY}/"
            self._device.disk.do(set_excluded, source.project, path, True, _EXCLUDE_NOTE)

    def _say_what_is_left(self, source: Source, left: Mapping[str, str]) -> list[Problem]:
        """Another tool's files get one notice, once. Anything else is a problem until it is put right."""
        state, unit_of = setup_state(self._device), kind_of(source.folder).unit_of
        problems, others = [], []
        for path, reason in sorted(left.items()):
            is_in_unit, shown = unit_of(path) != path, self._shown(source, path)
            if (is_in_unit and (unit_of(path) in left or reason == INSTALLED)) or (path and "" in left):
                continue
            if not reason.endswith(ANOTHER_TOOLS):
                remedy = "It was left as it is, on this device only. Put that right, then run `memsync sync`."
                problems.append(Problem("held", shown, f"held: {reason}", remedy))
                continue
            others.append(shown)
            if shown not in state.value.told.get(source.folder, ()):
                self._device.findings.notice(Problem("not-carried", shown, f"it is {reason}, so it is not carried"))
        told = {**state.value.told, source.folder: tuple(others)}
        state.update(told={folder: paths for folder, paths in told.items() if paths})
        return problems

    def give_out(self, source: Source) -> tuple[list[str], bool]:
        """Apply the units that may apply. Returns those that need a person, and whether all the rest is done."""
        device, pair, arrivals = self._device, pair_of(self._device, source), list[Arrival]()
        files = self._store.files(source.folder)
        with self._reporting(source, "out") as problems:
            arrivals = self._arrivals.of(source)
            kept_back = {arrival.name: "it waits" for arrival in arrivals if arrival.reason or arrival.is_busy}
            if len(kept_back) < len(arrivals):
                self._keep_out_of_git(source)
            given = {path: blob for path, blob in files.items() if pair.kind.folder.unit_of(path) not in kept_back}
            left = give_out(device, pair, lambda: Side(given, kept_back)).left
            remedy = "The other devices keep it, and every `memsync sync` tries again."
            problems += [
                Problem("skipped", self._shown(source, p), f"not applied: {why}", remedy) for p, why in left.items()
            ]
            if not left:
                self._note_applied(source, [arrival for arrival in arrivals if arrival.name not in kept_back])
        waiting = [arrival.path for arrival in arrivals if arrival.reason]
        waiting += [self._shown(source, original) for original in filter(None, map(original_of, files))]
        return list(dict.fromkeys(waiting)), not problems and not any(arrival.is_busy for arrival in arrivals)

    def _note_applied(self, source: Source, applied: list[Arrival]) -> None:
        """An approval serves once, or whoever can push could bring back what has since been tightened."""
        device, state, paths = self._device, setup_state(self._device), {arrival.path for arrival in applied}
        state.update(approved={path: digest for path, digest in state.value.approved.items() if path not in paths})
        if applied and source.kind in ("skills", "commands"):
            device.disk.do(leave_mark, skills_mark(device.layout))

    def approve(self, arrivals: list[Arrival]) -> None:
        """Let exactly these units apply, the next time that they are given out."""
        state = setup_state(self._device)
        state.update(approved={**state.value.approved, **{arrival.path: arrival.digest for arrival in arrivals}})

    def put_back(self, top: str) -> int:
        """Have the files at or below a path of the store written again, if their deletion is held. Returns how many."""
        device, count = self._device, 0
        for source in sources(device, self._store, self._survey):
            pair = pair_of(device, source)
            base = base_of(device, pair)
            if paths := put_back(device, pair, top):
                # This device had them a moment ago, so they need no approval.
                units, names = by_unit(pair.kind.folder, base.files), set(map(pair.kind.folder.unit_of, paths))
                stored = by_unit(pair.kind.folder, self._store.files(source.folder))
                same = [name for name in names if name in stored and stored[name] == units.get(name)]
                self.approve([Arrival(source, name, self._shown(source, name), {}, stored[name]) for name in same])
                device.findings.notice(Problem("restored", self._shown(source), f"brought back {some(paths)}"))
                self.take_in(source)
                count += len(paths)
        return count
