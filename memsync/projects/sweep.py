"""Sweeping into the store what is written to the folders that it has replaced, and retiring those to `backups/`."""

import os
from contextlib import suppress

from memsync.device.activity import conversation_mark
from memsync.device.device import Device
from memsync.disk import atomic
from memsync.history.checkout import vacated_pair
from memsync.keys.meta import Meta
from memsync.keys.names import fold
from memsync.layout import is_within
from memsync.notes.blob import is_note
from memsync.pairs.bases import hand_over, has_base, put_back
from memsync.pairs.pair import Pair
from memsync.pairs.sync import held_deletions_problem, take_in
from memsync.projects import pointers
from memsync.projects.detach import reattach
from memsync.projects.folders import native_pair, report, retire
from memsync.projects.places import Place, attached
from memsync.projects.pointers import holding_back_only
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.wording import plural, some


class Sweeper:
    """One round's sweeps. `take_over` includes the folders that another tool's pointers name."""

    def __init__(self, device: Device, store: Store, *, take_over: bool) -> None:
        self._device, self._store, self.take_over = device, store, take_over
        # For each pair taken in during this round, by its outside and id, whether all of it is in the store.
        self.swept: dict[tuple[str, str], bool] = {}
        self.holding: list[Pair] = []  # Those in which the guard holds deletions.

    def sweep(self, survey: Survey) -> None:
        """Take in each folder that this round has not taken in yet."""
        device, pairs = self._device, []
        for pair in self._pairs(survey):
            real = os.path.realpath(pair.outside)
            if real == pair.inside:
                self.swept[pair.outside, pair.id] = True
            elif (pair.outside, pair.id) not in self.swept and not is_within(device.layout.store, real):
                pairs.append(pair)
        for pair, outcome in zip(pairs, take_in(device, pairs), strict=True):
            self.swept[pair.outside, pair.id] = not outcome.left
            report(device, pair.outside, outcome.left, "not copied to the store")
            self._hold(pair, outcome.held)
            owners = survey.owners.get(pair.outside, [])
            if len(owners) > 1 and any(not owner.points_at for owner in owners):
                cause = f"{' and '.join(owner.id for owner in owners)} shared it, so each has its own copy of the notes"
                device.findings.notice(Problem("shared-native", device.layout.shorten(pair.outside), cause))

    def _hold(self, pair: Pair, held: tuple[str, ...]) -> None:
        shown = self._device.layout.shorten(pair.outside)
        problems = [held_deletions_problem(shown, plural(sum(map(is_note, held)), "note"))] if held else []
        self._device.findings.problems_of(("deletions", pair.outside, pair.id), problems)
        self.holding = [*(each for each in self.holding if each != pair), *[pair] * bool(held)]

    def put_back(self, top: str) -> int:
        """Undo the deletions that are held in folders swept to, at or below a path of the store. Returns how many."""
        count = 0
        for pair in self.holding:
            if paths := put_back(self._device, pair, top):
                subject = self._device.layout.shorten(pair.outside)
                self._device.findings.notice(Problem("restored", subject, f"brought back {some(paths)}"))
                self._hold(pair, take_in(self._device, [pair])[0].held)
                count += len(paths)
        return count

    def is_swept(self, place: Place) -> bool:
        """Whether no sweep has left anything of a place behind."""
        return all(self.swept.get((source, self.pair(place, source).id), True) for source in self._sources(place))

    def pair(self, place: Place, source: str) -> Pair:
        """The pair of one of the folders that a place is swept from."""
        return native_pair(self._device, place, source, self._store.meta.folder(place.key or place.natural.key))

    def _pairs(self, survey: Survey) -> list[Pair]:
        device, meta = self._device, self._store.meta
        vacated = [vacated_pair(device, old, new) for old, new in meta.vacated().items() if old not in survey.detached]
        pairs = [pair for pair in vacated if os.path.isdir(pair.outside)]
        for place, key in attached(survey.places):
            if place.remembered.detached:
                reattach(device, self._store, place, meta.folder(key))
            if self.take_over and (foreign := pointers.foreign_pointer(device, place)) and foreign.target:
                place.remember(
                    imports=tuple(sorted({*place.remembered.imports, device.layout.shorten(foreign.target)}))
                )
            if place.predecessor and place.predecessor.key and not place.points_at:
                self._leave_out_old_notes(place, place.predecessor)
            pairs += [
                self.pair(place, source)
                for source in self._sources(place)
                if self._may_be_writing(survey, place, source)
            ]
        return pairs

    def _leave_out_old_notes(self, place: Place, predecessor: Place) -> None:
        """Start a new project from what a deleted one was given, so that it takes only what was written since."""
        for native in place.natives:
            if not has_base(self._device, new := self.pair(place, native)):
                hand_over(self._device, self.pair(predecessor, native), new)

    def _sources(self, place: Place) -> list[str]:
        return [*place.natives, *map(self._device.layout.expand, place.remembered.imports)]

    def _may_be_writing(self, survey: Survey, place: Place, source: str) -> bool:
        """Of the places that share a native folder, one that has moved on takes nothing more from it."""
        owners = survey.owners.get(source, [])
        if len(owners) < 2:
            return True
        writers = [o for o in owners if not o.points_at or has_base(self._device, self.pair(o, source))]
        return place in writers or not writers


