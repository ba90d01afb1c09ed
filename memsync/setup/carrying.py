"""Taking in and giving out one part of a set-up, and saying what was left."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from memsync.checkouts.repository import set_excluded
from memsync.device.activity import leave_mark, skills_mark
from memsync.device.device import Device
from memsync.errors import describe
from memsync.layout import is_within
from memsync.notes.blob import ancestors, differing, overlay
from memsync.notes.folder import common_parts, original_of
from memsync.pairs.bases import base_of, has_base, put_back, start_from
from memsync.pairs.outside import read_outside, scan_outside
from memsync.pairs.pair import Side
from memsync.pairs.sync import give_out, held_deletions_problem, take_in
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.setup.arrivals import Arrival, Arrivals, by_unit
from memsync.setup.leaving import ALSO_ELSEWHERE, GITIGNORE, Omitted, Uncarried, ignored, is_among
from memsync.setup.sources import FILES, LOCAL_AGENT_MEMORY, Source, setup_state, sources
from memsync.setup.views import gitignores_in, pair_of
from memsync.store.repository import Store
from memsync.store.trees import is_below
from memsync.wording import plural, quote, some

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
        self._device.findings.problems_of((step, source.folder, source.outside), problems)

    def take_in(self, source: Source) -> bool:
        """Merge what was edited here into the store's folder. Returns whether nothing was held."""
        device, pair = self._device, pair_of(self._device, source)
        with self._reporting(source, "in") as problems:
            if os.path.lexists(source.locate()):
                self._keep_out_of_git(source)
            (outcome,) = take_in(device, [pair])
            self._take_back(source, Side({}, outcome.left))
            problems += self._say_what_is_left(source, outcome.left)
            if outcome.held:
                count = plural(len(outcome.held), "part" if source.file else "file")
                problems.append(held_deletions_problem(self._shown(source), count))
        return not problems

    def _take_back(self, source: Source, left: Side) -> None:
        """Drop from the store's folder what was taken in and held, if it has since become this device's alone."""
        device, pair, committed = self._device, pair_of(self._device, source), self._store.files(source.folder)
        on_disk = device.scan(source.folder).files if left.unread else committed
        if paths := [path for path in differing(committed, on_disk) if isinstance(left.hidden(path), Uncarried)]:
            base = base_of(device, pair)
            sent = common_parts(committed, {path: base.files[path] for path in paths if path in base.files})
            start_from(device, pair, overlay(base.files, {path: sent.get(path) for path in paths}), base.held)
            device.change(source.folder, on_disk, overlay(on_disk, {path: committed.get(path) for path in paths}))

    def _keep_out_of_git(self, source: Source) -> None:
        if source.project:
            path = source.file or f"{LOCAL_AGENT_MEMORY}/"
            self._device.disk.do(set_excluded, source.project, path, True, _EXCLUDE_NOTE)

    def _say_what_is_left(self, source: Source, left: Mapping[str, str]) -> list[Problem]:
        """What stays here by design gets one notice, once. Anything else is a problem until it is put right."""
        problems, notices = [], []
        for path, reason in sorted(left.items()):
            shown = self._shown(source, path)
            if isinstance(reason, Omitted) or (path and any(top in left for top in ("", *ancestors(path)))):
                continue
            if isinstance(reason, Uncarried):
                remedy = f"`memsync carry {quote(shown)}` unites the two." if reason is ALSO_ELSEWHERE else ""
                notices.append(Problem("not-carried", shown, f"it is {reason}, so it is not carried", remedy))
            else:
                remedy = "It was left as it is, on this device only. Put that right, then run `memsync sync`."
                problems.append(Problem("held", shown, f"held: {reason}", remedy))
        self.tell_once(source.folder, notices)
        return problems

    def tell_once(self, topic: str, notices: list[Problem]) -> None:
        """Give those of a topic's notices that were not among them the last time."""
        state = setup_state(self._device)
        known = set(state.value.told.get(topic, ()))
        for notice in (notice for notice in notices if notice.subject not in known):
            self._device.findings.notice(notice)
        told = {**state.value.told, topic: tuple(notice.subject for notice in notices)}
        state.update(told={name: subjects for name, subjects in told.items() if subjects})

    def give_out(self, source: Source) -> tuple[list[str], bool]:
        """Apply the units that may apply. Returns those that need a person, and whether all the rest is done."""
        device, arrivals, outside = self._device, list[Arrival](), Side({})
        with self._reporting(source, "out") as problems:
            arrivals = self._arrivals.of(source)
            kept_back = {arrival.name: "it waits" for arrival in arrivals if arrival.reason or arrival.is_busy}
            if applying := [arrival for arrival in arrivals if arrival.name not in kept_back]:
                self._keep_out_of_git(source)
                source = self._make_way(source, applying)
            pair = pair_of(device, source)
            outside = read_outside(pair, scan_outside(device, pair))
            unchanged = Side({}, {**outside.unread, **kept_back})
            given = {p: blob for p, blob in self._store.files(source.folder).items() if not unchanged.hidden(p)}
            left = give_out(device, pair, lambda: unchanged._replace(files=given)).left
            remedy = "The other devices keep it, and every `memsync sync` tries again."
            problems += [
                Problem("skipped", self._shown(source, p), f"not applied: {why}", remedy) for p, why in left.items()
            ]
            if not left:
                self._note_applied(source, applying)
        waiting = [arrival.path for arrival in arrivals if arrival.reason]
        disputed = filter(None, map(original_of, self._store.files(source.folder)))
        waiting += [self._shown(source, path) for path in disputed if not isinstance(outside.hidden(path), Uncarried)]
        return list(dict.fromkeys(waiting)), not problems and not any(arrival.is_busy for arrival in arrivals)

    def _make_way(self, source: Source, applying: list[Arrival]) -> Source:
        """Record what some units are about to change in what this device sends, and give the source as it is then.

        A file that arrives is carried from now on. One that a `.gitignore` has kept here stays here, whatever
        another device does to that.
        """
        device = self._device
        changes = {path: each.new.get(path) for each in applying for path in differing(each.here, each.new)}
        if rules := {path: blob for path, blob in changes.items() if posixpath.basename(path) == GITIGNORE}:
            scan = source.scan(device)
            before = gitignores_in(scan)
            after = {path: data for path, data in before.items() if path not in rules}
            after |= {path: blob.data for path, blob in rules.items() if blob}
            # A new one can lift a rule above it. It vouches for nothing, since it may fail to be written.
            kept = ignored(scan.paths, after) & ignored(scan.paths, {p: after[p] for p in after.keys() & before.keys()})
            if exposed := sorted(ignored(scan.paths, before) - kept):
                shown = [self._shown(source, path) for path in exposed]
                device.configure(carry_skip=tuple(dict.fromkeys((*device.config.carry_skip, *shown))))
                cause = f"another device's change to a {GITIGNORE} would have sent it, so it is now skipped here"
                device.findings.notice(
                    Problem("not-carried", some(shown), cause, "`memsync carry --unskip` ends that.")
                )
                source = source._replace(skipped=(*source.skipped, *exposed))
        if source.kind == FILES:
            new = [path for path, blob in changes.items() if blob and not is_among(path, source.chosen)]
            device.configure(carry_paths=(*device.config.carry_paths, *new))
            source = source._replace(chosen=(*source.chosen, *new))
        return source

    def _note_applied(self, source: Source, applied: list[Arrival]) -> None:
        """An approval serves once, or whoever can push could bring back what has since been tightened."""
        device, state, paths = self._device, setup_state(self._device), {arrival.path for arrival in applied}
        state.update(approved={path: digest for path, digest in state.value.approved.items() if path not in paths})
        if source.kind == FILES:  # A later file of the same name is another one, which nobody has chosen.
            gone = {arrival.name for arrival in applied if not arrival.new}
            device.configure(carry_paths=tuple(path for path in device.config.carry_paths if path not in gone))
        if applied and source.kind in ("skills", "commands"):
            device.disk.do(leave_mark, skills_mark(device.layout))

    def approve(self, arrivals: list[Arrival]) -> None:
        """Let exactly these units apply, the next time that they are given out."""
        state = setup_state(self._device)
        state.update(approved={**state.value.approved, **{arrival.path: arrival.digest for arrival in arrivals}})

    def unskip(self, location: str) -> None:
        """Prepare for a path to be carried again. What was deleted here meanwhile comes back, and goes nowhere else."""
        device = self._device
        for source in sources(device, self._store, self._survey):
            top = "" if is_within(source.locate(), location) else source.path_of(location)
            if top is not None and has_base(device, pair := pair_of(device, source._replace(skipped=()))):
                outside = read_outside(pair, scan_outside(device, pair)).files
                base = base_of(device, pair, outside)
                kept = {path: blob for path, blob in base.files.items() if path in outside or not is_below(path, top)}
                start_from(device, pair, kept, tuple(path for path in base.held if path in kept))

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
