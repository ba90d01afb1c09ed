"""What every history has: Claude Code writing notes, and rounds."""

import re

import memsync
from tests.histories.world import DEVICES, LINE, PROJECTS, Feature, Removal, family, notes_in, rule
from tests.support.lab import TOKEN, note, put


def edit(world, author, folder, stem, seen_in=None):
    """Add a line to a note, cut one, or replace one."""
    random = world.random
    path = random.choice([*notes_in(folder), folder / random.choice([f"{stem}.md", f"sub/{stem}2.md"])])
    if not path.exists() and world.has_done("rename", family(path)):
        world.twins.add(family(path))  # With its old name in use again, a rename looks like a new note.
    if not path.exists() and family(path) in PROJECTS and not any(each.note == family(path) for each in world.touches):
        world.touch(0, "edit", family(path))  # The first device's note of that name has yet to arrive, as an edit.
    lines = (path.read_text() if path.exists() else note(family(path), "")).splitlines(keepends=True)
    facts = [number for number, line in enumerate(lines) if LINE.search(line)]
    position = random.choice([*facts, len(lines)])
    action = random.choice(["add", "cut", "replace"]) if position in facts else "add"
    cut = "" if action == "add" else lines.pop(position)
    if action != "cut":
        lines.insert(position, world.new_line(seen_in))
    stamp = f"modified: 2026-01-01T00:00:{world.written % 60:02}.000Z"
    put(path, re.sub(r"modified: \S+", stamp, "".join(lines)))
    world.log.append(f"{author}: {action} {cut.strip()} (last line {world.written}) in {path}")
    world.remove(cut, Removal(family(path), author))
    world.touch(author, "edit", family(path))


class Notes(Feature):
    chance = 1
    invariants = ("seen", "kept", "once", "stays removed")

    def begin(self):
        world = self.world
        for name in PROJECTS:
            for device in DEVICES if self.random.random() < 0.3 else [0]:
                project = world.projects[device][name]
                project.write(f"{name}.md", note(name, "".join(world.new_line(project) for _ in range(3))))
                if device:
                    world.touch(0, "edit", name)
                    world.touch(device, "edit", name)
            world.projects[0][name].write(f"{name}3.md", note(f"{name}3", world.new_line() + world.new_line()))
        for device in range(self.random.choice([0, 1, 3, 3, 3, 3])):
            world.sync(device)

    def _project(self, device):
        return self.world.projects[device][self.random.choice(PROJECTS)]

    @rule(10)
    def edit(self, device):
        project = self._project(device)
        edit(self.world, device, project.memory, project.path.name, project)

    @rule(1)
    def write_in_the_index(self, device):
        project = self._project(device)
        project.write("MEMORY.md", project.files().get("MEMORY.md", b"") + self.world.new_line(project).encode())

    @rule(2)
    def delete(self, device):
        """Half of the deletions come between rounds of every device, as on a schedule, so that no edit races them."""
        world, project = self.world, self._project(device)
        others = [other for other in DEVICES if other != device] if self.random.random() < 0.5 else []
        for each in (*others, device) if others else ():
            world.sync(each)
        if found := notes_in(project.memory):
            path = self.random.choice(found)
            text = path.read_text()
            path.unlink()
            world.log.append(f"{device}: delete {path}")
            world.remove(text, Removal(family(path), device))
            world.touch(device, "delete", family(path))
            world.notice_wiped_folders()
            if why := world.why_untold(device, family(path)):  # It may return as it was last committed.
                world.excuse([line for line, each in world.removed.items() if each.note == family(path)], why)
            if others or self.random.random() < 0.7:
                world.sync(device, allow_deletes=True)
            for other in others:
                world.sync(other)

    @rule(1)
    def rename(self, device):
        world, project = self.world, self._project(device)
        if found := notes_in(project.memory):
            path = self.random.choice(found)
            if not (new := path.with_name(f"{family(path)}-{self.random.choice('xy')}.md")).exists():
                path.rename(new)
                world.log.append(f"{device}: rename {path} to {new.name}")
                world.touch(device, "rename", family(path))
                newcomers = [each for each in DEVICES if not world.laptops[each].store.exists()]
                has_a_copy = any((world.projects[n][project.path.name].native / path.name).exists() for n in newcomers)
                if has_a_copy or world.why_untold(device, family(path)):
                    world.twins.add(family(path))
                    world.touch(device, "rename", family(path))

    @rule(0.5)
    def paste_a_secret(self, device):
        if found := notes_in(self._project(device).memory):
            path = self.random.choice(found)
            path.write_bytes(path.read_bytes() + f"{TOKEN}\n".encode())
            self.world.log.append(f"{device}: a secret in {path}")
            self.world.touch(device, "hold", family(path))

    @rule(0.5)
    def a_resumed_conversation_saves_a_note(self, device):
        text = self.world.new_line()
        put(self._project(device).native / f"late{self.world.written}.md", note("late", text))

    @rule(8)
    def sync(self, device):
        self.world.sync(device)

    @rule(1)
    def pull(self, device):
        self.world.run(device, memsync.pull)