def retire_replaced(device: Device, store: Store, survey: Survey, sweeper: Sweeper) -> None:
    """Retire native folders, those taken over from another tool, and those that a link has vacated."""
    meta = store.meta
    for native, owners in list(survey.owners.items()):
        is_held = any(pair.outside == native for pair in sweeper.holding)
        if not is_held and all(
            not owner.uses_native and _has_moved_on(meta, survey, sweeper, owner) for owner in owners
        ):
            _retire_native(device, survey, sweeper, native, owners)
    for place in survey.places:
        if place.remembered.imports and _has_moved_on(meta, survey, sweeper, place):
            place.remember(imports=())
    for old, folder in meta.vacated().items():
        pair = vacated_pair(device, old, folder)
        if sweeper.swept.get((pair.outside, pair.id)) and pair not in sweeper.holding and os.path.isdir(pair.outside):
            users = [p for p in survey.places if p.exists and p.key and meta.folder(p.key) == folder]
            if all(p.points_at != old and survey.natives.is_quiet(p.directory) for p in users):
                with suppress(OSError):  # It is swept like a native folder until it can be moved.
                    device.disk.do(retire, device, pair.outside, [pair])


def _has_moved_on(meta: Meta, survey: Survey, sweeper: Sweeper, place: Place) -> bool:
    """Whether every conversation in a place now uses its folder in the store."""
    has_arrived = place.key is not None and place.points_at == meta.folder(place.key)
    return has_arrived and sweeper.is_swept(place) and survey.natives.is_quiet(place.directory)


def _retire_native(device: Device, survey: Survey, sweeper: Sweeper, native: str, owners: list[Place]) -> None:
    if os.path.islink(native) and not sweeper.take_over:
        if any(owner.adopted for owner in owners):
            cause = "it is a link that something else made, so it stays and its notes are copied in"
            remedy = "Run `memsync migrate --take-over` to remove the link."
            device.findings.notice(Problem("linked-native", device.layout.shorten(native), cause, remedy))
        return
    with holding_back_only(device, owners[0]):
        pairs = [sweeper.pair(owner, native) for owner, _ in attached(owners)]
        device.disk.do(retire, device, native, [pair for pair in pairs if (native, pair.id) in sweeper.swept])
        for owner in survey.owners.pop(native):
            owner.natives.remove(native)


def clear_away(device: Device, store: Store, survey: Survey) -> None:
    """Leave nothing of a directory that is gone and never had a note, as temporary ones are."""
    in_use = {place.points_at for place in survey.places if place.exists}
    for place, key in attached(survey.places):
        if place.exists or place.natives or (folder := store.meta.folder(key)) in store.snapshot.folders:
            continue
        if folder not in in_use and not atomic.names_in(path := device.layout.in_store(folder)):
            with suppress(OSError):
                device.disk.do(os.rmdir, path)
            if fold(key) not in store.meta.keys:
                device.disk.remove(conversation_mark(device.layout, place.directory))
                place.remember(key=None)
