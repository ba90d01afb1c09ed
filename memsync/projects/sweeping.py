"""Sweeping: merging into the store what is written to the folders that it has replaced."""

import os

from memsync.device.device import Device
from memsync.history.checkout import vacated_pair
from memsync.layout import is_within
from memsync.pairs.base import BaseFile
from memsync.pairs.keeping import take_in
from memsync.pairs.pair import Pair
from memsync.projects import pointers
from memsync.projects.detach import reattach
from memsync.projects.folders import native_pair, report
from memsync.projects.places import Place, attached
from memsync.projects.survey import Survey
from memsync.projects.volume import Volume
from memsync.reports import Problem
from memsync.store.repository import Store


class Sweeper:
    """One round's sweeps. `take_over` includes the folders that another tool's pointers name."""

    def __init__(self, device: Device, store: Store, volume: Volume | None, *, take_over: bool) -> None:
        self._device, self._store, self._volume, self.take_over = device, store, volume, take_over
        # For each pair taken in during this round, by its outside and id, whether all of it is in the store.
        self.swept: dict[tuple[str, str], bool] = {}

    def sweep(self, survey: Survey) -> None:
        """Take in each folder that this round has not taken in yet."""
        device, pairs = self._device, []
        for pair in self._pairs(survey):
            real = os.path.realpath(pair.outside)
            if real == pair.inside:
                self.swept[pair.outside, pair.id] = True
            elif (pair.outside, pair.id) not in self.swept and not is_within(device.layout.store, real):
                pairs.append(pair)
                if self._volume:
                    self._volume.find_base(pair)
        for pair, outcome in zip(pairs, take_in(device, pairs), strict=True):
            self.swept[pair.outside, pair.id] = not outcome.left
            report(device, pair.outside, outcome.left, "not copied to the store")
            owners = survey.owners.get(pair.outside, [])
            if len(owners) > 1 and any(not owner.points_at for owner in owners):
                cause = f"{' and '.join(owner.id for owner in owners)} shared it, so each has its own copy of the notes"
                device.findings.notice(Problem("shared-native", device.layout.shorten(pair.outside), cause))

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
            old, new = (BaseFile(self._device, self.pair(each, native)) for each in (predecessor, place))
            if old.exists() and not new.exists():
                new.save(old.load(self._device.disk.scan(native).files))

    def _sources(self, place: Place) -> list[str]:
        return [*place.natives, *map(self._device.layout.expand, place.remembered.imports)]

    def _may_be_writing(self, survey: Survey, place: Place, source: str) -> bool:
        """Of the places that share a native folder, one that has moved on takes nothing more from it."""
        owners = survey.owners.get(source, [])
        if len(owners) < 2:
            return True
        writers = [o for o in owners if not o.points_at or BaseFile(self._device, self.pair(o, source)).exists()]
        return place in writers or not writers
