"""Conversations that are handed off and picked up, among everything else."""

import json
import re

import memsync
from tests.histories.world import PROJECTS, Feature, rule
from tests.support.handoffs import add, said, shelf, transcripts

TURN = re.compile(rb"turn \d+")


class Handoffs(Feature):
    """In a history that is not encrypted, both commands must be refused."""

    chance = 0.4
    invariants = ("conversations stay private",)

    def begin(self):
        self.turns, self.offered = 0, set()

    def _run(self, device, command, project, **options):
        def or_refused(machine):
            try:
                return command(machine, project.path, **options)
            except memsync.MemsyncError as error:
                self.world.log.append(f"{device}: {command.__name__} is refused: {error}")
                if error.problem.kind in ("damaged", "handoff"):
                    raise
                return None

        before = transcripts(project)
        report = self.world.run(device, or_refused)
        assert before.items() <= transcripts(project).items(), "a transcript was changed"
        for id in transcripts(project).keys() - before.keys():
            data = transcripts(project)[id]
            assert json.loads(data.splitlines()[-1])["type"] == "custom-title", "a transcript is not whole"
            assert tuple(TURN.findall(data.rpartition(b"custom-title")[0])) in self.offered
        return report

    @rule(3)
    def hand_off(self, device):
        world, name = self.world, self.random.choice(PROJECTS)
        project = world.projects[device][name]
        found = sorted(project.native.parent.glob("*.jsonl"), key=lambda path: path.read_bytes().count(b"\n"))
        transcript = found[-1] if found else project.transcript()
        self.turns += 1
        add(transcript, said(f"turn {self.turns}"))
        self.offered.add(turns := tuple(TURN.findall(transcript.read_bytes())))
        is_sent = self._run(device, memsync.handoff, project, id=transcript.stem)
        other = self.random.choice([each for each in range(len(world.laptops)) if each != device])
        report = self._run(other, memsync.pickup, there := world.projects[other][name])
        is_together = len(world.remotes) == 1 and world.laptops[device].skew == world.laptops[other].skew
        if is_sent and report and report.complete and is_together and there.memory.name == project.memory.name:
            arrived = [tuple(TURN.findall(data)) for data in transcripts(there).values()]
            assert turns in arrived or not shelf(world.remotes[0]), "it did not arrive"
            world.tried.add("conversations arrive")

    @rule(0.5)
    def withdraw(self, device):
        self._run(device, memsync.handoff, self.world.projects[device][self.random.choice(PROJECTS)], withdraw=True)

    def check_the_end(self):
        self.world.tried.add("conversations stay private")
        assert not TURN.search(self.world.lab.published().encode())
        if "MEMSYNC_KEY" not in self.world.lab.a.env:
            assert not any(map(shelf, self.world.remotes))
