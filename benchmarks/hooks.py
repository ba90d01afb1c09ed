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
from memsync.store.remote.ssh import end_kept_connections
from tests.support.lab import REPOSITORY, Lab, Laptop, Project, note, put
from tests.support.servers import Relay, Sshd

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


def distant(notes: int) -> None:
    """Another machine has sent a note, and the remote is behind ssh at a round trip of 150 ms."""
    with tempfile.TemporaryDirectory() as scratch:
        lab, content = Lab(Path(scratch).resolve()), {f"n{n}.md": note(f"n{n}") for n in range(notes // PROJECTS)}
        laptop, url = lab.a, f"forge:{lab.remote}"
        laptop.env["PYTHONPATH"] = str(REPOSITORY)
        project, *_ = (laptop.project(f"code/p{number}", content) for number in range(PROJECTS))
        lab.join()
        install(laptop.machine, schedule=False)
        with Sshd(lab.root).running() as sshd, Relay(sshd.port, 0.15) as relay:
            sshd.client(laptop.home, laptop.bin / "ssh", kex=None, relay=relay)
            memsync.set_remote(laptop.machine, url)
            laptop.sync()
            for is_open in (True, False):
                seconds, in_time = [], 0
                for run in range(RUNS):
                    name = f"global/news-{is_open}-{run}.md"
                    put(lab.b.store / name, note("news"))
                    lab.b.sync()
                    if not is_open:
                        end_kept_connections(laptop.machine, url)
                    seconds.append(time_hook(project, "SessionStart"))
                    in_time += (laptop.store / name).exists()
                    wait_for_background(laptop)
                show(f"hook start, 150 ms, {'one' if is_open else 'none'} open", seconds, 2000)
                print(f"{'':32} the news was there {in_time} times of {RUNS}")


if __name__ == "__main__":
    for cases in (main, distant):
        cases(int(sys.argv[1]) if sys.argv[1:] else 1000)
