"""`forget`, and moving to another remote."""

import memsync
from memsync.store.commits import Commits
from memsync.store.objects import Objects
from tests.histories.world import DEVICES, LINE, Feature, rule
from tests.support.lab import init_repository, objects_text


def lines_in_history(git_dir, head):
    objects = Objects(str(git_dir))
    try:
        texts = (data for _, _, data in objects.each(Commits(objects).objects_since(head, [])))
        return set(LINE.findall(b"".join(texts).decode(errors="replace")))
    finally:
        objects.close()


class Forgetting(Feature):
    invariants = ("stays forgotten",)

    def begin(self):
        self.forgotten = set()

    @rule(2.5)
    def forget(self, device):
        world, laptop = self.world, self.world.laptops[device]
        if world.sync(device) is None or not (laptop.store / ".git/refs/heads/main").exists():
            return
        before = lines_in_history(laptop.store / ".git", laptop.head())
        report = world.run(device, memsync.forget)
        if report and report.complete:
            self.forgotten |= (before & world.removed.keys()) - lines_in_history(laptop.store / ".git", laptop.head())

    def check_the_end(self):
        world = self.world
        if forgotten := self.forgotten & world.removed.keys():
            world.tried.add("stays forgotten")
            for laptop in world.laptops:
                left = forgotten & set(LINE.findall(objects_text(laptop.store / ".git")))
                assert not left, f"not forgotten on {laptop.name}: {left}"


class Moving(Feature):
    chance = 0.2

    @rule(0.7)
    def move_to_a_new_remote(self, device):
        world = self.world
        if world.containers and not getattr(world.sync(device), "complete", False):
            return  # What a container sent is only on the old remote, which may be away when it is to be heard out.
        world.remotes.append(init_repository(world.lab.root / f"remote{len(world.remotes)}.git", bare=True))
        self.follow(device)

    @rule(2)
    def follow(self, device):
        self.world.run(device, memsync.set_remote, self.world.remotes[-1])

    def wind_down(self):
        world = self.world
        for device in DEVICES:
            self.follow(device)
            world.sync(device)
        # The others may have those commits one by one, from the old remote, and so share no base with it.
        if len(world.remotes) > 1 and "commits as one" in objects_text(world.remotes[-1]):
            world.excuse(world.removed, "a copy")
