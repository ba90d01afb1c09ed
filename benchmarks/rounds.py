"""Whole memsync processes beside plain git on the same notes: `python -m benchmarks.rounds [CASE...]`.

The two sides of each ratio take turns, and each figure is a median of wall-clock times after one warm-up.
Git's round is `git add -A; git commit; git pull; git push`, in a packed repository with its default settings.
Everything is in scratch homes, and ssh is OpenSSH with its default key exchange, and a relay makes a server distant.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.secrets import PROSE
from memsync.store.remote.ssh import end_kept_connections
from tests.support import lab
from tests.support.lab import REPOSITORY, SYSTEM_PATH, Laptop, Project, init_repository, note, put
from tests.support.servers import HOST, PASSWORD, USER, Forge, Relay, Sshd, make_certificate

NOTE_BYTES, PER_PROJECT = 2500, 20
MEMSYNC = [sys.executable, "-c", "from memsync.cli import main; main()"]  # What the installed command runs.
GIT_ROUND = "git add -A && { git commit -qm Edit || [ $? = 1 ]; } && git pull -q && git push -q"
GIT_START = 'git init -qb main && git add -A && git -c gc.auto=0 commit -qm Start && git remote add origin "$0"'
GIT_START += " && git push -qu origin main"
# A child inherits its parent's peak, so a small parent stands between.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))"""
# Notes younger than this are read again by memsync's scan, and by git's.
SETTLE_SECONDS = 2.1
ROUND_TRIP = 0.08
# Whether a round sends and whether it receives; its target with no connection open; its target and aim with one.
DISTANT = {
    "quiet": ((False, False), 0.55, 0.25, 0.1),
    "sends": ((True, False), 0.6, 0.25, 0.15),
    "receives": ((False, True), 0.7, 0.35, 0.2),
    "both": ((True, True), 0.85, 0.5, 0.3),
}
HEADING = "| Case | Measured | Figure | Must reach | Aim | Result |\n|---|---|--:|--:|--:|---|"


class Row(NamedTuple):
    name: str
    detail: str
    figure: float
    must: float | None
    aim: float | None

    def __str__(self) -> str:
        if self.must is None:
            return f"| {self.name} | {self.detail} | {self.figure:.2f} | | | |"
        result = "MISSED" if self.figure > self.must else "aim met" if self.figure <= (self.aim or 0) else "met"
        return f"| {self.name} | {self.detail} | {self.figure:.2f} | {self.must} | {self.aim or ''} | {result} |"


class Plan(NamedTuple):
    folder: Path
    runs: int
    scale: float
    with_git: bool = False

    def size(self, full: int) -> int:
        return max(PER_PROJECT, round(full * self.scale))


