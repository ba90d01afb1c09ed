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
    winds_down_last = False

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


def notes_in(folder):
    return sorted(path for path in folder.rglob("*.md") if not path.name.startswith(("MEMORY", ".")))


def family(path):
    """A note keeps this part of its name through every rename, so that devices collide on very few notes."""
    return path.name.partition(".")[0].partition("-")[0]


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
        self.shaken = {}  # The devices whose last command met a fault, each with the notes that it wrote.
        self.blank = set()  # The devices that have lost their state, and have not yet found their place again.
        self.is_empty = {}  # By device and project.
        self.written = 0
        self.alive = {}  # Each line that nobody has removed, with the project that must show it on its device, if any.
        self.removed = {}  # Each line that must stay away.
        self.ever_removed = set()
        self.excused = Counter()  # Why removed lines need not stay away.
        self.copied = {}  # Lines with a copy that lives on its own, so that removing one does not end them; and why.
        self.baseless = set()  # Lines whose folder lost its base: their paragraph can stay in two versions.
        self.touches = []  # Who did what to which note, with the mark that tells who has heard of it.
        self.twins = set()  # The notes that may live on under two names.
        self.has_lost_history = self.is_linked = False
        self.tried = set()

    def new_line(self, seen_in=None):
        self.written += 1
        self.alive[f"<{self.written}>"] = seen_in
        return f"Fact <{self.written}>.\n"

    def remove(self, text, removal):
        """Some lines were taken out."""
        for line in LINE.findall(text):
            self.alive.pop(line, None)
            self.removed[line] = removal
            self.ever_removed.add(line)
            if why := self.why_untold(removal.author, removal.note) or self.copied.get(line):
                self.excuse([line], why)

    def why_untold(self, author, note):
        """Why a device may have no record of a note, so that removing a line looks like never having had it."""
        device = author[0] if isinstance(author, tuple) else author
        return "lost state" if device in self.blank else "a kill" if note in self.shaken.get(device, ()) else ""

    def bring_back(self, line):
        """A person has asked for a line again. Another may have removed it meanwhile, so it need not stay either."""
        self.ever_removed.discard(line)
        self.removed.pop(line, None)
        self.copied.setdefault(line, "a copy")

    def excuse(self, lines, why):
        """These lines may return after they are removed. A race excuses only the removals that have been made."""
        for line in list(lines):
            if why != "a race":
                self.copied.setdefault(line, why)
            if self.removed.pop(line, None):
                self.excused[why] += 1

    def touch(self, author, action, note):
        """An edit beats a deletion that it raced, and two renames keep both names."""
        self.touches.append(Touch(author, action, note, {author}))
        same = [each for each in self.touches[:-1] if each.note == note]
        # Linked checkouts of which one is detached give one device two copies of a note.
        is_split = (
            self.is_linked and author in DEVICES and not all(map(self.is_attached, self.projects[author].values()))
        )
        rivals = [each for each in same if author not in each.heard_by or (is_split and each.heard_by == {author})]
        racing = [*rivals, self.touches[-1]] if rivals else []
        # A note that is renamed and loses most of its text looks like one that was deleted.
        fatal = ("delete", "settle") if any(each.action == "rename" for each in racing) else ("delete",)
        deleters = {each.author for each in racing if each.action in fatal}
        if sum(each.action == "rename" for each in racing) > 1:
            self.twins.add(note)
        lines = [line for line, removal in self.removed.items() if removal.note == note]
        if note in self.twins:
            self.excuse(lines, "a copy")
        elif deleters and (editors := {each.author for each in racing if each.action != "delete"}):
            # The note comes back as each editor had it, with all that was cut before that editor heard of it.
            cutters = deleters | {each.author for each in self.touches if each.note == note and editors - each.heard_by}
            self.excuse((line for line in lines if self.removed[line].author in cutters), "a race")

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
        fault, is_risky, self.fault, report = self.fault or Fault(), bool(self.fault), None, None
        before = self._notes_on(device) if is_risky else set()
        with self._unplugged(device), injected(fault):
            try:
                report = command(self.laptops[device].machine, *arguments, **options)
            except memsync.MemsyncError as error:
                assert fault.struck or error.problem.kind in ("usage", "not-migrated", "busy", "brain", "config"), error
        said = [str(problem) for problem in getattr(report, "problems", ())]
        self.log.append(f"{device}: {command.__name__}{arguments} {options} {fault.struck and vars(fault)} {said}")
        self.notice_wiped_folders()
        if fault.struck:
            self.shaken.setdefault(device, set()).update(family(path) for path, _ in before ^ self._notes_on(device))
        elif report is not None and getattr(report, "complete", False) and command in (memsync.sync, memsync.migrate):
            self.shaken.pop(device, None)
            if all(map(self.is_attached, self.projects[device].values())):
                self.blank.discard(device)
            self._spread_news(device)
        return report

    def _notes_on(self, device):
        laptop = self.laptops[device]
        found = (path for top in (laptop.store, laptop.claude, laptop.home / "Brain") for path in notes_in(top))
        return {(path, path.read_bytes()) for path in found if path.is_file()}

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

    def notice_wiped_folders(self):
        """An emptied folder that is native, or becomes so before anyone confirms that, has deleted nothing."""
        for device in DEVICES:
            for name, project in self.projects[device].items():
                was_empty, self.is_empty[device, name] = self.is_empty.get((device, name)), not notes_in(project.memory)
                if not self.is_attached(project) and (was_empty or self.is_empty[device, name]):
                    mine = [line for line, each in self.removed.items() if each.author == device]
                    self.excuse([line for line in mine if self.removed[line].note.startswith(name)], "a wiped folder")

    def check(self):
        for line, project in self.alive.items():
            if project is not None and line not in self.set_aside(project.laptop):
                self.tried.add("seen")
                assert line in lines_in(project.memory), f"Claude Code lost sight of {line} in {project.path}"

    def text_set_aside(self, laptop):
        """What could not be told from forgotten text, once the state that could tell was lost."""
        folders = laptop.root.glob("backups/*/before-forget*") if self.has_lost_history else ()
        return b"".join(data for folder in folders for data in files(folder).values()).decode()

    def set_aside(self, laptop):
        return set(LINE.findall(self.text_set_aside(laptop)))

    def age_locks(self):
        """A killed run's lock stays for ten minutes where nobody knows of the kill."""
        for repository in (*self.remotes, *(laptop.store for laptop in self.laptops)):
            for lock in repository.rglob("*.lock"):
                os.utime(lock, (lock.stat().st_mtime - 601,) * 2)

    def converge(self):
        for device in DEVICES:
            held = "".join(map(str, self.sync(device, allow_deletes=True).problems))
            for path in self.laptops[device].store.glob("[gp]*/**/*.md"):
                data = path.read_bytes()
                if TOKEN.encode() in data or f"{path.name}: held" in held:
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
        visible = {line for count in counts for line in count}
        self.tried |= {"kept", "once"} if self.alive else set()
        self.tried |= {"stays removed"} if self.removed else set()
        lost = self.alive.keys() - visible - set().union(*map(self.set_aside, self.laptops))
        assert not lost, f"lost: {lost}"
        doubled = {line for count in counts for line, times in count.items() if times > 1} - self.baseless
        assert not doubled, f"doubled: {doubled}"
        assert not self.removed.keys() & visible, f"came back: {self.removed.keys() & visible}"
