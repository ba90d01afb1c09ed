"""Random histories of several devices, with faults, checked against the promises.

MEMSYNC_HISTORIES sets how many, and MEMSYNC_SEED gives other ones than the seeded default.
"""

import os
import re
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import memsync
from tests.faults import Fault, injected
from tests.lab import TOKEN, UNDER_WINE, Lab, files, let_files_age, note, put

HISTORIES = int(os.environ.get("MEMSYNC_HISTORIES", 10 if UNDER_WINE else 40))
SEED = int(os.environ.get("MEMSYNC_SEED", 0))
LINE = re.compile(r"<\d+>")
devices = st.integers(0, 2)
# Very few names, so that devices collide.
names = st.sampled_from(["a.md", "b.md", "sub/c.md"])
faults = st.builds(Fault, st.integers(0, 90), st.sampled_from(["crash", "crash", "full", "once"]))


class Devices(RuleBasedStateMachine):
    finished = 0

    def __init__(self):
        super().__init__()
        self.lab = Lab(Path(tempfile.mkdtemp()).resolve())
        self.laptops = [self.lab.a, self.lab.b, self.lab.laptop("c")]
        self.projects = [laptop.project("code/app") for laptop in self.laptops]
        self.written = 0
        self.alive = {}  # Each line that nobody has removed, with the device whose Claude Code must see it.
        self.removed = set()
        self.offline = set()
        self.events = set()
        self.stores_without_state = set()
        self.baseless = set()  # In a native folder when its base was lost: a paragraph can stay in two versions.
        self.patch = pytest.MonkeyPatch()

    def line(self, device):
        self.written += 1
        self.alive[f"<{self.written}>"] = device
        return f"Fact <{self.written}>.\n"

    def forget_lines(self, text):
        for line in LINE.findall(text):
            self.alive.pop(line, None)
            self.removed.add(line)

    def round(self, device, fault=None, **options):
        laptop, remote = self.laptops[device], self.lab.remote
        away = remote.rename(remote.with_name("away")) if device in self.offline else None
        report = None
        with injected(fault or Fault()):
            # Until its store exists, the command that a person runs again is `migrate`.
            report = laptop.sync(**options) if laptop.store.exists() else laptop.migrate(remote=remote)
        if away:
            away.rename(remote)
        return report

    @initialize(migrated=st.integers(0, 3), own_memory=st.booleans(), old_files=st.booleans())
    def begin(self, migrated, own_memory, old_files):
        if old_files:
            let_files_age(self.patch)
        for device in range(3 if own_memory else 1):
            self.projects[device].write("a.md", note("a", self.line(device) + self.line(device)))
        for device in range(migrated):
            self.round(device)

    @rule(device=devices, name=names, at=st.integers(0, 3), replace=st.booleans())
    def edit(self, device, name, at, replace):
        project = self.projects[device]
        lines = (project.read(name) if name in project.files() else note("n", "")).splitlines(keepends=True)
        facts = [number for number, line in enumerate(lines) if LINE.search(line)]
        position = facts[at] if at < len(facts) else len(lines)
        self.forget_lines("".join(lines[position : position + replace]))
        lines[position : position + replace] = [self.line(device)]
        stamp = f"modified: 2026-01-01T00:00:{self.written % 60:02}.000Z"
        project.write(name, re.sub(r"modified: \S+", stamp, "".join(lines)))

    @rule(device=devices)
    def write_in_the_index(self, device):
        project = self.projects[device]
        project.write("MEMORY.md", project.files().get("MEMORY.md", b"") + self.line(device).encode())

    @rule(device=devices, name=names)
    def delete(self, device, name):
        if name in (project := self.projects[device]).files():
            self.forget_lines(project.read(name))
            (project.memory / name).unlink()
            self.events.add("delete")

    @rule(device=devices, old=names, new=names)
    def rename(self, device, old, new):
        if old in (project := self.projects[device]).files() and new not in project.files():
            project.write(new, project.files()[old])
            (project.memory / old).unlink()
            self.events.add("rename")

    @rule(device=devices, name=names)
    def paste_a_secret(self, device, name):
        if name in self.projects[device].files():
            self.projects[device].append(name, f"{TOKEN}\n")

    @rule(device=devices)
    def a_resumed_conversation_saves_a_note(self, device):
        text = self.line(None)
        put(self.projects[device].native / f"late{self.written}.md", text)

    @rule(device=devices)
    def sync(self, device):
        self.round(device)

    @rule(first=devices, second=devices)
    def sync_two(self, first, second):
        self.round(first)
        self.round(second)

    @rule(device=devices, fault=faults)
    def sync_with_a_fault(self, device, fault):
        self.round(device, Fault(fault.at, fault.kind))
        self.events.add("fault")

    @rule(device=devices, name=names, at=st.integers(0, 50))
    def sync_while_claude_code_writes(self, device, name, at):
        folder, before = self.projects[device].memory, self.written
        self.round(device, Fault(at, "race", lambda: self.edit(device, name, at % 4, replace=False)))
        if self.written > before and self.projects[device].memory != folder:
            # That conversation may have begun before the pointer. It keeps its folder, which the next round sweeps.
            self.alive[f"<{self.written}>"] = None

    @rule(device=devices)
    def go_offline_or_back(self, device):
        self.offline ^= {device}

    @rule(device=devices, skew=st.sampled_from([-4e8, -3600, 3600, 4e8]))
    def skew_the_clock(self, device, skew):
        self.laptops[device].skew = skew

    @rule(device=devices, folder=st.sampled_from(["cache", "local"]))
    def lose_state(self, device, folder):
        shutil.rmtree(self.laptops[device].root / folder, ignore_errors=True)
        if folder == "local":
            self.stores_without_state.add(self.laptops[device].store)
            if self.laptops[device].store.exists():
                self.baseless.update(LINE.findall(b"".join(files(self.projects[device].native).values()).decode()))

    @invariant()
    def claude_code_sees_what_it_wrote(self):
        seen = [b"".join(project.files().values()).decode() for project in self.projects]
        assert not [line for line, device in self.alive.items() if device is not None and line not in seen[device]]

    def teardown(self):
        try:
            self.check_the_end()
            Devices.finished += 1
        finally:
            self.patch.undo()
            shutil.rmtree(self.lab.root, ignore_errors=True)

    def check_the_end(self):
        self.offline.clear()
        # A killed run's lock stays for ten minutes where nobody knows of the kill.
        for repository in (self.lab.remote, *self.stores_without_state):
            for lock in repository.rglob("*.lock"):
                os.utime(lock, (lock.stat().st_mtime - 601,) * 2)
        for device, project in enumerate(self.projects):
            self.round(device, allow_deletes=True)
            for name, data in project.files().items():
                if TOKEN.encode() in data:
                    project.write(name, data.replace(f"{TOKEN}\n".encode(), b""))
            assert self.round(device, allow_deletes=True).problems == ()
        for device in (0, 1):
            assert self.round(device).problems == ()
        assert self.round(0) == memsync.SyncReport(remote=str(self.lab.remote)), "a further round had work to do"
        assert len({laptop.head() for laptop in self.laptops}) == 1
        final = files(self.laptops[0].store / "projects")
        assert all(files(laptop.store / "projects") == final for laptop in self.laptops), "devices differ"
        assert TOKEN not in self.lab.published()
        counts = [Counter(LINE.findall(data.decode())) for data in final.values()]
        total = sum(counts, Counter())
        assert not self.alive.keys() - total.keys(), "a line was lost"
        # Two devices that rename one note differently keep both names.
        for count in counts if "rename" in self.events else [total]:
            assert not [line for line in self.alive.keys() - self.baseless if count[line] > 1], "a line was doubled"
        # An edit beats a delete, and a checkout that resumes cannot know which of its lines were written.
        assert self.events or not self.removed & total.keys(), "a removed line came back"


def test_the_promises_hold_in_every_history():
    long_run = {"phases": [Phase.generate]} if HISTORIES > 1000 else {}
    options = settings(max_examples=HISTORIES, stateful_step_count=16, derandomize=False, **long_run)
    run_state_machine_as_test(seed(SEED)(Devices), settings=options)
    print(f"{Devices.finished} histories")  # noqa: T201
    assert Devices.finished >= HISTORIES
