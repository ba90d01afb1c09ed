"""Crashes, errors, races, outages, wrong clocks and lost state."""

import shutil

from tests.histories.world import PROJECTS, Feature, lines_in, rule
from tests.support.faults import Fault


class Crashes(Feature):
    chance = 0.5
    invariants = ("recovers",)

    @rule(5)
    def fail_the_next_command(self, device):
        self.world.fault = Fault(self.random.randrange(50), self.random.choice(["crash", "crash", "full", "once"]))

    @rule(1)
    def sync_while_claude_code_writes(self, device):
        world, name = self.world, self.random.choice(PROJECTS)
        # That conversation may have begun before the pointer. It keeps its folder, which the next round sweeps.
        folder = world.projects[device][name].memory
        world.fault = Fault(self.random.randrange(40), "race", lambda: self._append(device, folder, name))
        world.sync(device)

    def _append(self, device, folder, name):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{name}.md"
        if not path.exists() and (device, "rename", name) in self.world.touches:
            self.world.twins.add(name)  # With its old name in use again, a rename looks like a new note.
        with open(path, "a", newline="") as file:
            file.write(self.world.new_line())
        self.world.touch(device, "edit", name)

    def check(self):
        if self.world.shaken:
            self.world.tried.add("recovers")


class Outages(Feature):
    @rule(2)
    def go_offline_or_back(self, device):
        self.world.offline ^= {device}

    @rule(1)
    def skew_the_clock(self, device):
        self.world.laptops[device].skew = self.random.choice([-4e8, -3600, 3600, 4e8])


class LostState(Feature):
    chance = 0.2

    @rule(1.5)
    def lose_state(self, device):
        world, folder = self.world, self.random.choice(["cache", "local"])
        laptop = world.laptops[device]
        shutil.rmtree(laptop.root / folder, ignore_errors=True)
        world.log.append(f"{device}: lose {folder}")
        if folder == "local":
            outside = [project.native for project in world.projects[device].values()]
            vacated = set(laptop.store.glob("projects/*")) - {p.memory for p in world.projects[device].values()}
            outside += [laptop.home / "Brain/global", *vacated]
            lines = set().union(*map(lines_in, outside))
            world.baseless |= lines
            world.excuse(lines | world.removed.keys())
