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


@dataclass
class Touch:
    """What someone did to a note, and the devices, vaults and remotes that are known to have it."""

    author: object
    action: str
    note: str
    heard_by: set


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
        self.ever_removed = set()
        self.excused = Counter()  # Why removed lines need not stay away.
        self.copied = {}  # Lines with a copy that lives on its own, so that removing one does not end them; and why.
        self.baseless = set()  # Lines whose folder lost its base: their paragraph can stay in two versions.
        self.touches = []  # Who did what to which note, with the mark that tells who has heard of it.
        self.twins = set()  # The notes that may live on under two names.
        self.has_lost_history = False
        self.tried = set()

    def new_line(self, seen_in=None):
        self.written += 1
        self.alive[f"<{self.written}>"] = seen_in
        return f"Fact <{self.written}>.\n"

    def remove(self, text, removal, excuse=""):
        """Some lines were taken out. With an `excuse`, they may return."""
        for line in LINE.findall(text):
            self.alive.pop(line, None)
            self.removed[line] = removal
            self.ever_removed.add(line)
            if why := excuse or self.copied.get(line):
                self.excuse([line], why)

    def bring_back(self, line):
        """A person has asked for a line again. Another may have removed it meanwhile, so it need not stay either."""
        self.ever_removed.discard(line)
        self.removed.pop(line, None)
        self.copied.setdefault(line, "a copy")

    def excuse(self, lines, why):
        """These lines may return after they are removed."""
        for line in list(lines):
            self.copied.setdefault(line, why)
            if self.removed.pop(line, None):
                self.excused[why] += 1

    def touch(self, author, action, note):
        """An edit beats a deletion that it raced, and two renames keep both names."""
        self.touches.append(Touch(author, action, note, {author}))
        rivals = [each for each in self.touches if each.note == note and author not in each.heard_by]
        racing = [*rivals, self.touches[-1]] if rivals else []
        deleters = {each.author for each in racing if each.action == "delete"}
        if sum(each.action == "rename" for each in racing) > 1:
            self.twins.add(note)
        lines = [line for line, removal in self.removed.items() if removal.note == note]
        if note in self.twins:
            self.excuse(lines, "a copy")
        elif deleters and any(each.action != "delete" for each in racing):
            # The note comes back as its editor had it, with what its deleter had cut and the editor not yet seen.
            self.excuse((line for line in lines if self.removed[line].author in deleters), "a race")

    def _spread_news(self, device):
        """After a round that left nothing undone, a device has all that is on its remote, and that has all of its."""
        attached = {name for name, project in self.projects[device].items() if self.is_attached(project)}
        remote = memsync.get_remote(self.laptops[device].machine)
        here = {device, (device, "vault"), remote}
        for each in self.touches:
            if each.heard_by & here and (len(attached) == len(PROJECTS) or each.note == "me"):
                each.heard_by |= here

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
            self._spread_news(device)
        return report

    def sync(self, device, **options):
        """Until its store exists, the command that a person runs again is `migrate`."""
        if self.laptops[device].store.exists():
            return self.run(device, memsync.sync, **options)
        return self.run(device, memsync.migrate, remote=self.remotes[-1])

    def has_done(self, action, note, author=None):
        return any(
            (each.action, each.note) == (action, note) and author in (None, each.author) for each in self.touches
        )

    def is_attached(self, project):
        return project.memory != project.native

    def check(self):
        for line, project in self.alive.items():
            if project is not None and line not in self.set_aside(project.laptop):
                self.tried.add("seen")
                assert line in lines_in(project.memory), f"Claude Code lost sight of {line} in {project.path}"

    def set_aside(self, laptop):
        """The lines that could not be told from forgotten ones, once the state that could tell was lost."""
        folders = laptop.root.glob("backups/*/before-forget*") if self.has_lost_history else ()
        return set().union(*map(lines_in, folders))

    def age_locks(self):
        """A killed run's lock stays for ten minutes where nobody knows of the kill."""
        for repository in (*self.remotes, *(laptop.store for laptop in self.laptops)):
            for lock in repository.rglob("*.lock"):
                os.utime(lock, (lock.stat().st_mtime - 601,) * 2)

    def converge(self):
        for device in DEVICES:
            self.sync(device, allow_deletes=True)
            for path in self.laptops[device].store.glob("[gp]*/**/*.md"):
                if b"ghp_" in (data := path.read_bytes()):
                    path.write_bytes(re.sub(rb"ghp_\w+\n", b"", data))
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
        lost = self.alive.keys() - visible - set().union(*map(self.set_aside, self.laptops))
        assert not lost, f"lost: {lost}"
        doubled = {line for count in counts for line, times in count.items() if times > 1} - self.baseless
        assert not doubled, f"doubled: {doubled}"
        assert not self.removed.keys() & visible, f"came back: {self.removed.keys() & visible}"
