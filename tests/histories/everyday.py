"""Reviewing, searching and naming devices."""

import memsync
from tests.histories.notes import family, notes_in
from tests.histories.world import LINE, PROJECTS, Feature, Removal, rule


class Reviewing(Feature):
    invariants = ("overlaps agree",)

    @rule(2)
    def rewrite_one_line_on_two_devices(self, device):
        world, name, devices = self.world, self.random.choice(PROJECTS), (device, (device + 1) % 3)
        projects = [world.projects[each][name] for each in devices]
        paths = [project.memory / f"{name}.md" for project in projects]
        if not all(map(world.is_attached, projects)) or not all(path.exists() for path in paths):
            return
        shared = set.intersection(*(set(path.read_text().splitlines(True)) for path in paths))
        for line in sorted(filter(LINE.search, shared))[:1]:
            for each, path in zip(devices, paths, strict=True):
                path.write_bytes(path.read_text().replace(line, world.new_line()).encode())
                world.remove(line, Removal(name, each, was_deletion=False), may_return=bool(world.shaken))
                world.touch(each, "edit", name)
            world.log.append(f"{devices}: rewrite {line.strip()} (last line {world.written})")
            for each in devices:
                world.sync(each)

    @rule(3)
    def settle_an_overlap(self, device):
        """Only a line that the person was shown may go."""
        world = self.world
        if (report := world.run(device, memsync.review)) and report.overlaps:
            overlap, keep = self.random.choice(report.overlaps), self.random.choice(["1", "2", "both"])
            if not any(LINE.search(side.text) for side in overlap.sides):
                keep = "both"  # Another feature counts these lines.
            if keep != "both":
                dropped, note = overlap.sides[2 - int(keep)].text, family(world.lab.root / overlap.path)
                world.remove(dropped, Removal(note, device, was_deletion=False), may_return=True)
                world.excuse(LINE.findall(overlap.sides[int(keep) - 1].text))  # The other side may have cut one.
                world.touch(device, "edit", note)
            world.run(device, memsync.settle, {overlap.id: keep})

    def check_the_end(self):
        found = [memsync.review(laptop.machine).overlaps for laptop in self.world.laptops]
        assert len({tuple((each.id, each.path, each.sides) for each in overlaps) for overlaps in found}) == 1
        assert set(self.world.lab.a.status().overlaps) == {overlap.path for overlap in found[0]}
        self.world.tried |= {"overlaps agree"} if found[0] else set()


class Searching(Feature):
    chance = 0.15
    invariants = ("found",)

    @rule(3)
    def search(self, device):
        world, project = self.world, self.world.projects[device][self.random.choice(PROJECTS)]
        if not world.is_attached(project) or world.fault or device in world.shaken:
            return
        for path in notes_in(project.memory)[:1]:
            for line in LINE.findall(path.read_text())[-1:]:
                world.tried.add("found")
                assert str(path) in [hit.file for hit in world.run(device, memsync.search, line).hits]


class Naming(Feature):
    chance = 0.15

    @rule(1)
    def rename(self, device):
        self.world.run(device, memsync.rename_device, self.random.choice(["studio", "attic"]))

    @rule(1)
    def retire(self, device):
        if (report := self.world.run(device, memsync.devices)) and report.devices:
            self.world.run(device, memsync.retire_device, self.random.choice(report.devices).name)

    def check_the_end(self):
        names = [sorted(each.name for each in memsync.devices(laptop.machine).devices) for laptop in self.world.laptops]
        assert names[0] == names[1] == names[2] and len(set(names[0])) == len(names[0]) >= 3
