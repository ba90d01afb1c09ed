"""The Brain in a round. Whatever goes wrong here holds back only the Brain."""

import os
from collections.abc import Callable, Mapping

from memsync.brain import claiming
from memsync.brain.mirror import Mirror
from memsync.brain.place import Brain
from memsync.device.device import Device
from memsync.disk import atomic
from memsync.errors import BrainError
from memsync.notes.blob import differing
from memsync.pairs.base import BaseFile
from memsync.pairs.keeping import give_out, take_in
from memsync.pairs.pair import Side
from memsync.pairs.plan import with_held_put_back
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, join
from memsync.wording import plural


class BrainPairing:
    """The Brain that the settings name."""

    def __init__(self, device: Device, store: Store, *, allow_deletes: bool = False) -> None:
        self._device, self._store, self._allow_deletes = device, store, allow_deletes
        self._brain = Brain(device, device.config.brain)

    def take_in(self) -> None:
        """Merge what was edited in `global/` into the store's, where the commit's guards see it like any other edit."""
        self._step("global in", self._take_global)

    def give_out(self) -> None:
        """Bring the Brain up to what is committed."""
        self._step("global out", self._give_global)
        self._step("mirror", lambda: Mirror(self._brain, self._store).refresh())

    def put_back(self) -> None:
        """Let the next refresh write again the global notes whose deletion is held."""
        device, pair = self._device, self._brain.global_pair
        file, outside = BaseFile(device, pair), device.disk.scan(pair.outside).files
        if (base := file.load(outside, lambda: device.scan(GLOBAL).files)).held:
            file.save(with_held_put_back(base, outside))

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
            claiming.upgrade(brain)
        elif self._device.config.remote and sync.recovered and not sync.tip:
            return False
        else:
            claiming.claim(brain, self._store)
        return True

    def _take_global(self) -> list[Problem]:
        device, pair, shown = self._device, self._brain.global_pair, self._brain.shown(GLOBAL)
        if not os.path.lexists(pair.outside):
            base = BaseFile(device, pair)
            had_notes = base.exists()
            base.forget()
            cause = "it vanished. Nothing was deleted, and a sync puts its notes back"
            return [Problem("brain", shown, cause)] if had_notes else []
        (outcome,) = take_in(device, [pair], allow_deletes=self._allow_deletes)
        problems = self._problems(outcome.left, "not copied to the store")
        if outcome.held:
            cause = f"held: {plural(len(outcome.held), 'file')} vanished at once"
            remedy = "Run `memsync brain` to put them back, or `memsync sync --allow-deletes` to delete everywhere."
            problems.append(Problem("deletions", shown, cause, remedy))
        return problems

    def _give_global(self) -> list[Problem]:
        device, store, pair = self._device, self._store, self._brain.global_pair
        scan = device.scan(GLOBAL)

        def committed() -> Side:
            """What the store holds back may have been typed in the Brain, so it must not be replaced there."""
            return Side(store.files(GLOBAL), dict.fromkeys(differing(store.files(GLOBAL), scan.files), "held"))

        device.disk.do(atomic.make_folder, pair.outside)
        left = give_out(device, pair, committed, scan.stamp and (scan.stamp, store.snapshot.folders.get(GLOBAL))).left
        there = device.disk.scan(pair.outside) if left else None  # Taking in has named what cannot be read.
        return self._problems(
            {p: why for p, why in left.items() if there and not there.hidden(p)}, "not copied from the store"
        )

    def _problems(self, reasons: Mapping[str, str], what: str) -> list[Problem]:
        remedy = "Nothing was deleted. Put that right or move the file away, then run `memsync sync`."
        shown = self._brain.shown
        return [Problem("brain", shown(join(GLOBAL, path)), f"{what}: {why}", remedy) for path, why in reasons.items()]
