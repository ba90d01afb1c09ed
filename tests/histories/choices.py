"""`ignore`, `uninstall` and `link`: which directories sync, and as which project."""

import memsync
from tests.histories.world import DEVICES, LINE, PROJECTS, Feature, lines_in, rule
from tests.support.lab import objects_text


class Ignoring(Feature):
    invariants = ("stays home",)

    def begin(self):
        self.ignored = {}  # By device and project, how many lines had been written when it was ignored.
        self.shared = set()  # The projects that have had a rule for every device.

    @rule(2)
    def ignore(self, device):
        name = self.random.choice(PROJECTS)
        here = self.random.random() < 0.6
        report = self.world.run(device, memsync.ignore, self.world.projects[device][name].path, here=here)
        if not here:
            self.shared.add(name)
        if report and not self.world.is_attached(self.world.projects[device][name]):
            self.ignored.setdefault((device, name), self.world.written)

    @rule(1.5)
    def unignore(self, device):
        name = self.random.choice(PROJECTS)
        for lifted in DEVICES if name in self.shared else [device]:
            self.ignored.pop((lifted, name), None)
        self.world.run(device, memsync.unignore, self.world.projects[device][name].path)

    def check(self):
        world = self.world
        for (device, name), since in self.ignored.items():
            private = {line for line in lines_in(world.projects[device][name].native) if int(line[1:-1]) > since}
            if private := private - world.copied.keys():
                world.tried.add("stays home")
                sent = {line for remote in world.remotes for line in LINE.findall(objects_text(remote))}
                assert not private & sent, f"left the machine: {private & sent}"

    def wind_down(self):
        for device in DEVICES:
            for project in self.world.projects[device].values():
                name = project.path.name
                if name in self.shared or f"~/code/{name}" in settings_of(self.world.laptops[device]):
                    self.world.run(device, memsync.unignore, project.path)


def settings_of(laptop):
    return path.read_text() if (path := laptop.root / "config.toml").exists() else ""


class Leaving(Feature):
    chance = 0.2

    @rule(1.5)
    def uninstall(self, device):
        self.world.run(device, memsync.uninstall)

    @rule(2)
    def migrate(self, device):
        if self.world.laptops[device].store.exists():
            self.world.run(device, memsync.migrate)

    def wind_down(self):
        for device in DEVICES:
            self.migrate(device)


class Linking(Feature):
    chance = 0.2

    @rule(1.5)
    def link(self, device):
        own, other = self.random.sample(PROJECTS, 2)
        self.world.is_linked = True
        self.world.run(device, memsync.link, self.world.projects[device][own].path, f"~/code/{other}")

    @rule(1)
    def unlink(self, device):
        """Both projects keep a copy of every note, and a later link unites the copies as strangers."""
        world = self.world
        report = world.run(device, memsync.unlink, world.projects[device][self.random.choice(PROJECTS)].path)
        if report or device in world.shaken:
            lines = {f"<{number}>" for number in range(world.written + 1)}
            world.excuse(lines, "a copy")
            world.baseless |= lines
            # A device that has not heard of it yet writes to both.
            world.twins |= {*PROJECTS, *(f"{name}{end}" for name in PROJECTS for end in "23"), "late", "MEMORY"}
