"""Every command, through the command line and the library: `python -m benchmarks.commands [--notes N] [--release PY]`.

Each column has a scratch home of its own, with the notes of `benchmarks/field.py` and a remote on the same disk. It
lives through `STEPS` in order, and the columns take turns. A figure is CPU time: that of the whole process for the
command line, and that of the call alone, with its imports, for the library. A step that changes nothing is repeated,
and gives its median. `--release` adds the command line of the memsync that another Python has installed.
"""

import argparse
import json
import math
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.field import folders
from benchmarks.rounds import SETTLE_SECONDS
from memsync.device.opening import opened
from memsync.history.checkout import advance
from memsync.history.messages import create_commit
from memsync.notes.blob import Blob
from tests.support.lab import DONE, PARTIAL, REPOSITORY, TOKEN, USAGE, Lab, note, put

# A child inherits its parent's peak of memory, so a small parent stands between.
MEASURE = """import resource, subprocess, sys
done = subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
sys.exit(done.returncode)"""
COMMAND = "from memsync.cli import main; main()"
CALL = """import memsync, os, sys, time
machine, began = memsync.Machine(os.environ["HOME"], "mac", environ=dict(os.environ)), time.process_time()
memsync.{}
print(time.process_time() - began, file=sys.stderr)"""
NOTE = ".memsync/store/projects/code+app0/timed.md"


class Home:
    """One column."""

    def __init__(self, root: Path, notes: int, commits: int, python: str, *, library: bool = False) -> None:
        self.lab, self.commits, self.python, self.library = Lab(root), commits, python, library
        self.laptop = laptop = self.lab.a
        self.env = laptop.env | ({"PYTHONPATH": str(REPOSITORY)} if python == sys.executable else {})
        projects = [laptop.project(f"code/{n}", files, used=False).with_history(n) for n, files in folders(notes)]
        put(laptop.home / ".claude.json", json.dumps({"projects": {str(each.path): {} for each in projects}}))
        projects[0].write("timed.md", note("timed"))
        projects[0].transcript("Deploy on Tuesdays only. " * 100)
        laptop.project("code/copy")
        put(laptop.claude / "CLAUDE.md", "Answer briefly.\n")
        (laptop.home / "remote.git").symlink_to(self.lab.remote)

    def run(self, step: "Step") -> tuple[float, float]:
        """The seconds and megabytes of one run."""
        program = [CALL.format(step.call)] if self.library else [COMMAND, *shlex.split(step.command)]
        command = [sys.executable, "-c", MEASURE, self.python, "-c", *program]
        done = subprocess.run(command, env=self.env, cwd=self.laptop.home, capture_output=True, text=True)
        if done.returncode == USAGE and self.python != sys.executable:  # That release lacks the command.
            return math.nan, math.nan
        if done.returncode not in (DONE, PARTIAL):
            raise RuntimeError(f"{step.command}: {done.stderr}")
        seconds, megabytes = map(float, done.stdout.split())
        return float(done.stderr.split()[-1]) if self.library else seconds, megabytes

    def wait(self) -> None:
        """Let the files grow old enough to be remembered, as most are."""
        time.sleep(SETTLE_SECONDS)

    def settle(self) -> None:
        self.wait()
        self.run(SYNC)

    def live(self) -> None:
        """Add the commits, each of which changes a note in the next project."""
        with opened(self.laptop.machine) as (device, store):
            head, snapshot = store.head, store.snapshot
            keys = sorted(key for key in store.meta.keys if store.files(store.meta.folder(key)))
            for number in range(self.commits):
                key = keys[number % len(keys)]
                files = store.trees.files(snapshot, folder := store.meta.folder(key))
                edit = {max(files): Blob.of(files[max(files)].data + f"Fact {number}.\n".encode())}
                before, snapshot = snapshot, store.trees.with_files(snapshot, {folder: {**files, **edit}})
                head = create_commit(device, store, snapshot, [head], "update", since=before)
            advance(device, store, head)
        self.run(SYNC)
        self.settle()

    def edit(self, line: str = "One more fact.") -> None:
        with open(self.laptop.home / NOTE, "a") as file:
            file.write(f"{line}\n")

    def delete(self) -> None:
        (self.laptop.home / NOTE).unlink()
        self.run(SYNC)


