"""Rules for every device, a named store and `purge`, each on a project of its own beside the usual ones."""

import re

import memsync
from memsync.device.stores import without_secrets
from memsync.store.commits import Commits
from memsync.store.objects import Objects
from tests.histories.epochs import lines_in_history
from tests.histories.world import DEVICES, Feature, rule
from tests.support.lab import files, init_repository, objects_text, put


class Lines:
    """The lines of a project that is kept apart, by the device that they were written on."""

    def __init__(self, world, word, paths, origin):
        self.world, self.word = world, word
        self.projects = [world.laptops[device].project(path, origin=origin) for device, path in enumerate(paths)]
        self.written = [set() for _ in paths]

    def write(self, device):
        line = f"[{self.word} {sum(map(len, self.written))}]"
        path = self.projects[device].memory / f"{self.world.random.choice('ab')}.md"
        put(path, (path.read_text() if path.exists() else "") + f"{line}\n")
        self.written[device].add(line)
        self.world.log.append(f"{device}: {line} in {path}")

    def found_in(self, text):
        return set(re.findall(rf"\[{self.word} \d+\]", text))

    def check_that_none_is_lost(self):
        for project, written in zip(self.projects, self.written, strict=True):
            missing = written - self.found_in(b"".join(project.files().values()).decode())
            missing -= self.found_in(self.world.text_set_aside(project.laptop))
            assert not missing, f"Claude Code lost sight of {missing} in {project.path}"


def start(world, device):
    """Bring a device into step with the first remote before the history begins."""
    assert world.sync(device).complete


def reachable_text(git_dir):
    objects = Objects(str(git_dir))
    try:
        head = (git_dir / "refs/heads/main").read_text().strip()
        return b"".join(data for _, _, data in objects.each(Commits(objects).objects_since(head, []))).decode("latin-1")
    finally:
        objects.close()


def work_store(machine):
    """A key in the environment is the default store's."""
    return memsync.named_store(without_secrets(machine), "work")


class Ruling(Feature):
    """One device ignores a directory. The others have that repository elsewhere, and may adopt it before they hear."""

    chance = 0.2
    invariants = ("kept from the remote",)

    def begin(self):
        world = self.world
        start(world, 0)
        self.lines = Lines(world, "nda", ["clients/initech", "clients/initech", "src/fix"], "example.com:initech/app")
        assert world.run(0, memsync.ignore, world.laptops[0].home / "clients").complete

    @rule(4)
    def write_under_the_rule(self, device):
        self.lines.write(device)

    def check(self):
        """A device that goes to a new, empty remote before it has heard of the rule cannot know of it."""
        self.lines.check_that_none_is_lost()
        first = objects_text(self.world.remotes[0])
        assert "initech" not in first and not self.lines.found_in(first), "it left the machine"
        if any(self.lines.written):
            self.world.tried.add("kept from the remote")

    check_the_end = check


class Storing(Feature):
    """One device starts a named store. The others meet the default store first, and join the named one later."""

    chance = 0.2
    invariants = ("own remote",)

    def begin(self):
        world = self.world
        start(world, 0)
        self.remote = init_repository(world.lab.root / "work.git", bare=True)
        self.lines = Lines(world, "work", ["job/ledger", "job/ledger", "src/ledger"], "example.com:globex/ledger")
        assert world.run(0, self._migrate, origins=["example.com/globex"]).complete

    def _migrate(self, machine, **rules):
        return memsync.migrate(work_store(machine), remote=self.remote, **rules)

    def _sync(self, machine):
        return memsync.sync(work_store(machine))

    @rule(3)
    def write_for_work(self, device):
        self.lines.write(device)

    @rule(1.5)
    def join_the_named_store(self, device):
        self.world.run(device, self._migrate)

    @rule(2)
    def sync_the_named_store(self, device):
        self.world.run(device, self._sync)

    def check(self):
        self.lines.check_that_none_is_lost()
        personal, work = objects_text(self.world.remotes[0]), objects_text(self.remote)
        assert "ledger" not in personal and not self.lines.found_in(personal), "work reached the personal remote"
        assert "Fact <" not in work and "~/code" not in work, "a personal project reached the work remote"

    def wind_down(self):
        for lock in (*self.remote.rglob("*.lock"), *self.world.lab.root.glob("*/*/*/.memsync-work/store/**/*.lock")):
            lock.unlink()  # As ten minutes would, where nobody knows of the kill.
        for device in (*DEVICES, *DEVICES):
            self.join_the_named_store(device)

    def check_the_end(self):
        self.check()
        if written := set().union(*self.lines.written):
            self.world.tried.add("own remote")
            assert self.lines.found_in(objects_text(self.remote)) == written
            assert len({str(sorted(project.files().items())) for project in self.lines.projects}) == 1


class Purging(Feature):
    """Two devices have the checkout, and the third has only the store's copy."""

    chance = 0.25
    invariants = ("stays purged",)

    def begin(self):
        self.lines = Lines(self.world, "old", ["past/hooli", "past/hooli"], "example.com:hooli/search")
        self.lines.write(0)
        start(self.world, 0)

    @rule(3)
    def write_in_the_old_project(self, device):
        self.lines.write(device % 2)

    @rule(2)
    def purge(self, device):
        world, laptop = self.world, self.world.laptops[device]
        if len(world.remotes) > 1 or not getattr(world.sync(device), "complete", False):
            return
        before = lines_in_history(laptop.store / ".git", laptop.head())
        if (report := world.run(device, memsync.purge, "~/past/hooli")) and report.purged:
            assert before <= lines_in_history(laptop.store / ".git", laptop.head()), "another project lost history"

    def check(self):
        self.lines.check_that_none_is_lost()

    def check_the_end(self):
        world = self.world
        self.check()
        if len(world.remotes) == 1 and any(b'"purged"' in data for data in files(world.lab.a.store / "meta").values()):
            world.tried.add("stays purged")
            for text in (
                reachable_text(world.remotes[0]),
                *(objects_text(each.store / ".git") for each in world.laptops),
            ):
                assert "hooli" not in text and not self.lines.found_in(text), "it is still in a history"
            for laptop in world.laptops:
                left = [
                    path for path, data in files(laptop.root).items() if self.lines.found_in(data.decode("latin-1"))
                ]
                assert not left, f"it is still on {laptop.name}: {left}"
