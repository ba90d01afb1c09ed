"""The Brain, `promote` and the hooks."""

from itertools import count

import memsync
from memsync.commands import unattended
from memsync.device.settings import load_config
from memsync.layout import Layout
from tests.histories.notes import edit
from tests.histories.world import LINE, PROJECTS, Feature, family, notes_in, rule
from tests.support.lab import TOKEN, files, objects_text


class Brain(Feature):
    invariants = ("mirrored", "scribble saved", "corrected", "turned off")

    def begin(self):
        self.scribbles, self.numbers = [], count()
        self.refresh(0)

    @rule(1)
    def refresh(self, device, two_way=False):
        return self.world.run(device, memsync.refresh_brain, self.world.laptops[device].home / "Brain", two_way=two_way)

    @rule(1.5)
    def turn_off(self, device):
        """Once it is off, no round touches the folder."""
        world, folder = self.world, self.world.laptops[device].home / "Brain"
        if world.run(device, memsync.refresh_brain, off=True):
            left = files(folder)
            world.sync(device)
            assert files(folder) == left, "a Brain that is off was written"
            world.tried.add("turned off")

    def _is_on(self, laptop):
        return bool(load_config(Layout(laptop.machine)).brain)

    @rule(3)
    def edit_in_the_vault(self, device):
        laptop = self.world.laptops[device]
        if self._is_on(laptop) and (folder := laptop.home / "Brain/global").exists():
            edit(self.world, (device, "vault"), folder, "me")

    @rule(2)
    def edit_a_global_note(self, device):
        if (folder := self.world.laptops[device].store / "global").exists():
            edit(self.world, device, folder, "me")

    @rule(3)
    def scribble_in_the_mirror(self, device):
        laptop = self.world.laptops[device]
        is_two_way = b"brain_two_way = true" in files(laptop.root).get("config.toml", b"")
        if not is_two_way and (pages := notes_in(laptop.home / "Brain/projects")):
            page, text = self.random.choice(pages), f"Scribble {next(self.numbers)}.\n".encode()
            page.write_bytes(page.read_bytes() + text)
            if "hooli" not in page.relative_to(laptop.home).parts:  # A purge erases that project's mirror and backups.
                self.scribbles.append((laptop, text))

    @rule(3)
    def correct_a_note_in_the_vault(self, device):
        world = self.world
        folder = world.laptops[device].home / "Brain/projects" / self.random.choice(PROJECTS)
        fault, world.fault = world.fault, None
        if self.refresh(device, two_way=True) and notes_in(folder):
            edit(world, (device, "vault"), folder, folder.name)
            world.tried.add("corrected")
            # A device that lost its state meanwhile would rightly put the page in `backups/` and not in the store.
            world.sync(device)
        world.fault = fault

    def check_the_end(self):
        world = self.world
        for laptop, text in self.scribbles:
            world.tried.add("scribble saved")
            assert any(text in data for data in files(laptop.home).values()), f"lost: {text}"
        for laptop in world.laptops:
            if self._is_on(laptop) and (laptop.home / "Brain/BRAIN.md").exists():
                world.tried.add("mirrored")
                assert files(laptop.home / "Brain/global") == files(laptop.store / "global")


class Promoting(Feature):
    chance = 0.2

    @rule(2.5)
    def promote(self, device):
        world = self.world
        project = world.projects[device][self.random.choice(PROJECTS)]
        if world.is_attached(project) and (found := notes_in(project.memory)):
            path = self.random.choice(found)
            if TOKEN not in path.read_text():
                world.twins.add(family(path))  # The copy lives on its own.
                world.touch(device, "edit", family(path))
                store, lines = world.laptops[device].store, LINE.findall(path.read_text())
                is_again = (store / "global" / path.name).exists()
                world.run(device, memsync.promote, path)
                if is_again and "forget all history" in objects_text(store / ".git"):
                    world.baseless.update(lines)


class Hooks(Feature):
    @rule(2)
    def start_a_conversation(self, device):
        project = self.world.projects[device][self.random.choice(PROJECTS)]
        self.world.run(device, unattended.before_conversation, str(project.path))

    @rule(1.5)
    def end_a_conversation(self, device):
        self.world.run(device, unattended.after_conversation)
