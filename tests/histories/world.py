"""Three devices, every line that was written on them, and the promises that must hold for those lines."""

import os
import re
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

import memsync
from tests.support.faults import Fault, injected
from tests.support.lab import TOKEN, Lab, files

LINE = re.compile(r"<\d+>")
PROJECTS = ("app", "site")
DEVICES = range(3)


def rule(weight):
    """Mark a feature's method as a step that a history may take, on a device chosen at random."""

    def mark(method):
        method.weight = weight
        return method

    return mark


class Feature:
    """Some rules, and the checks that go with them. A history uses a feature with the given `chance`."""

    chance = 0.3
    # The invariants that it counts in `World.tried`. Each must be tried in a fair share of the histories.
    invariants = ()

    def __init__(self, world):
        self.world, self.random = world, world.random

    def begin(self):
        """Before the first step."""

    def check(self):
        """After every step."""

    def wind_down(self):
        """After the last step: let every device sync everything again."""

    def check_the_end(self):
        """Once the devices have converged."""


@dataclass
class Removal:
    """A line that someone took out, by cutting it or by deleting its note."""

    note: str
    author: object
    was_deletion: bool


def lines_in(folder):
    return set(LINE.findall(b"".join(data for path, data in files(folder).items() if path[0] != ".").decode()))


class World:
    def __init__(self, root, random):
        self.lab, self.random, self.log = Lab(root), random, []
        self.laptops = [self.lab.a, self.lab.b, self.lab.laptop("c")]
        self.projects = [{name: laptop.project(f"code/{name}") for name in PROJECTS} for laptop in self.laptops]
        self.remotes = [self.lab.remote]
        self.containers = 0  # How many have run.
        self.offline = set()
        self.fault = None  # For the next command.
        self.shaken = set()  # The devices whose last command met a fault.
        self.written = 0
        self.alive = {}  # Each line that nobody has removed, with the project that must show it on its device, if any.
        self.removed = {}  # Each line that must stay away.
        self.copied = set()  # Lines with a copy that lives on its own, so that removing one does not end them.
        self.baseless = set()  # Lines whose folder lost its base: their paragraph can stay in two versions.
        self.touches = set()  # Who did what to which note.
        self.twins = set()  # The notes that may live on under two names.
        self.tried = set()

    def new_line(self, seen_in=None):
        self.written += 1
        self.alive[f"<{self.written}>"] = seen_in
        return f"Fact <{self.written}>.\n"

    def remove(self, text, removal, *, may_return=False):
        for line in LINE.findall(text):
            self.alive.pop(line, None)
            if not (may_return or line in self.copied):
                self.removed[line] = removal

    def excuse(self, lines):
        """These lines may return after they are removed."""
        self.copied.update(lines)
        self.removed = {line: removal for line, removal in self.removed.items() if line not in self.copied}

    def touch(self, author, action, note):
        """An edit beats a delete, and two renames keep both names."""
        self.touches.add((author, action, note))
        for line, removal in list(self.removed.items()):
            same = [(who, what) for who, what, which in self.touches if which == removal.note]
            is_raced = any(who != removal.author for who, _ in same)
            is_beaten = is_raced and (removal.was_deletion or any(what == "delete" for _, what in same))
            if is_beaten or removal.note in self.twins:
                del self.removed[line]

    @contextmanager
    def _unplugged(self, device):
        remotes = self.remotes if device in self.offline else []
        for remote in remotes:
            remote.rename(remote.with_suffix(".away"))
            remote.mkdir()
        try:
            yield
        finally:
            for remote in remotes:
                remote.rmdir()
                remote.with_suffix(".away").rename(remote)

    def run(self, device, command, *arguments, **options):
        """Call the library on a device. Gives None if the command died or could do nothing."""
        fault, self.fault, report = self.fault or Fault(), None, None
        with self._unplugged(device), injected(fault):
            try:
                report = command(self.laptops[device].machine, *arguments, **options)
            except memsync.MemsyncError as error:
                assert fault.struck or error.problem.kind in ("usage", "not-migrated", "busy", "brain", "config"), error
        said = [str(problem) for problem in getattr(report, "problems", ())]
        self.log.append(f"{device}: {command.__name__}{arguments} {options} {fault.struck and vars(fault)} {said}")
        if fault.struck:
            self.shaken.add(device)
        elif report is not None and getattr(report, "complete", False) and command in (memsync.sync, memsync.migrate):
            self.shaken.discard(device)
        return report

    def sync(self, device, **options):
        """Until its store exists, the command that a person runs again is `migrate`."""
        if self.laptops[device].store.exists():
            return self.run(device, memsync.sync, **options)
        return self.run(device, memsync.migrate, remote=self.remotes[-1])

    def is_attached(self, project):
        return project.memory != project.native

    def check(self):
        for line, project in self.alive.items():
            if project is not None:
                self.tried.add("seen")
                assert line in lines_in(project.memory), f"Claude Code lost sight of {line} in {project.path}"

    def age_locks(self):
        """A killed run's lock stays for ten minutes where nobody knows of the kill."""
        for repository in (*self.remotes, *(laptop.store for laptop in self.laptops)):
            for lock in repository.rglob("*.lock"):
                os.utime(lock, (lock.stat().st_mtime - 601,) * 2)

    def converge(self):
        for device in DEVICES:
            self.sync(device, allow_deletes=True)
            for path in self.laptops[device].store.glob("[gp]*/**/*.md"):
                if TOKEN.encode() in (data := path.read_bytes()):
                    path.write_bytes(data.replace(f"{TOKEN}\n".encode(), b""))
            self.sync(device, allow_deletes=True)
        for _ in range(4):
            reports = [self.sync(device, allow_deletes=True) for device in DEVICES]
            if all(report.complete and not (report.committed or report.received or report.sent) for report in reports):
                return
        raise AssertionError("the devices do not settle")

    def check_the_end(self):
        assert all(files(laptop.store / "global") == files(self.lab.a.store / "global") for laptop in self.laptops)
        assert len({laptop.head() for laptop in self.laptops}) == 1
        assert all(
            files(self.projects[0][name].memory) == files(each[name].memory)
            for each in self.projects
            for name in PROJECTS
        ), "devices differ"
        assert TOKEN not in self.lab.published()
        store = self.laptops[0].store
        shown = [
            files(folder) for folder in (store / "global", *{project.memory for project in self.projects[0].values()})
        ]
        counts = [Counter(LINE.findall(data.decode())) for folder in shown for data in folder.values()]
        visible = set().union(*counts)
        self.tried |= {"kept", "once"} if self.alive else set()
        self.tried |= {"stays removed"} if self.removed else set()
        assert not self.alive.keys() - visible, f"lost: {self.alive.keys() - visible}"
        doubled = {line for count in counts for line, times in count.items() if times > 1} - self.baseless
        assert not doubled, f"doubled: {doubled}"
        assert not self.removed.keys() & visible, f"came back: {self.removed.keys() & visible}"
