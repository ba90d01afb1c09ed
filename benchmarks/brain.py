"""The Brain's cost in a round that changes one note.

Run as `python -m benchmarks.brain`. Times are of whole processes. The rounds have no remote, which makes the
Brain's share as large as it can be.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
_LETTERS = {"latin": "abcdefghijklmnopqrstuvwxyz" * 3 + "éü", "cyrillic": "абвгдежзийклмнопрстуфхцчшыэюя"}
_LETTERS["cjk"] = "".join(map(chr, range(0x4E00, 0x5600)))


def make_note(number: int, siblings: int, words: list[str], chance: random.Random) -> str:
    """A note of about the median size of real ones, with a link to another."""
    lines = [" ".join(chance.choices(words, k=14)).capitalize() + " — `make test`." for _ in range(20)]
    lines.append(f"**Why:** see [[note-{chance.randrange(siblings)}]]." + " Postgres is on 5433." * (number == 7))
    header = [f"name: note-{number}", f"description: {' '.join(chance.choices(words, k=8))}", "metadata:"]
    header += ["  type: project", f"  modified: 2026-0{1 + number % 9}-{10 + number % 18}T10:00:00.000Z"]
    return "\n".join(["---", *header, "---", "", *lines, ""])


def run(home: Path, *arguments: str) -> tuple[float, float]:
    """One command's wall time and processor time, in a scratch home."""
    env = {"HOME": str(home), "USERPROFILE": str(home), "PYTHONPATH": str(REPOSITORY), "PYTHONUTF8": "1"}
    env |= {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ}
    before, start = _children_time(), time.perf_counter()
    subprocess.run([sys.executable, "-m", "memsync", *arguments], env=env, cwd=home, check=True, capture_output=True)
    return time.perf_counter() - start, _children_time() - before


def _children_time() -> float:
    if sys.platform == "win32":
        return float("nan")
    import resource

    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def make_home(home: Path, notes: int, projects: int) -> None:
    """A store in which one project in ten is in Cyrillic, and one in Chinese characters."""
    home.mkdir()
    run(home, "migrate")
    chance = random.Random(0)
    words = {
        script: [
            "".join(chance.choices(letters, k=chance.randint(2, 9) // len(letters[0].encode()) + 1))
            for _ in range(3000)
        ]
        for script, letters in _LETTERS.items()
    }
    for project in range(projects):
        folder = home / ".memsync/store/projects" / f"code+app{project}"
        folder.mkdir(parents=True)
        script = {8: "cyrillic", 9: "cjk"}.get(project % 10, "latin")
        for number in range(notes // projects):
            text = make_note(number, notes // projects, words[script], chance)
            (folder / f"project_{number}.md").write_text(text, encoding="utf-8")
    run(home, "sync")


def medians(times: list[tuple[float, float]]) -> tuple[float, float]:
    return statistics.median(wall for wall, _ in times), statistics.median(processor for _, processor in times)


def show(label: str, times: tuple[float, float], target: str = "") -> None:
    print(f"{label:46} {times[0] * 1000:7.0f} ms {times[1] * 1000:7.0f} ms  {target}")


def compare_rounds(homes: list[Path], projects: int, runs: int, *, change: bool) -> None:
    """The two homes take turns, so that both meet the same load."""
    times: dict[Path, list[tuple[float, float]]] = {home: [] for home in homes}
    for turn in range(runs):
        for home in homes:
            if change:
                with open(home / f".memsync/store/projects/code+app{turn % projects}/project_0.md", "a") as file:
                    file.write(f"Fact {turn}.\n")
            times[home].append(run(home, "sync"))
    without, with_brain = (medians(times[home]) for home in homes)
    label = "One-note round" if change else "Quiet round"
    added = " and ".join(f"{one / other - 1:+.0%}" for one, other in zip(with_brain, without, strict=True))
    show(f"{label}, no Brain", without)
    show(f"{label}, with a Brain", with_brain, added + " (target: at most +20%)" * change)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, default=10_000)
    parser.add_argument("--projects", type=int, default=200)
    parser.add_argument("--runs", type=int, default=11)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        homes = [Path(scratch, "plain"), Path(scratch, "brain")]
        for home in homes:
            make_home(home, options.notes, options.projects)
        print(f"{f'{options.notes} notes in {options.projects} projects':46} {'wall':>10} {'processor':>10}")
        show("Writing the Brain for the first time", run(homes[1], "brain", "Vault/Brain"))
        time.sleep(2.1)  # Until then, a scan does not trust the files' timestamps.
        run(homes[0], "sync")
        show("Checking every file of it", run(homes[1], "brain"))
        for change in (False, True):
            compare_rounds(homes, options.projects, options.runs, change=change)


if __name__ == "__main__":
    main()
