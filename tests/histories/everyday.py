"""Reviewing, searching and naming devices."""

import memsync
from tests.histories.world import LINE, PROJECTS, Feature, Removal, family, notes_in, rule
from tests.support.lab import TOKEN, note, put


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
                world.remove(line, Removal(name, each))
                world.touch(each, "edit", name)
            world.log.append(f"{devices}: rewrite {line.strip()} (last line {world.written})")
            for each in devices:
                world.sync(each)

    @rule(3)
    def settle_an_overlap(self, device):
        """Only a line that the person was shown may go."""
        world = self.world
        if (report := world.run(device, memsync.review)) and report.overlaps:
            # Their order follows from commit ids, which differ from run to run.
            overlap = self.random.choice(sorted(report.overlaps, key=lambda each: sorted(s.text for s in each.sides)))
            keep = self.random.choice([*sorted("12", key=lambda side: overlap.sides[int(side) - 1].text), "both"])
            if not any(LINE.search(side.text) for side in overlap.sides):
                keep = "both"  # Another feature counts these lines.
            if keep != "both":
                dropped, note = overlap.sides[2 - int(keep)].text, family(world.lab.root / overlap.path)
                world.remove(dropped, Removal(note, device))
                world.excuse(LINE.findall(overlap.sides[int(keep) - 1].text), "a race")  # The other may have cut one.
                world.touch(device, "settle", note)
            report = world.run(device, memsync.settle, {overlap.id: keep})
            if keep != "both" and not (report and report.complete):
                world.excuse(LINE.findall(dropped), "a command that failed")
            elif keep != "both" and any(each.subject == "review" for each in report.notices):
                world.excuse(LINE.findall(dropped), "a race")  # Another device had settled it first, and it says so.

    def check_the_end(self):
        found = [memsync.review(laptop.machine).overlaps for laptop in self.world.laptops]
        assert len({tuple((each.id, each.path, each.sides) for each in overlaps) for overlaps in found}) == 1
        assert set(self.world.lab.a.status().overlaps) == {overlap.path for overlap in found[0]}
        self.world.tried |= {"overlaps agree"} if found[0] else set()


class Repeating(Feature):
    """Leaving repeated notes as they are makes a commit that changes no file."""

    chance = 0.15

    @rule(2)
    def teach_two_projects_one_thing(self, device):
        world = self.world
        for name in PROJECTS[:2]:
            project, file = world.projects[device][name], f"{name}rule.md"
            if world.is_attached(project) and not any(each.note == f"{name}rule" for each in world.touches):
                project.write(file, note(f"{name}rule", "Ask before pushing to main.\n", kind="feedback"))
                world.touch(device, "edit", f"{name}rule")
        for repeated in getattr(world.run(device, memsync.review), "repeated", ()):
            world.run(device, memsync.settle, {repeated.id: "both"})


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
                listed = {note.file: note.path for note in world.run(device, memsync.list_notes)}
                assert line in world.run(device, memsync.read_note, listed[str(path)])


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


class TakingBack(Feature):
    """`undo`, `restore` and `allow`. The first two bring back, on purpose, lines that were removed."""

    invariants = ("taken back",)

    def _compare(self, device, command, *arguments):
        """Run a command between two rounds, and take what it changed for the person's own doing."""
        world, store = self.world, self.world.laptops[device].store
        if world.fault or device in world.offline or not getattr(world.sync(device), "complete", False):
            return
        if not all(map(world.is_attached, world.projects[device].values())):
            return
        before = self._notes(store)
        world.run(device, command, *arguments)
        after = self._notes(store)
        for path in before.keys() | after.keys():
            old, new = (set(LINE.findall(side.get(path, ""))) for side in (before, after))
            if before.get(path) != after.get(path):
                elsewhere = set(LINE.findall("".join(after.values())))
                world.remove(" ".join(old - new - elsewhere), Removal(family(path), device))
                for line in new - old:
                    world.bring_back(line)
                action = "delete" if path not in after else "rename" if path not in before and old - new else "edit"
                world.touch(device, action, family(path))
                world.tried.add("taken back")
        if len(before.keys() - after.keys()) and len(after.keys() - before.keys()):
            world.twins |= set(map(family, before.keys() ^ after.keys()))

    def _notes(self, store):
        return {path: path.read_text() for path in store.glob("[gp]*/**/*.md")}

    def _a_note(self, device):
        project = self.world.projects[device][self.random.choice(PROJECTS)]
        return self.random.choice(notes_in(project.memory) or [project.path])

    @rule(2)
    def undo(self, device):
        self._compare(device, memsync.undo, None, self._a_note(device))

    @rule(1.5)
    def restore(self, device):
        self._compare(device, memsync.restore, self.world.projects[device][self.random.choice(PROJECTS)].path)

    @rule(1)
    def allow(self, device):
        """A note with the usual secret must stay held, so this is another."""
        world, path = self.world, self._a_note(device)
        if path.is_file() and TOKEN not in path.read_text():
            put(path, path.read_text() + f"{TOKEN[:4]}{TOKEN[:3:-1]}\n")
            world.touch(device, "edit", family(path))
            world.run(device, memsync.status)
            world.run(device, memsync.allow, path)
