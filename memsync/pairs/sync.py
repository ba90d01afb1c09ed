"""Keeping pairs in step: scan, plan, apply."""

import filecmp
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial

from memsync.device.device import Device
from memsync.disk import atomic
from memsync.disk.moving import copy_file
from memsync.disk.names import TOO_LARGE
from memsync.disk.scan import ODD_NAME, SYMLINK, Scan
from memsync.errors import describe
from memsync.notes.blob import Files
from memsync.pairs.apply import Outcome, apply
from memsync.pairs.base import BaseFile
from memsync.pairs.bases import find_again_from
from memsync.pairs.outside import read_outside, scan_outside
from memsync.pairs.pair import Pair, Side
from memsync.pairs.plan import Base, Direction, Plan, plan, unfinished
from memsync.reports import Problem
from memsync.wording import quote

_AT_ONCE = 250  # Pairs. Their notes are all in memory.


def take_in(device: Device, pairs: Sequence[Pair]) -> list[Outcome]:
    """Merge what changed outside into each pair's inside."""
    outcomes: list[Outcome] = []
    for start in range(0, len(pairs), _AT_ONCE):
        device.progress("Copying", start, len(pairs))
        steps = [_Step(device, pair, Direction.IN) for pair in pairs[start : start + _AT_ONCE]]
        outcomes += _take_steps(device, steps)
    return outcomes


def is_taken_in(device: Device, pair: Pair) -> bool:
    """Whether a pair's outside is known to be just as it was when all of it was last taken in."""
    return _Step(device, pair, Direction.IN).is_settled


def give_out(device: Device, pair: Pair, inside: Callable[[], Side], version: object = None) -> Outcome:
    """Bring a pair's outside up to what `inside` gives. That is not asked for while its `version` stays the same."""
    return _take_steps(device, [_Step(device, pair, Direction.OUT, inside, version)])[0]


def _take_steps(device: Device, steps: list["_Step"]) -> list[Outcome]:
    try:
        find_again_from(device, [(step.pair, step.outside.files) for step in steps if step.needs_a_base])
    except OSError as error:
        return [Outcome({"": describe(error)})] * len(steps)
    plans = {step: found for step in steps if (found := step.plan())}
    try:
        outcomes = apply(device, list(plans.values()))
    except OSError as error:
        outcomes = [Outcome({"": describe(error)})] * len(plans)
    for step, outcome in zip(plans, outcomes, strict=True):
        step.outcome = outcome
    return [step.finish() for step in steps]


def _scan_inside(device: Device, pair: Pair) -> Side:
    scan = device.disk.scan(pair.inside, kind=pair.kind.folder)
    return Side(scan.files, scan.unread)


class _Step:
    """One pair, in one direction. While neither folder nor the base changes, it costs one scan of the outside."""

    def __init__(
        self,
        device: Device,
        pair: Pair,
        direction: Direction,
        inside: Callable[[], Side] | None = None,
        version: object = (),
    ) -> None:
        self._device, self.pair, self._direction, self._version = device, pair, direction, version
        self._inside = cache(inside or partial(_scan_inside, device, pair))
        self._base, self._scan = BaseFile(device, pair), scan_outside(device, pair)
        self._key = f"{direction.value} {os.path.basename(self._base.path)}"
        self.is_settled = (stamp := self._stamp()) is not None and device.cache.get("pairs", self._key) == stamp
        self.outcome = Outcome()

    @cached_property
    def outside(self) -> Side:
        """The outside's files, read once."""
        return read_outside(self.pair, self._scan)

    def _stamp(self) -> object:
        stamps = (self._scan.stamp, self._base.stamp(), self._version)
        return None if None in stamps else stamps

    @property
    def needs_a_base(self) -> bool:
        """Whether its base has to be found again first."""
        return not self.is_settled and not self._scan.missing and self._base.is_in_doubt()

    def plan(self) -> Plan | None:
        """What there is to do, once what a killed run began is finished."""
        if self.is_settled:
            return None
        try:
            base, outside = self._resume(), self.outside
            # Taking in needs the inside only to translate a view, so the usual view never asks for it.
            inside = self._inside() if self._direction is Direction.OUT or self.pair.view.translates else Side({})
            may_delete = self._device.may_delete(self.pair.whole)
            found = plan(self.pair, self._direction, base, outside, inside, allow_deletes=may_delete)
            if may_delete:  # The commit has a guard of its own.
                self._device.confirmed.add(self.pair.inside)
        except OSError as error:
            self.outcome = Outcome({"": describe(error)})
            return None
        self.outcome = Outcome(found.left, found.new.held)
        return found if found.before != found.after or found.new != base or self._base.is_stale else None

    def _resume(self) -> Base:
        def shown() -> Files:
            return self.pair.view.show(self._inside().files)

        if proposed := self._base.proposed(self.outside.files, shown):
            direction, target = proposed
            base = self._base.load(self.outside.files, shown)
            rest = unfinished(self.pair, direction, base, target, self.outside, self._inside())
            apply(self._device, [rest], again=True)
            self._scan = scan_outside(self._device, self.pair)
            del self.outside
        return self._base.load(self.outside.files, shown)

    def finish(self) -> Outcome:
        """The outcome, with what could not be read."""
        if self.is_settled:
            return self.outcome
        left = dict(self.outcome.left)
        if self.pair.kind.is_native:
            left |= self._copy_unsynced()
        elif self._direction is Direction.IN:
            left |= self.outside.unread
        is_settled = not (left or self.outcome.held or self.outside.unread)
        self._device.cache.put("pairs", self._key, self._stamp() if is_settled else None)
        return self.outcome._replace(left=left)

    def _copy_unsynced(self) -> dict[str, str]:
        source, destination = self._scan, self.pair.inside
        if self._direction is Direction.OUT:
            source, destination = self._device.disk.scan(self.pair.inside), self.pair.outside
        left = {}
        for path in source.unread:
            try:
                if why := _copy(self._device, source, path, os.path.join(destination, *path.split("/"))):
                    left[path] = why
            except OSError as error:
                left[path] = describe(error)
        return left


def _copy(device: Device, scan: Scan, path: str, target: str) -> str | None:
    """Copy a link, a large file or an oddly named one. Returns why not, for anything else that a scan left unread."""
    source, reason = scan.locate(path), scan.unread[path]
    if reason not in (SYMLINK, TOO_LARGE) and not (reason == ODD_NAME and os.path.isfile(source)):
        return reason
    if os.path.lexists(target):
        with suppress(OSError):
            if (os.path.islink(source) and os.path.islink(target)) or filecmp.cmp(source, target):
                return None
        return f"{reason}, and another file has its name"
    if reason == SYMLINK:
        real, inside = os.path.realpath(source), os.path.realpath(scan.folder) + os.sep
        device.disk.do(atomic.make_folder, os.path.dirname(target))
        device.disk.do(os.symlink, os.readlink(source) if real.startswith(inside) else real, target)
    else:
        device.disk.do(copy_file, source, target)
    return None


def held_deletions_problem(subject: str, count: str) -> Problem:
    """The report on deletions that the guard holds."""
    remedy = (
        f"Run `memsync restore {quote(subject)}` to undo that, or `memsync sync --allow-deletes` to delete everywhere."
    )
    return Problem("deletions", subject, f"held: {count} vanished at once", remedy)
