"""How long Claude Code waits for each hook: `python -m benchmarks.hooks [NOTES]`."""

import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from filelock import FileLock

import memsync
from memsync.commands.install.install import install
from tests.support.lab import REPOSITORY, Lab, Laptop, Project, note

PROJECTS, RUNS = 20, 5


def wait_for_background(laptop: Laptop) -> None:
    time.sleep(0.5)
    with FileLock(laptop.root / "local/lock"):
        pass


def time_hook(project: Project, event: str) -> float:
    """The seconds that the installed hook takes, run as Claude Code runs it."""
    laptop = project.laptop
    hook = json.loads((laptop.claude / "settings.json").read_bytes())["hooks"][event][0]["hooks"][0]
    command = [hook["command"], *hook["args"]] if "args" in hook else ["/bin/sh", "-c", hook["command"]]
    given = json.dumps({"hook_event_name": event, "cwd": str(project.path)}).encode()
    began = time.perf_counter()
    subprocess.run(command, input=given, env=laptop.env, cwd=project.path, capture_output=True, check=True)
    return time.perf_counter() - began


def show(case: str, seconds: list[float], target: int) -> None:
    median, worst = statistics.median(seconds) * 1000, max(seconds) * 1000
    print(f"{case:32} median {median:5.0f} ms   worst {worst:5.0f} ms   target {target} ms")


def main(notes: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        lab = Lab(Path(scratch).resolve())
        laptop, content = lab.a, {f"n{n}.md": note(f"n{n}") for n in range(notes // PROJECTS)}
        laptop.env["PYTHONPATH"] = str(REPOSITORY)
        project, *_ = (laptop.project(f"code/p{number}", content) for number in range(PROJECTS))
        lab.join(laptop)
        install(laptop.machine, schedule=False)
        time.sleep(2)  # Until then every note counts as just changed.
        laptop.sync()
        print(f"{notes} notes in {PROJECTS} projects, {RUNS} runs each")

        def measure(case: str, event: str, target: int) -> None:
            seconds = []
            for _ in range(RUNS):
                seconds.append(time_hook(project, event))
                wait_for_background(laptop)
            show(case, seconds, target)

        measure("hook end (SessionEnd)", "SessionEnd", 100)
        measure("hook end (Stop)", "Stop", 100)
        measure("hook start, remote on a drive", "SessionStart", 2000)
        with FileLock(laptop.root / "local/lock"):
            show("hook start, store locked", [time_hook(project, "SessionStart") for _ in range(RUNS)], 2000)
        time.sleep(RUNS)
        with socket.create_server(("127.0.0.1", 0)) as silent:
            memsync.set_remote(laptop.machine, f"git://127.0.0.1:{silent.getsockname()[1]}/memory.git")
            show("hook start, silent remote", [time_hook(project, "SessionStart") for _ in range(RUNS)], 2000)
        time.sleep(RUNS)  # The rounds that were left waiting now fail, one after another.
        measure("hook start, connection refused", "SessionStart", 2000)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
