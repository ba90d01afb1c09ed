"""`carry`, `allow`, and edits to a set-up."""

import json
import re
from collections import Counter

import memsync
from tests.histories.world import DEVICES, Feature, rule
from tests.support.lab import files, put

# These lines have a form of their own: `World` looks for its own only in memory.
LINE = re.compile(r"\{\d+\}")
TEXTS = ("CLAUDE.md", "rules/x.md", "skills/go/SKILL.md", "agent-memory/critic/n.md", "docs/x.md")
SCRIPTS = ("skills/go/go.sh", "hooks/go.sh")
STATE = "skills/go/state.txt"  # Each device skips it.


class Carrying(Feature):
    chance = 0.15
    invariants = ("set-up kept", "runs only if allowed", "skipped stays")

    def begin(self):
        self.count, self.lines, self.scripts = 0, set(), set()
        # For each device, the lines that can run and that it wrote or approved.
        self.trusted = [set() for _ in DEVICES]
        self.states, self.trusting = {}, set()
        for device in DEVICES:
            self.carry(device)

    def _new(self):
        self.count += 1
        return f"{{{self.count}}}"

    def _text(self, device, name):
        path = self.world.laptops[device].claude / name
        return path.read_text() if path.exists() else ""

    def _write(self, device, name, text):
        put(self.world.laptops[device].claude / name, text)
        self.world.log.append(f"{device}: write {text!r} to {name}")

    def _carried(self, device):
        found = files(self.world.laptops[device].claude)
        carried = {name: found[name] for name in (*TEXTS, *SCRIPTS) if name in found}
        settings = json.loads(found.get("settings.json", "{}"))
        return carried | {key: json.dumps(settings.get(key)).encode() for key in ("model", "apiKeyHelper")}

    @rule(0.5)
    def carry(self, device):
        self.world.run(device, memsync.carry)

    @rule(1)
    def add_a_folder(self, device):
        if (self.world.laptops[device].claude / "docs").exists():
            self.world.run(device, memsync.carry, paths=["docs"])

    @rule(1)
    def keep_some_state(self, device):
        if self.world.run(device, memsync.carry, skip=[STATE]):
            self.states[device] = f"only on {device}: {self.random.random()}"
            self._write(device, STATE, self.states[device])

    @rule(1)
    def skip_for_a_while(self, device):
        self.world.run(device, memsync.carry, **{self.random.choice(["skip", "unskip"]): ["rules"]})

    @rule(0.5)
    def trust(self, device):
        """Only an encrypted remote takes it."""
        if "MEMSYNC_KEY" in self.world.laptops[device].env:
            self.trusting.add(device)
        report = self.world.run(device, memsync.carry, trust=self.random.random() < 0.7)
        if report and not report.trusting:
            self.trusting.discard(device)

    @rule(5)
    def add_a_line(self, device):
        name, line = self.random.choice(TEXTS), self._new()
        self.lines.add(line)
        self._write(device, name, f"{self._text(device, name)}Rule {line}.\n")

    @rule(2)
    def rewrite_a_script(self, device):
        self.trusted[device].add(line := self._new())
        self.scripts.add(line)
        self._write(device, self.random.choice(SCRIPTS), f"echo {line}\n")

    @rule(2)
    def change_a_setting(self, device):
        key, line = self.random.choice(["model", "apiKeyHelper"]), self._new()
        if key == "apiKeyHelper":
            self.trusted[device].add(line)
            self.scripts.add(line)
        settings = json.loads(self._text(device, "settings.json") or "{}")
        self._write(device, "settings.json", json.dumps({**settings, key: line}))

    @rule(2)
    def approve_all(self, device):
        if report := self.world.run(device, memsync.review):
            shown = "".join(change.patch for unit in report.waiting for change in unit.changes)
            self.trusted[device].update(LINE.findall(shown))
            self.world.run(device, memsync.approve, [unit.id for unit in report.waiting])

    def check(self):
        for device in DEVICES:
            present = set(LINE.findall(b"".join(self._carried(device).values()).decode()))
            if device in self.trusting:
                self.trusted[device] |= self.scripts
            assert self._text(device, STATE) == self.states.get(device, ""), f"a skipped file changed on {device}"
            self.world.tried |= {"skipped stays"} if self.states else set()
            assert present & self.scripts <= self.trusted[device], f"applied unasked on {device}"
            if self.scripts - self.trusted[device]:
                self.world.tried.add("runs only if allowed")

    def check_the_end(self):
        for device in DEVICES:  # Not while winding down, when a device may still be uninstalled.
            self.carry(device)
            self.add_a_folder(device)
            self.world.run(device, memsync.carry, skip=["rules"])
            self.world.run(device, memsync.carry, unskip=["rules"])
        self.world.converge()
        for device in DEVICES:
            self.approve_all(device)
        self.check()
        carried = self._carried(0)
        assert all(self._carried(device) == carried for device in DEVICES), "set-ups differ"
        counts = Counter(LINE.findall(b"".join(carried.get(name, b"") for name in TEXTS).decode()))
        assert not self.lines - counts.keys(), f"lost: {self.lines - counts.keys()}"
        if not any(line.endswith(("lose local", "lose store/.git")) for line in self.world.log):
            assert max(counts.values(), default=1) == 1, f"doubled: {counts}"
        self.world.tried |= {"set-up kept"} if self.lines else set()
