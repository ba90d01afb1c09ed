"""An encrypted remote beside a plain one: `python -m benchmarks.encryption`.

Whole memsync processes take turns on the same notes, with a drive as the remote. The long history is written
straight into the two remotes, one commit for each push, since 10,000 real rounds would take an hour.
"""

import argparse
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import memsync
from benchmarks.rounds import MEMSYNC, PER_PROJECT, Plan, Side
from memsync.notes.blob import Blob
from memsync.store.commits import Commits
from memsync.store.encrypted.key import Key
from memsync.store.encrypted.outer import Link, seal
from memsync.store.encrypted.thin import write_packs
from memsync.store.objects import Objects
from tests.support.encrypted import move_branch, outer_head
from tests.support.lab import Laptop, git

NOTES = 1000


class EncryptedSide(Side):
    def start(self) -> float:
        return self._time([*MEMSYNC, "migrate", "--remote", self.url, "--encrypt"])


def lengthen(plain: Side, encrypted: Side, pushes: int) -> None:
    """Give both remotes as many more pushes, each of one line."""
    key = Key.parse(memsync.get_key(encrypted.laptop.machine), "")
    for side in (plain, encrypted):
        with closing(Objects(str(side.laptop.store / ".git"))) as own, closing(Objects(str(side.remote))) as remote:
            store, outer = Commits(own), Commits(remote)
            start, head, tip = side.laptop.head(), side.laptop.head(), outer_head(side.remote)
            for number in range(pushes):
                project, note = divmod(number * 21 % NOTES, PER_PROJECT)
                folder, name, snapshot = f"projects/code+project-{project}", f"note-{note}.md", store.snapshot(head)
                files = dict(store.trees.files(snapshot, folder))
                files[name] = Blob.of(files[name].data + f"Fact {number}.\n".encode())
                snapshot = store.trees.with_files(snapshot, {folder: files})
                last, head = head, store.create(snapshot, [head], "laptop: update", ("id", "laptop"), time.time())
                if side is encrypted:
                    (pack,) = write_packs(store, head, last)
                    plaintext = f"{head}\n".encode() + pack
                    tip = seal(outer, key, Link(False, tip, key.encrypt(plaintext)))
            if side is encrypted:
                remote.flush()
            else:
                remote.copy(own, store.objects_since(head, [start]))
            move_branch(side.remote, tip if side is encrypted else head)


def join(side: Side, plan: Plan) -> None:
    laptop = Laptop(Path(tempfile.mkdtemp(dir=plan.folder)) / "home", "new")
    env = side.env | laptop.env
    if isinstance(side, EncryptedSide):
        env["MEMSYNC_KEY"] = memsync.get_key(side.laptop.machine)
    subprocess.run([*MEMSYNC, "migrate", "--remote", side.url], env=env, check=True, capture_output=True)


def bytes_sent(side: Side) -> int:
    """The pack of a one-line change, as git would send it whole."""
    before = outer_head(side.remote)
    side.changed()
    objects = git(side.remote, "rev-list", "--objects", "--no-object-names", f"{before}..main")
    command = ["git", "-C", str(side.remote), "pack-objects", "-q", "--stdout", "--window=0"]
    return len(subprocess.run(command, input=objects.encode(), capture_output=True, check=True).stdout)


def timed(action: Callable[[], object]) -> tuple[float, float]:
    """Wall-clock time, and the CPU time of the processes that an action starts."""
    started, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    action()
    return time.perf_counter() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def compare(name: str, actions: list[Callable[[], object]], runs: int, target: float) -> None:
    turns = [[timed(action) for action in actions] for _ in range(runs)]
    for index, clock in enumerate(("wall clock", "CPU")):
        one, other = (statistics.median(turn[side][index] for turn in turns) for side in (0, 1))
        cells = (f"{name}, {clock}", f"{one * 1000:.0f} ms", f"{other * 1000:.0f} ms", f"{one / other:.2f}", target)
        print("|", " | ".join(map(str, cells)), "|", "met" if one / other <= target else "MISSED", "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=11, help="turns for each round")
    parser.add_argument("--joins", type=int, default=3, help="turns for joining")
    parser.add_argument("--pushes", type=int, default=10_000, help="the length of history that a new device joins")
    options = parser.parse_args()
    print("| Case | Encrypted | Plain | Ratio | Target | Result |\n|---|--:|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory(prefix="memsync-encryption-") as folder:
        plan = Plan(Path(folder).resolve(), options.runs, 1)
        sides = [EncryptedSide(plan, NOTES).ready(), Side(plan, NOTES).ready()]
        compare("A quiet round", [side.quiet for side in sides], options.runs, 1.2)
        compare("A one-note round", [side.changed for side in sides], options.runs, 1.2)
        sent = [bytes_sent(side) for side in sides]
        print(f"| A one-line change | {sent[0]} B | {sent[1]} B | | 3000 B | {'met' if sent[0] < 3000 else 'MISSED'} |")
        lengthen(sides[1], sides[0], options.pushes)
        joins: list[Callable[[], object]] = [lambda side=side: join(side, plan) for side in sides]
        compare(f"Joining after {options.pushes:,} pushes", joins, options.joins, 2)


if __name__ == "__main__":
    main()
