"""The set-up in a round. A part that has not changed costs one scan."""

import os

from memsync.device.device import Device
from memsync.pairs.bases import base_stamp, forget, keep_only_what_was_sent
from memsync.pairs.pair import Pairing
from memsync.projects.places import attached
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.setup.carrying import Carrying
from memsync.setup.needs import Need, missing, needs_of, not_carried, to_add
from memsync.setup.sources import Source, config_dir, has_own_files, setup_state, sources, yield_to_owner
from memsync.store.repository import Store
from memsync.store.trees import project_folder
from memsync.wording import plural, some

_JUDGED_AGAIN = 3600  # Seconds.


class SetupPairing(Pairing):
    """The kinds that the settings name. Whatever goes wrong with one part holds back only that part."""

    def __init__(self, device: Device, store: Store, survey: Survey) -> None:
        self._device, self._store, self._survey = device, store, survey

    @property
    def _sources(self) -> list[Source]:
        return sources(self._device, self._store, self._survey)

    def take_in(self) -> None:
        """Merge what was edited here into the store's folders, where the commit's guards see it."""
        cache, carrying = self._device.cache, Carrying(self._device, self._store, self._survey)
        yield_to_owner(self._device)
        self._look_after_absent_projects()
        for place, _ in attached(self._survey.places):
            place.has_setup = place.exists and has_own_files(self._device, place.directory)
        for source in self._sources:
            key, outside = _key("in", source), self._outside_stamp(source)
            if not outside or cache.get("setup", key) != (outside, *self._inside_stamp(source)):
                is_whole = carrying.take_in(source)
                cache.put("setup", key, (outside, *self._inside_stamp(source)) if outside and is_whole else None)

    def _outside_stamp(self, source: Source) -> object:
        """Changes with its files, and with whatever decides which of them are left alone. None if it cannot tell."""
        marks = [*source.holders, *(os.path.join(folder, ".git") for folder in source.holders)]
        self._device.disk.files.update(marks)
        scan, whose = source.scan(self._device), [(os.path.islink(path), os.path.lexists(path)) for path in marks]
        stamp = "missing" if scan.missing else scan.stamp
        return stamp and (stamp, whose, source.skipped, source.chosen, source.offered)

    def _inside_stamp(self, source: Source) -> tuple[object, bool]:
        pair = source.pair(self._device)
        return base_stamp(self._device, pair), os.path.isdir(pair.inside)

    def take_in_late(self) -> None:
        """What a project that is now kept out had not sent has left the store, which is no edit to follow."""
        if self._device.sync.value.withdrawn:
            for outside, folder in setup_state(self._device).value.of_projects:
                if self._survey.is_closed(project_folder(folder)):
                    keep_only_what_was_sent(self._device, Source("", folder, outside).pair(self._device))

    def _look_after_absent_projects(self) -> None:
        """A project's bases outlast its absence. Only a purge ends them, or its return would read as a deletion."""
        device, state = self._device, setup_state(self._device)
        present = {(source.outside, source.folder) for source in self._sources if source.project}
        absent = set(state.value.of_projects) - present
        purged = {each for each in absent if self._survey.scope.is_purged(project_folder(each[1]))}
        forget(device, (Source("", folder, outside).pair(device) for outside, folder in purged))
        state.update(of_projects=tuple(sorted(present | absent - purged)))

    def give_out(self) -> None:
        """Apply what has arrived and may apply, and say what waits."""
        device, carrying, waiting = self._device, Carrying(self._device, self._store, self._survey), []
        approved = dict(setup_state(device).value.approved), device.config.carry_trust
        found, trees = self._sources, self._store.snapshot.folders
        states = [(device.cache.get("setup", _key("in", source)), trees.get(source.folder)) for source in found]
        # Whether a unit waits can depend on the rest of the set-up, and on files that are no part of it.
        context = (states, device.now() // _JUDGED_AGAIN)
        for source, (taken, tree) in zip(found, states, strict=True):
            version, last = (taken, tree, approved), device.cache.get("setup", _key("out", source))
            if taken and last and last[0] == version and (not last[1] or last[2] == context):
                waiting += last[1]
                continue
            units, is_whole = carrying.give_out(source)
            result = (version, units, context if units else None)
            device.cache.put("setup", _key("out", source), result if is_whole else None)
            waiting += units
        self._say_what_is_needed(carrying)
        if waiting:
            top = device.layout.shorten(config_dir(device))
            names = some([unit.removeprefix(f"{top}/") for unit in waiting])
            cause = f"{plural(len(waiting), 'change')} to your set-up must wait for you: {names}"
            device.findings.notice(Problem("waiting", top, cause, "`memsync review` shows what and why."))

    def _say_what_is_needed(self, carrying: Carrying) -> None:
        """Name, once, each file that is run or imported, and is missing here or waits for `carry`."""
        device, found = self._device, self._sources
        # What a source last gave out rests on a stamp of its files, unless they are too new for one.
        given = [device.cache.get("setup", _key("out", source)) for source in found]
        stamps = [last and last[0][0] and last[0] for last in given]
        last = device.cache.get("setup", "needs")
        if not (last and all(stamps) and last[0] == stamps):
            device.cache.put("setup", "needs", last := (stamps, list(map(tuple, needs_of(device, found)))))
        needs = list(map(Need._make, last[1]))
        # Programs are left to `carry` and `doctor`: a scheduler's PATH is not the one that Claude Code gets.
        carrying.tell_once("missing", missing(device, [need for need in needs if os.path.isabs(need.path)]))
        carrying.tell_once("needed", [not_carried(device, need) for need in to_add(device, found, needs).values()])


def _key(direction: str, source: Source) -> str:
    return f"{direction} {source.folder} {source.outside}"
