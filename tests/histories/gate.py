"""The gate: whenever it skips a round, the full round would have changed nothing."""

import os
from contextlib import suppress

import pytest

import memsync
from memsync.commands import unattended
from memsync.disk import cache
from memsync.round.gate import Gate
from tests.histories.world import Feature, rule
from tests.support.lab import let_files_age


def everything(world):
    """Every file's stamp, but for what every round touches."""
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(world.lab.root) for name in names)
    own = (f"{os.sep}cache{os.sep}", f"local{os.sep}lock", f"{os.sep}activity{os.sep}")
    return {path: cache.signature(os.lstat(path)) for path in paths if not any(part in path for part in own)}


class Quiet(Feature):
    """Devices rest until the gate is shut. Whatever other features then do is put to it."""

    chance = 0.25
    invariants = ("skips only idle rounds",)

    def _was_checked(self, device, command, *arguments):
        """Whether the gate skips a command. If so, the command is then run without the gate."""
        laptop, skip, skipped = self.world.laptops[device], Gate.skip, []

        class Asked(BaseException):
            pass

        def only_ask(gate):
            skipped.append(skip(gate))
            raise Asked

        if device in self.world.offline or not list(laptop.root.glob("cache/quiet-*")):
            return False
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Gate, "skip", only_ask)
            with suppress(Asked):
                command(laptop.machine, *arguments)
            if not any(skipped):
                return False
            patch.setattr(Gate, "skip", lambda gate: None)
            patch.setattr(Gate, "remember", lambda *arguments: None)
            before = everything(self.world)
            report = command(laptop.machine, *arguments)
        changed = before.items() ^ everything(self.world).items()
        assert not changed and report in (None, skipped[0]), f"{device} skipped a round that does {report}: {changed}"
        self.world.tried.add("skips only idle rounds")
        return True

    @rule(8)
    def rest(self, device):
        with pytest.MonkeyPatch.context() as patch:
            if cache.RACY_NS > 10**9:
                let_files_age(patch)
            for _ in range(4):
                self.world.sync(device)

    def check(self):
        for device, projects in enumerate(self.world.projects):
            if self._was_checked(device, memsync.sync):
                project = self.random.choice(list(projects.values()))
                if self.world.is_attached(project):
                    self._was_checked(device, unattended.before_conversation, str(project.path))
