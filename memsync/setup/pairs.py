"""The set-up in a round. A part that has not changed costs one scan."""

import os

from memsync.device.device import Device
from memsync.pairs.base import BaseFile
from memsync.pairs.pair import Pairing
from memsync.projects.places import attached
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.setup.carrying import Carrying
from memsync.setup.sources import Source, config_dir, has_own_files, setup_state, sources, yield_to_owner
from memsync.store.repository import Store
from memsync.wording import plural, some

_JUDGED_AGAIN = 3600  # Seconds. Whether a unit waits can depend on files other than its own.


class SetupPairing(Pairing):
    """The kinds that the settings name. Whatever goes wrong with one part holds back only that part."""

    def __init__(self, device: Device, store: Store, survey: Survey, *, allow_deletes: bool = False) -> None:
        self._device, self._store, self._survey, self._allow_deletes = device, store, survey, allow_deletes

    @property
    def _sources(self) -> list[Source]:
        return sources(self._device, self._store, self._survey)

    @property
    def _carrying(self) -> Carrying:
        return Carrying(self._device, self._store, self._survey)

    def take_in(self) -> None:
        """Merge what was edited here into the store's folders, where the commit's guards see it."""
        cache, carrying = self._device.cache, self._carrying
        yield_to_owner(self._device)
        self._forget_lost_projects()
        for place, _ in attached(self._survey.places):
            place.has_setup = place.exists and has_own_files(self._device, place.directory)
        for source in self._sources:
            key, scan = _key("in", source), source.scan(self._device)
            outside = "missing" if scan.missing else scan.stamp
            if not outside or cache.get("setup", key) != (outside, *self._inside_stamp(source)):
                is_whole = carrying.take_in(source, allow_deletes=self._allow_deletes)
                cache.put("setup", key, (outside, *self._inside_stamp(source)) if outside and is_whole else None)

    def _inside_stamp(self, source: Source) -> tuple[object, bool]:
        pair = source.pair(self._device)
        return BaseFile(self._device, pair).stamp(), os.path.isdir(pair.inside)

    def _forget_lost_projects(self) -> None:
        """The store may drop a project that is ignored. Should it come back, that must not read as a deletion."""
        state = setup_state(self._device)
        present = tuple((source.outside, source.folder) for source in self._sources if source.project)
        for outside, folder in set(state.value.of_projects).difference(present):
            BaseFile(self._device, Source("", folder, outside).pair(self._device)).forget()
        state.update(of_projects=present)

    def give_out(self) -> None:
        """Apply what has arrived and may apply, and say what waits."""
        device, carrying, waiting = self._device, self._carrying, []
        approved = dict(setup_state(device).value.approved)
        for source in self._sources:
            taken, tree = device.cache.get("setup", _key("in", source)), self._store.snapshot.folders.get(source.folder)
            version, last = (taken, tree, approved), device.cache.get("setup", _key("out", source))
            if taken and last and last[0] == version and (not last[1] or last[2] == device.now() // _JUDGED_AGAIN):
                waiting += last[1]
                continue
            units, is_whole = carrying.give_out(source)
            result = (version, units, device.now() // _JUDGED_AGAIN if units else None)
            device.cache.put("setup", _key("out", source), result if is_whole else None)
            waiting += units
        if waiting:
            top = device.layout.shorten(config_dir(device))
            names = some([unit.removeprefix(f"{top}/") for unit in waiting])
            cause = f"{plural(len(waiting), 'change')} to your set-up must wait for you: {names}"
            device.findings.notice(Problem("waiting", top, cause, "`memsync review` shows what and why."))


def _key(direction: str, source: Source) -> str:
    return f"{direction} {source.folder} {source.outside}"