class Step(NamedTuple):
    command: str
    call: str
    before: Callable[[Home], None] = lambda home: None
    repeats: bool = False
    remark: str = ""


SYNC = Step("sync", "sync(machine)", repeats=True)
STEPS = [
    Step("migrate --remote ./remote.git", "migrate(machine, remote='./remote.git')", Home.wait),
    Step("status", "status(machine)", Home.live, repeats=True),
    Step("doctor", "doctor(machine)", repeats=True),
    Step("log", "log(machine)", repeats=True),
    Step("log -n 10", "log(machine, limit=10)", repeats=True),
    Step(f"log {NOTE}", f"log(machine, '{NOTE}')", repeats=True),
    Step("search default argument", "search(machine, 'default argument', limit=20)", remark="first"),
    Step("search default argument", "search(machine, 'default argument', limit=20)", repeats=True),
    Step("ls", "list_projects(machine)", repeats=True),
    Step("show app0/timed.md", "read_note(machine, 'app0/timed.md')", repeats=True),
    Step("review", "review(machine)", repeats=True),
    Step("devices", "devices(machine)", repeats=True),
    Step("remote", "get_remote(machine)", repeats=True),
    Step("garden --dry-run", "run_garden(machine, dry_run=True)", repeats=True),
    SYNC,
    Step("diff", "diff(machine)", Home.edit, repeats=True),
    Step("pull", "pull(machine)"),
    Step("push", "push(machine)"),
    Step("undo --yes", "undo(machine)"),
    Step("restore", "restore(machine)", Home.delete),
    Step(f"promote {NOTE}", f"promote(machine, '{NOTE}')"),
    Step(f"allow {NOTE}", f"allow(machine, '{NOTE}')", lambda home: (home.edit(TOKEN), home.run(SYNC))),
    Step("link code/copy ~/code/app1", "link(machine, 'code/copy', '~/code/app1')"),
    Step("unlink code/copy", "unlink(machine, 'code/copy')"),
    Step("ignore code/app2", "ignore(machine, 'code/app2')"),
    Step("unignore code/app2", "unignore(machine, 'code/app2')"),
    Step("install --no-schedule", "install(machine, schedule=False)"),
    Step("carry", "carry(machine)"),
    Step("purge ~/code/app3 --yes", "purge(machine, '~/code/app3')"),
    Step("brain Vault/Brain", "refresh_brain(machine, 'Vault/Brain')", Home.settle, remark="first"),
    Step("brain", "refresh_brain(machine)", Home.settle),
    Step("name ~/code/app1 Shop", "name_project(machine, '~/code/app1', 'Shop')"),
    Step("encrypt --yes", "encrypt(machine)"),
    Step("key", "get_key(machine)", repeats=True),
    Step("handoff code/app0", "handoff(machine, 'code/app0')"),
    Step("pickup code/app0", "pickup(machine, 'code/app0')"),
    Step("forget --yes", "forget(machine)"),
    Step("uninstall", "uninstall(machine)"),
]


def measure(homes: list[Home], step: Step, runs: int) -> list[tuple[float, float]]:
    """Each column's median seconds and megabytes."""
    for home in homes:
        step.before(home)
    turns = [[home.run(step) for home in homes] for _ in range(runs if step.repeats else 1)]
    return [statistics.median_low(column) for column in zip(*turns, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in (("--notes", 3000), ("--commits", 300), ("--runs", 3)):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--release", metavar="PYTHON")
    options = parser.parse_args()
    columns = {"Command": sys.executable, "Library": sys.executable, "Release": options.release}
    with tempfile.TemporaryDirectory() as scratch:
        homes = [
            Home(Path(scratch, name).resolve(), options.notes, options.commits, python, library=name == "Library")
            for name, python in columns.items()
            if python
        ]
        print("| Step | Command | Library |" + " Release | Command / release |" * bool(options.release))
        for step in STEPS:
            found = measure(homes, step, options.runs)
            cells = [f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in found]
            cells += [f"{found[0][0] / seconds:.2f}" for seconds, _ in found[2:]]
            print(f"| {step.remark} `{step.command}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
