"""A rule that is given in mid-history, while the evidence for it comes and goes; and a second account."""

import shutil

import memsync
from memsync.claude.paths import sanitize
from tests.histories.apart import Lines, start
from tests.histories.world import DEVICES, Feature, rule
from tests.support.lab import files, objects_text, put


class Evidence(Feature):
    """Once a device has met a rule, no remote gains a line that the rule keeps from it. There is no excuse."""

    invariants = ("obeys what it has met",)

    def begin(self):
        paths = ["umbrella/lab", "umbrella/lab", "tmp/lab"]
        self.lines = Lines(self.world, "met", paths, "git@ssh.github.com:umbrella/lab")
        self.projects, self.met, self.sent, self.rule = self.lines.projects, set(), set(), None
        for device in DEVICES:
            self.lines.write(device)
        if self.random.random() < 0.5:
            start(self.world, 0)
        self.check()

    def _rules(self, device):
        return {path.name for path in self.world.laptops[device].store.glob("meta/rules/*")}

    @rule(3)
    def give_the_rule(self, device):
        world = self.world
        if self.rule is None and not world.fault and getattr(world.sync(device), "complete", False):
            self.check()
            before = self._rules(device)
            world.run(device, memsync.ignore, origin="github.com/umbrella")
            (self.rule,) = self._rules(device) - before

    @rule(4)
    def write_in_it(self, device):
        if self.projects[device].path.exists():
            self.lines.write(device)

    @rule(2)
    def take_the_checkout_away(self, device):
        """It is deleted, or unplugged for a round, or its git settings cannot be read for one."""
        world, path = self.world, self.projects[device].path
        how = self.random.choice(["delete", "unplug", "refuse"])
        if not path.exists():
            return
        world.log.append(f"{device}: {how} {path}")
        gone = path / ".git/config" if how == "refuse" else path
        away = gone.rename(world.lab.root / "away")
        if how == "refuse":
            gone.mkdir()
        world.sync(device)
        if how == "refuse":
            gone.rmdir()
        shutil.rmtree(away) if how == "delete" else away.rename(gone)

    @rule(1)
    def damage_a_state_file(self, device):
        world, name = self.world, self.random.choice(["rules.json", "local/projects.json"])
        if (path := world.laptops[device].root / name).exists():
            whole = path.read_bytes()
            put(path, whole[:-1] + b",}")
            world.log.append(f"{device}: damage {name}")
            world.sync(device)
            if name == "rules.json":  # Only a person can mend that one.
                put(path, whole)

    def check(self):
        sent = self.lines.found_in("".join(map(objects_text, self.world.remotes)))
        self.met |= {device for device in DEVICES if self.rule in self._rules(device)}
        for device in self.met:
            assert not (leaked := (sent - self.sent) & self.lines.written[device]), f"{device} sent {leaked}"
            if self.lines.written[device] - sent:
                self.world.tried.add("obeys what it has met")
        self.sent = sent

    def check_the_end(self):
        self.check()
        for laptop, written in zip(self.world.laptops, self.lines.written, strict=True):
            notes = {**files(laptop.store / "projects"), **files(laptop.claude)}
            text = b"".join(notes.values()).decode() + self.world.text_set_aside(laptop)
            assert not written - self.lines.found_in(text), "a line was lost"


class SecondAccount(Feature):
    chance = 0.15
    invariants = ("not enrolled",)

    @rule(3)
    def run_under_it(self, device):
        world, laptop = self.world, self.world.laptops[device]
        if not (laptop.store / ".git/refs/heads/main").exists():
            return
        laptop.env["CLAUDE_CONFIG_DIR"] = str(account := laptop.home / ".claude-work")
        project = laptop.project("wayne/cave")
        put(account / "projects" / sanitize(str(project.path)) / "memory/n.md", "Of the other account.\n")
        world.run(device, self.random.choice([memsync.sync, memsync.pull, memsync.status, memsync.doctor]))
        del laptop.env["CLAUDE_CONFIG_DIR"]
        world.tried.add("not enrolled")

    def check_the_end(self):
        sent = "".join(map(objects_text, self.world.remotes))
        assert "wayne" not in sent and "other account" not in sent
