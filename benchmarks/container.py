"""A fresh container's start beside `git clone` of the same remote, over ssh: `python -m benchmarks.container`.

Each run has a new home, and its own checkout of one of the projects. The two sides take turns, and each figure
is a median of wall-clock times after one warm-up.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.rounds import MEMSYNC, Plan, Side, compare
from tests.support.lab import REPOSITORY, SYSTEM_PATH, Laptop
from tests.support.servers import Sshd

TARGET = 3


def fresh_start(plan: Plan, sshd: Sshd, url: str, count: int, *, git: bool) -> float:
    """How long it takes to have every note on disk."""
    box = Laptop(Path(tempfile.mkdtemp(dir=plan.folder)) / "home", "container")
    sshd.client(box.home, box.bin / "ssh", kex=None)
    env = box.env | {"PYTHONPATH": str(REPOSITORY), "GIT_CONFIG_NOSYSTEM": "1", "MEMSYNC_REMOTE": url}
    env["PATH"] += f":{SYSTEM_PATH}" if git else ""
    command = ["git", "clone", "-q", url, str(box.store)] if git else [*MEMSYNC, "migrate", "--ephemeral"]
    checkout = box.project("code/project-0", used=False).path
    started = time.perf_counter()
    done = subprocess.run(command, cwd=checkout, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    seconds = time.perf_counter() - started
    if done.returncode or len(list(box.store.glob("projects/*/note-*.md"))) != count:
        sys.exit(f"{command} did not bring {count} notes:\n{(done.stdout + done.stderr).decode()}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=11, help="turns for each figure")
    with tempfile.TemporaryDirectory(prefix="memsync-container-") as folder:
        plan, count = Plan(Path(folder).resolve(), parser.parse_args().runs, 1), 1000
        with Sshd(plan.folder).running() as sshd:
            host = Side(plan, count, sshd=sshd)
            host.start()
            sides = [lambda git=git: fresh_start(plan, sshd, host.url, count, git=git) for git in (False, True)]
            row = compare(f"fresh container, {count:,} notes over ssh / git clone", sides, plan.runs, TARGET, None)
    print(f"{row.name}: {row.detail} = {row.figure:.2f}; target {TARGET}, {'MISSED' if row.figure > TARGET else 'met'}")


if __name__ == "__main__":
    main()