def projects(count: int, per_project: int) -> Iterator[tuple[str, dict[str, str]]]:
    """The same notes every time, with an index for each project."""
    chance, words = random.Random(0), " ".join(PROSE).split()
    for project in range(count // per_project):
        files = {}
        for number in range(per_project):
            body = "".join(" ".join(chance.choices(words, k=16)) + "\n" for _ in range(40))
            files[f"note-{number}.md"] = note(f"note-{number}", body)[: NOTE_BYTES - 1] + "\n"
        files["MEMORY.md"] = "".join(f"- [{name}]({name}) — what it says\n" for name in files)
        yield f"project-{project}", files


class Side:
    """A laptop with some notes and an empty remote, for memsync or for git."""

    def __init__(
        self, plan: Plan, count: int, *, git: bool = False, sshd: Sshd | None = None, per_project: int = PER_PROJECT
    ) -> None:
        root = Path(tempfile.mkdtemp(dir=plan.folder))
        self.git, self.laptop, self.edits = git, Laptop(root / "home", "laptop"), 0
        self.remote = init_repository(root / "remote.git", bare=True)
        self.url, home = f"forge:{self.remote}" if sshd else str(self.remote), self.laptop.home
        self.env = self.laptop.env | {"PYTHONPATH": str(REPOSITORY), "GIT_CONFIG_NOSYSTEM": "1"}
        self.env["PATH"] += f":{SYSTEM_PATH}" if git or plan.with_git else ""
        put(home / ".gitconfig", "[user]\nname = kim\nemail = kim@example.com\n[pull]\nrebase = false\n")
        if sshd:
            sshd.client(home, self.laptop.bin / "ssh", kex=None)
        self.folder, used = home / "notes" if git else home, {}
        for name, files in projects(count, per_project):
            if git:
                for file, text in files.items():
                    put(self.folder / "projects" / f"code+{name}" / file, text)
            else:
                used[str(self.laptop.project(f"code/{name}", files, used=False).path)] = {}
        put(home / ".claude.json", json.dumps({"projects": used}))

    def _time(self, command: list[str]) -> float:
        started = time.perf_counter()
        done = subprocess.run(command, cwd=self.folder, env=self.env, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            sys.exit(f"{command} failed:\n{(done.stdout + done.stderr).decode()}")
        return time.perf_counter() - started

    def start(self) -> float:
        return self._time(
            ["sh", "-c", GIT_START, self.url] if self.git else [*MEMSYNC, "migrate", "--remote", self.url]
        )

    def ready(self) -> "Side":
        """Started, and with nothing left over for the next round."""
        self.start()
        if self.git:
            self._time(["sh", "-c", 'git gc -q && git -C "$0" gc -q', str(self.remote)])
        for _ in range(2):
            time.sleep(SETTLE_SECONDS)
            self.quiet()
        return self

    def quiet(self) -> float:
        return self._time(["sh", "-c", GIT_ROUND] if self.git else [*MEMSYNC, "sync"])

    def edit(self, project: int = 0) -> None:
        self.edits += 1
        top = self.folder if self.git else self.laptop.store
        with open(top / f"projects/code+project-{project}/note-{self.edits % PER_PROJECT}.md", "a") as file:
            file.write(f"Fact {self.edits}.\n")

    def changed(self) -> float:
        branch = self.remote / "refs/heads/main"
        before = branch.exists() and branch.read_text()
        self.edit()
        seconds = self.quiet()
        if branch.read_text() == before:
            sys.exit("the change did not reach the remote")
        return seconds

    def trade(self, sends: bool, receives: bool) -> float:
        """A round with an edit to send, or another machine's to receive, or both, or neither."""
        if receives:
            other = self.remote.with_name("other")
            if not other.exists():
                lab.git(other.parent, "clone", self.remote, other)
            lab.git(other, "pull")
            news = put(other / "projects/code+project-0/news.md", note("news", f"At {time.time()}.\n"))
            lab.git(other, "add", "-A")
            lab.git(other, "commit", "-m", "News")
            lab.git(other, "push")
        seconds = self.changed() if sends else self.quiet()
        top = self.folder if self.git else self.laptop.store
        if receives and (top / news.relative_to(other)).read_text() != news.read_text():
            sys.exit("the news did not arrive")
        return seconds

    def peak_megabytes(self) -> float:
        self.edit()
        command = [sys.executable, "-c", PEAK, *MEMSYNC, "sync"]
        return int(subprocess.check_output(command, cwd=self.folder, env=self.env)) / 1e6


def medians(sides: list[Callable[[], float]], runs: int) -> list[float]:
    turns = [[side() for side in sides] for _ in range(runs + 1)][1:]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def ratio(name: str, one: float, other: float, must: float | None = None, aim: float | None = None) -> Row:
    return Row(name, f"{one * 1000:.0f} ms / {other * 1000:.0f} ms", one / other, must, aim)


def compare(name: str, sides: list[Callable[[], float]], runs: int, must: float | None, aim: float | None) -> Row:
    one, other = medians(sides, runs)
    return ratio(name, one, other, must, aim)


def both_rounds(
    name: str, sides: list[Side], runs: int, musts: tuple[float, float], aim: float | None
) -> Iterator[Row]:
    yield compare(f"{name}: quiet", [side.quiet for side in sides], runs, musts[0], aim)
    yield compare(f"{name}: one note", [side.changed for side in sides], runs, musts[1], aim)


def ssh(plan: Plan) -> Iterator[Row]:
    count = plan.size(1000)
    with Sshd(plan.folder).running() as sshd:
        sides = [Side(plan, count, git=git, sshd=sshd).ready() for git in (False, True)]
        yield from both_rounds(f"ssh, {count:,} notes / git", sides, plan.runs, (0.5, 0.5), None)


def distant_ssh(plan: Plan) -> Iterator[Row]:
    count = plan.size(1000)
    with Sshd(plan.folder).running() as sshd, Relay(sshd.port, ROUND_TRIP) as relay:
        sides = [Side(plan, count, git=git, sshd=sshd) for git in (False, False, True, True)]
        ours, unshared, _, sharing = sides
        unshared.env["GIT_SSH_COMMAND"] = "ssh -o ControlPath=none"
        sharing.env["GIT_SSH_COMMAND"] = f"ssh -o ControlMaster=auto -o ControlPersist=300 -S {plan.folder}/git"
        for side in sides:
            sshd.client(side.laptop.home, side.laptop.bin / "ssh", kex=None, relay=relay)
            side.ready()

        def logging_in(*traffic: bool) -> float:
            end_kept_connections(ours.laptop.machine, ours.url)
            return ours.trade(*traffic)

        for kind, (traffic, cold_must, must, aim) in DISTANT.items():
            turn = (logging_in, *(side.trade for side in sides))
            cold, kept, alone, default, shared = medians([partial(each, *traffic) for each in turn], plan.runs)
            yield ratio(f"distant ssh, {kind}: no connection open / git", cold, default, cold_must)
            yield ratio(f"distant ssh, {kind}: one open / git", kept, default, must, aim)
            yield ratio(f"distant ssh, {kind}: no sharing / git", alone, default)
            yield ratio(f"distant ssh, {kind}: git with one open / git", shared, default)


def distant_https(plan: Plan) -> Iterator[Row]:
    authority, context = make_certificate(plan.folder)
    with Forge(plan.folder, context) as forge, Relay(forge.port, ROUND_TRIP) as relay:
        sides = [Side(plan, plan.size(1000), git=git) for git in (False, True)]
        for side in sides:
            side.url = f"https://{HOST}:{relay.port}/{side.remote.relative_to(plan.folder)}"
            side.env |= {"GIT_SSL_CAINFO": str(authority), "GIT_CONFIG_PARAMETERS": "'http.postBuffer=1g'"}
            put(side.laptop.home / ".netrc", f"machine {HOST} login {USER} password {PASSWORD}\n")
            side.ready()
        for kind, (traffic, *_) in DISTANT.items():
            turn: list[Callable[[], float]] = [partial(side.trade, *traffic) for side in sides]
            yield compare(f"distant https, {kind} / git", turn, plan.runs, None, None)


def path(plan: Plan) -> Iterator[Row]:
    count = plan.size(10_000)
    sides = [Side(plan, count, git=git).ready() for git in (False, True)]
    yield from both_rounds(f"path, {count:,} notes / git", sides, plan.runs, (1.6, 2.7), 1)


def migrate(plan: Plan) -> Iterator[Row]:
    count = plan.size(10_000)
    sides: list[Callable[[], float]] = [lambda: Side(plan, count).start(), lambda: Side(plan, count, git=True).start()]
    yield compare(f"first migrate, {count:,} notes / git", sides, min(plan.runs, 3), 3, 1)


def history(plan: Plan) -> Iterator[Row]:
    """The commits come from real rounds, so the packs are as consolidation leaves them."""
    count, commits = plan.size(1000), plan.size(5000)
    old, new = Side(plan, count).ready(), Side(plan, count).ready()
    for number in range(commits):
        old.edit(number % (count // PER_PROJECT))
        if not old.laptop.sync().sent:
            sys.exit("a round sent nothing")
    time.sleep(SETTLE_SECONDS)
    yield from both_rounds(f"after {commits:,} commits / new store", [old, new], plan.runs, (1.2, 1.2), 1)


def scale(plan: Plan) -> Iterator[Row]:
    counts = plan.size(100_000), plan.size(10_000)
    sides = [Side(plan, count).ready() for count in counts]
    yield from both_rounds(f"{counts[0]:,} notes / {counts[1]:,}", sides, plan.runs, (10, 10), None)


def discovery(plan: Plan) -> Iterator[Row]:
    """One note to a project, so that the scan does not hide what the transcripts cost."""
    count, each = plan.size(500), 10
    used, unused = (Side(plan, count, per_project=1) for _ in range(2))
    for directory in (used.laptop.home / "code").iterdir():
        for _ in range(each):
            Project(used.laptop, directory).transcript(*PROSE * 10)
    name = f"{count:,} projects, {count * each:,} transcripts / none: quiet"
    yield compare(name, [used.ready().quiet, unused.ready().quiet], plan.runs, 1.3, None)


def memory(plan: Plan) -> Iterator[Row]:
    count = plan.size(10_000)
    side = Side(plan, count).ready()
    yield Row(f"peak memory, {count:,} notes: one note", "MB", max(side.peak_megabytes() for _ in range(3)), 60, 50)


CASES = {
    case.__name__: case for case in (ssh, distant_ssh, distant_https, path, migrate, history, scale, discovery, memory)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; by default all")
    parser.add_argument("--runs", type=int, default=11, help="turns for each figure")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size, for a quick trial")
    parser.add_argument("--with-git", action="store_true", help="put git on memsync's PATH, so that it is asked")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    print(HEADING)
    for name in options.cases or CASES:
        with tempfile.TemporaryDirectory(prefix="memsync-rounds-") as folder:
            for row in CASES[name](Plan(Path(folder).resolve(), options.runs, options.scale, options.with_git)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
