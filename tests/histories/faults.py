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
        if not path.exists() and self.world.has_done("rename", name):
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
    @rule(2)
    def lose_state(self, device):
        world, folder = self.world, self.random.choice(["cache", "local", "store/.git"])
        laptop = world.laptops[device]
        # A removal that no other device has heard of is known only to what is lost.
        unheard = {each.note for each in world.touches if each.heard_by <= {device, (device, "vault")}}
        shutil.rmtree(laptop.root / folder, ignore_errors=True)
        world.log.append(f"{device}: lose {folder}")
        if folder != "cache":
            lose_track(world, device, unheard)


def lose_track(world, device, notes):
    """A device no longer knows what it did to some notes since they were last in step."""
    world.has_lost_history = True
    world.blank.add(device)
    laptop, own = world.laptops[device], (device, (device, "vault"))
    world.twins |= {note for note in notes if world.has_done("rename", note, device)}
    mine = (line for line, each in world.removed.items() if each.note in notes)
    world.excuse(
        [line for line in mine if world.removed[line].author in own or world.removed[line].note in world.twins],
        "lost state",
    )
    world.baseless |= lines_in(laptop.claude) | lines_in(laptop.store) | lines_in(laptop.home / "Brain")


class Backups(Feature):
    """memsync's folder or the Brain is put back as it was earlier."""

    chance = 0.2
    invariants = ("restored",)

    def begin(self):
        self.saved = {}

    @rule(3)
    def back_up(self, device):
        world, laptop = self.world, self.world.laptops[device]
        folder = self.random.choice([laptop.root, laptop.home / "Brain"])
        if folder.exists() and getattr(world.sync(device), "complete", False):
            self.saved[device] = (
                folder,
                shutil.copytree(folder, world.lab.root / f"saved{len(world.log)}"),
                self._setup(laptop),
            )
            world.log.append(f"{device}: back up {folder.name}")

    def _setup(self, laptop):
        """To go back past these is to choose other settings, which other features keep track of."""
        return [
            path.read_bytes()
            for name in ("config.toml", "rules.json", "local/key")
            if (path := laptop.root / name).exists()
        ]

    @rule(3)
    def put_back(self, device):
        """What had not left the device would be gone with the folder, so it syncs first."""
        world, laptop = self.world, self.world.laptops[device]
        if device not in self.saved or not getattr(world.sync(device), "complete", False):
            return
        folder, copy, setup = self.saved.pop(device)
        if setup != self._setup(laptop) or not all(map(world.is_attached, world.projects[device].values())):
            return
        world.log.append(f"{device}: put back {folder.name}")
        shutil.rmtree(folder)
        copy.rename(folder)
        world.has_lost_history = True
        world.tried.add("restored")
        is_back = getattr(world.sync(device), "complete", False)
        for line, project in world.alive.items():
            if project and project.laptop is laptop and not is_back:
                world.alive[line] = None


class Unplugging(Feature):
    chance = 0.2

    @rule(3)
    def sync_without_a_folder(self, device):
        world, laptop = self.world, self.world.laptops[device]
        folder = self.random.choice([laptop.home / "Brain", *(each.path for each in world.projects[device].values())])
        if folder.exists():
            world.log.append(f"{device}: unplug {folder.name} for a round")
            away = folder.rename(world.lab.root / "away")
            world.sync(device)
            away.rename(folder)
            if not all(project.memory.exists() for project in world.projects[device].values()):
                world.sync(device)  # A link has moved the notes, and the pointer was out of reach.
