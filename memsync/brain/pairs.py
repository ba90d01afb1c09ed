"""The Brain in a round. Whatever goes wrong here holds back only the Brain."""

import os
from collections.abc import Callable, Mapping
from functools import partial

from memsync.brain.claim import claim, follow_setting, upgrade
from memsync.brain.mirror import Mirror, backed_up_commit, committed_side, look_at_everything
from memsync.brain.place import Brain
from memsync.device.device import Device
from memsync.disk import atomic
from memsync.errors import BrainError
from memsync.pairs.bases import find_again, forget, has_base, put_back
from memsync.pairs.pair import Pair, Pairing
from memsync.pairs.sync import give_out, take_in
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, PROJECTS, join
from memsync.wording import plural


class BrainPairing(Pairing):
    """The Brain that the settings name."""

    def __init__(self, device: Device, store: Store) -> None:
        self._device, self._store = device, store
        self._brain = Brain(device, device.config.brain)

    def take_in(self) -> None:
        """Merge what was edited in the Brain into the store, where the commit's guards see it like any other edit."""
        self._step("global in", lambda: self._take({GLOBAL: self._brain.global_pair}))
        if self._brain.is_two_way:
            self._step("projects in", lambda: self._take(self._project_pairs()))

    def give_out(self) -> None:
        """Bring the Brain up to what is committed."""
        self._step("global out", self._give_global)
        self._step("mirror", lambda: Mirror(self._brain, self._store).refresh())

    def put_back(self) -> None:
        """Let the next refresh write again the notes whose deletion is held."""
        for pair in (self._brain.global_pair, *self._project_pairs().values()):
            put_back(self._device, pair)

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
        self._notice_rollback()
        return True

    def _notice_rollback(self) -> None:
        """A Brain that names another commit than it was last given is from a backup, and its bases are too new."""
        brain, shown = self._brain, backed_up_commit(self._brain)
        if shown and (last := brain.state.value.shown) and shown != last and not self._is_newer(shown, last):
            find_again(self._device, [brain.global_pair, *self._project_pairs().values()], shown)
            look_at_everything(self._device)
        brain.state.update(shown=shown or brain.state.value.shown)

    def _is_newer(self, commit: str, other: str) -> bool:
        """A run that was killed may have written a newer commit's name, and not lived to record that."""
        return all(map(self._store.objects.find, (commit, other))) and self._store.commits.contains(commit, other)

    def _project_pairs(self) -> dict[str, Pair]:
        """The two-way folders by their path in the Brain. Edits follow a link that has moved a project's notes."""
        brain, store, pairs = self._brain, self._store, {}
        vacated = store.meta.vacated() if brain.state.value.paired else {}
        for name, folder in brain.state.value.paired.items():
            pair, owner = brain.two_way_pair(name, folder), vacated.get(folder, folder)
            if owner in store.snapshot.folders and not os.path.islink(pair.outside):
                pairs[join(PROJECTS, name)] = pair._replace(inside=self._device.layout.in_store(owner))
        return pairs

    def _take(self, pairs: Mapping[str, Pair]) -> list[Problem]:
        present = {folder: pair for folder, pair in pairs.items() if os.path.lexists(pair.outside)}
        problems = []
        for folder in sorted(pairs.keys() - present.keys()):
            if has_base(self._device, pairs[folder]):
                cause = "it vanished. Nothing was deleted, and a sync puts its notes back"
                problems.append(Problem("brain", self._brain.shown(folder), cause))
            forget(self._device, [pairs[folder]])
        outcomes = take_in(self._device, list(present.values()))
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
