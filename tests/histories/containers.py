"""Containers that come and go, on the hosts' checkouts and one volume."""

import memsync
from tests.histories.world import PROJECTS, Feature, rule
from tests.support.containers import container, destroy
from tests.support.lab import Project, files


class Containers(Feature):
    chance = 0.2
    invariants = ("leaves no trace",)
    winds_down_last = True  # The volume keeps an ignored project's notes until the rule is lifted.

    def _box(self):
        self.world.containers += 1
        box = container(self.world.lab, f"box{self.world.containers}", volume=self.world.lab.root / "volume")
        box.env["MEMSYNC_REMOTE"] = str(self.world.remotes[-1])
        box.env["MEMSYNC_KEY"] = self.world.lab.a.env.get("MEMSYNC_KEY", "")
        return box

    @rule(2.5)
    def work_in_a_container(self, device):
        """It is online or not as its host is. What it cannot send is for a later one to find on the volume."""
        world, box = self.world, self._box()
        host = world.projects[device][self.random.choice(PROJECTS)]
        if not world.is_attached(host):
            return
        inside, before = Project(box, host.path), files(host.path)
        inside.write(f"{box.name}.md", world.new_line())
        with world._unplugged(device):
            report = memsync.migrate(box.machine, ephemeral=True)
        world.log.append(f"{device}: {box.name} in {host.path.name} {[str(problem) for problem in report.problems]}")
        assert files(host.path) == before
        destroy(box)

    def wind_down(self):
        if self.world.containers:
            assert self._box().migrate(ephemeral=True).complete

    def check_the_end(self):
        if self.world.containers:
            self.world.tried.add("leaves no trace")
            assert b"box" not in b"".join(files(self.world.lab.a.store / "meta/devices").values())
            assert not files(self.world.lab.root / "volume")
