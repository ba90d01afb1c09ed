"""The Brain in a round. Whatever goes wrong here holds back only the Brain."""

import os
from collections.abc import Callable, Mapping
from functools import partial

from memsync.brain.claim import claim, follow_setting, upgrade
from memsync.brain.mirror import Mirror, committed_side
from memsync.brain.place import Brain
from memsync.device.device import Device
from memsync.disk import atomic
from memsync.errors import BrainError
from memsync.notes.blob import Files
from memsync.pairs.base import BaseFile
from memsync.pairs.pair import Pair, Pairing
from memsync.pairs.plan import with_held_put_back
from memsync.pairs.sync import give_out, take_in
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, PROJECTS, join
from memsync.wording import plural


class BrainPairing(Pairing):
    """The Brain that the settings name."""

    def __init__(self, device: Device, store: Store, *, allow_deletes: bool = False) -> None:
        self._device, self._store, self._allow_deletes = device, store, allow_deletes
        self._brain = Brain(device, device.config.brain)

    def take_in(self) -> None:
        """Merge what was edited in the Brain into the store, where the commit's guards see it like any other edit."""
        self._step("global in", self._take_global)
        if self._brain.is_two_way:
            self._step("projects in", self._take_projects)

    def give_out(self) -> None:
        """Bring the Brain up to what is committed."""
        self._step("global out", self._give_global)
        self._step("mirror", lambda: Mirror(self._brain, self._store).refresh())

    def put_back(self) -> None:
        """Let the next refresh write again the notes whose deletion is held."""
        for pair in (self._brain.global_pair, *self._project_pairs().values()):
            file, outside = BaseFile(self._device, pair), self._device.disk.scan(pair.outside).files
            if (base := file.load(outside, partial(self._shown, pair))).held:
                file.save(with_held_put_back(base, outside))

    def _shown(self, pair: Pair) -> Files:
        return pair.view.show(self._device.disk.scan(pair.inside).files)

    def _step(self, name: str, step: Callable[[], list[Problem]]) -> None:
        # Checked for each step: the drive can go, or another device take over, while the round waits for the remote.
        try:
            problems = step() if self._is_ready() else []
        except BrainError as error:
            problems = [error.problem]
        except OSError as error:
            problems = [self._brain.failure(error).problem]
        self._device.findings.problems_of(("brain", name), problems)

    def _is_ready(self) -> bool:
        """It picks up where local state was lost, but only history says which files are memsync's."""
        brain, sync = self._brain, self._device.sync.value
        brain.check()
        if brain.is_claimed:
            upgrade(brain)
        elif self._device.config.remote and sync.recovered and not sync.tip:
            return False
        else:
            claim(brain, self._store)
        follow_setting(brain, self._store)
        return True

    def _project_pairs(self) -> dict[str, Pair]:
        """The two-way folders by their path in the Brain. Edits follow a link that has moved a project's notes."""
        brain, store, pairs = self._brain, self._store, {}
        vacated = store.meta.vacated() if brain.state.value.paired else {}
        for name, folder in brain.state.value.paired.items():
            pair, owner = brain.two_way_pair(name, folder), vacated.get(folder, folder)
            if owner in store.snapshot.folders and not os.path.islink(pair.outside):
                pairs[join(PROJECTS, name)] = pair._replace(inside=self._device.layout.in_store(owner))
        return pairs

    def _take_global(self) -> list[Problem]:
        return self._take({GLOBAL: self._brain.global_pair})

    def _take_projects(self) -> list[Problem]:
        return self._take(self._project_pairs())

    def _take(self, pairs: Mapping[str, Pair]) -> list[Problem]:
        present = {folder: pair for folder, pair in pairs.items() if os.path.lexists(pair.outside)}
        problems = []
        for folder in sorted(pairs.keys() - present.keys()):
            if (base := BaseFile(self._device, pairs[folder])).exists():
                cause = "it vanished. Nothing was deleted, and a sync puts its notes back"
                problems.append(Problem("brain", self._brain.shown(folder), cause))
            base.forget()
        outcomes = take_in(self._device, list(present.values()), allow_deletes=self._allow_deletes)
        for folder, outcome in zip(present, outcomes, strict=True):
            problems += self._problems(folder, outcome.left, "not copied to the store")
            if outcome.held:
                cause = f"held: {plural(len(outcome.held), 'file')} vanished at once"
                remedy = "Run `memsync brain` to put them back, or `memsync sync --allow-deletes` to delete everywhere."
                problems.append(Problem("deletions", self._brain.shown(folder), cause, remedy))
        return problems

    def _give_global(self) -> list[Problem]:
        device, store, pair = self._device, self._store, self._brain.global_pair
        scan = device.scan(GLOBAL)
        committed = partial(committed_side, store, GLOBAL, scan)
        device.disk.do(atomic.make_folder, pair.outside)
        left = give_out(device, pair, committed, scan.stamp and (scan.stamp, store.snapshot.folders.get(GLOBAL))).left
        there = device.disk.scan(pair.outside) if left else None  # Taking in has named what cannot be read.
        return self._problems(
            GLOBAL, {p: why for p, why in left.items() if there and not there.hidden(p)}, "not copied from the store"
        )

    def _problems(self, folder: str, reasons: Mapping[str, str], what: str) -> list[Problem]:
        remedy = "Nothing was deleted. Put that right or move the file away, then run `memsync sync`."
        shown = self._brain.shown
        return [Problem("brain", shown(join(folder, path)), f"{what}: {why}", remedy) for path, why in reasons.items()]
