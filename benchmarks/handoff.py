"""Handing a conversation over: `python -m benchmarks.handoff`.

Whole memsync processes, with a drive as the remote. Each run starts from new laptops. The conversation is random
numbers, all of which travel, so it compresses worse than a real one.
"""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import memsync
from tests.support.encrypted import encrypted_pair
from tests.support.handoffs import add, said
from tests.support.lab import Lab, Project, git

TURN_BYTES = 5000


def stored(remote: Path) -> int:
    """The size of all objects. Ciphertext does not compress, so a push sends what it adds to this."""
    return sum(map(int, git(remote, "cat-file", "--batch-all-objects", "--batch-check=%(objectsize)").split()))


def measured(lab: Lab, project: Project, command: str) -> tuple[float, float, float, float]:
    """Seconds by the clock and of CPU, peak memory in MB, and kB sent."""
    before, started = stored(lab.remote), time.perf_counter()
    with project.laptop.start(command, project.path, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    assert status == 0, f"{command} failed"
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000, (stored(lab.remote) - before) / 1000


def run(size: float) -> dict[str, tuple[float, ...]]:
    noise = random.Random(1)

    def turn() -> dict[str, object]:
        return said(" ".join(str(noise.getrandbits(20)) for _ in range(TURN_BYTES // 7)), uuid=os.urandom(16).hex())

    with tempfile.TemporaryDirectory(prefix="memsync-handoff-") as folder:
        ours, theirs = encrypted_pair(lab := Lab(Path(folder).resolve()))
        transcript = ours.transcript()
        while transcript.stat().st_size < size:
            add(transcript, turn())
        found = {"handoff": measured(lab, ours, "handoff")}
        add(transcript, turn())
        found["handoff, one more turn"] = measured(lab, ours, "handoff")
        found["pickup"] = measured(lab, theirs, "pickup")
        add(next(theirs.native.parent.glob("*.jsonl")), turn())
        found["handed back after a turn"] = measured(lab, theirs, "handoff")
        started, used = time.perf_counter(), time.process_time()
        memsync.pickup(ours.laptop.machine, ours.path)
        found["pickup, through the library"] = (time.perf_counter() - started, time.process_time() - used)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--megabytes", type=float, default=20)
    options = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # A child's peak memory starts at its parent's.
        runs = list(pool.map(run, [options.megabytes * 1e6] * options.runs))
    print("Targets at 20 MB: under 3 s and 150 MB, and under 10 kB for one more turn. Medians:\n")
    print("| Case | Seconds | CPU seconds | Peak MB | kB sent |\n|---|--:|--:|--:|--:|")
    for case in runs[0]:
        medians = map(statistics.median, zip(*(each[case] for each in runs), strict=True))
        print(f"| {case} |", " | ".join(f"{value:.2f}" for value in medians), "|")


if __name__ == "__main__":
    main()
