"""What rules add to a round, and how long a purge takes: `python -m benchmarks.stores [rules|purge]`.

Both run whole memsync processes in scratch homes, with a remote on the same disk. The rounds with and without rules
take turns, each commits and sends one edit, and their figure is the median CPU time.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import memsync
from benchmarks.rounds import MEMSYNC, SETTLE_SECONDS
from memsync.device.opening import opened
from memsync.history.checkout import advance
from memsync.history.messages import create_commit
from memsync.keys.rules import DIRECTORY, IGNORE, ORIGIN
from memsync.notes.blob import Blob
from memsync.projects.rules import Rulebook, give
from tests.support.lab import REPOSITORY, Lab, Laptop, Project, note, put

MOST_ADDED, MOST_SECONDS = 0.05, 60


def with_projects(lab: Lab, count: int) -> list[Project]:
    projects = [
        lab.a.project(f"code/{n % 10}/p{n}", {"n.md": note("n")}, f"example.com:team{n % 10}/p{n}", used=False)
        for n in range(count)
    ]
    put(lab.a.home / ".claude.json", json.dumps({"projects": {str(project.path): {} for project in projects}}))
    lab.a.migrate(remote=lab.remote)
    return projects


def timed(laptop: Laptop, *arguments: str) -> tuple[float, float]:
    """The wall-clock and CPU seconds of one command."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    started, before, env = time.perf_counter(), used(), laptop.env | {"PYTHONPATH": str(REPOSITORY)}
    subprocess.run([*MEMSYNC, *arguments], env=env, cwd=laptop.home, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started, used() - before


def rules(folder: Path, projects: int, count: int, runs: int) -> bool:
    """No rule covers a project, since a project that is kept out costs a round less."""
    labs = [Lab(folder / name) for name in ("plain", "ruled")]
    edited = [with_projects(lab, projects)[0] for lab in labs]
    with opened(labs[1].a.machine) as (device, store):
        for n in range(count):
            kind, name = (DIRECTORY, f"~/clients/c{n}") if n % 2 else (ORIGIN, f"example.com/client{n}")
            give(device, [Rulebook.of(device, store.meta.records).new_rule(IGNORE, kind, [name])])
    times: list[list[float]] = [[], []]
    for run in range(-2, runs):
        time.sleep(SETTLE_SECONDS if run <= 0 else 0)
        for lab, project, taken in zip(labs, edited, times, strict=True):
            project.append("n.md", f"Line {run}.\n")
            taken += [timed(lab.a, "sync")[1]][: run >= 0]
    plain, ruled = map(statistics.median, times)
    added = ruled / plain - 1
    print(f"{projects} projects: {plain * 1000:.0f} ms, and {ruled * 1000:.0f} ms with {count} rules: {added:+.1%}")
    return added < MOST_ADDED


def purge(folder: Path, projects: int, commits: int) -> bool:
    """Each commit changes one note, in each project in turn."""
    lab = Lab(folder / "purge")
    with_projects(lab, projects)
    with opened(lab.a.machine) as (device, store):
        head, snapshot, keys = store.head, store.snapshot, sorted(store.meta.keys)
        for n in range(commits):
            key = keys[n % projects]
            changed = {"n.md": Blob.of(note("n", f"Version {n}.\n" * 40).encode())}
            before, folder_name = snapshot, store.meta.folder(key)
            snapshot = store.trees.with_files(snapshot, {folder_name: {**store.files(folder_name), **changed}})
            head = create_commit(device, store, snapshot, [head], "update", since=before)
        assert head is not None
        advance(device, store, head)
    lab.a.sync()
    lab.b.migrate(remote=lab.remote)
    here, there = timed(lab.a, "purge", keys[0], "--yes"), timed(lab.b, "sync")
    assert len(memsync.log(lab.b.machine)) >= commits - commits // projects - 1
    for name, (wall, cpu) in (("purge", here), ("the other device's next round", there)):
        print(f"{commits} commits, {projects} projects: {name} took {wall:.1f} s, {cpu:.1f} s of CPU")
    return here[0] < MOST_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", choices=["rules", "purge"])
    parser.add_argument("--runs", type=int, default=21)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        met = [rules(folder, 1000, 100, options.runs)] if options.case != "purge" else []
        met += [purge(folder, 100, 5000)] if options.case != "rules" else []
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
