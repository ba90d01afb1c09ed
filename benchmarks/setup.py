"""What a set-up of 500 units adds to a quiet round: `python -m benchmarks.setup [NOTES] [RUNS]`.

Two laptops with the same notes take turns, and one of them carries. The figures are medians of whole processes.
"""

import json
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import memsync
from benchmarks.rounds import SETTLE_SECONDS, Plan, Side
from tests.support.lab import put
from tests.support.setups import HOOKS, prompt

MUST = 1.15
# In the proportions of published set-ups. Every fourth skill has a script too.
UNITS = {"rules/{}.md": 60, "skills/{}/SKILL.md": 170, "commands/{}.md": 100, "agents/{}.md": 150}
UNITS |= {"agent-memory/critic/{}.md": 17}


def with_setup(side: Side) -> Side:
    claude = side.laptop.claude
    for pattern, count in UNITS.items():
        for number in range(count):
            path = put(claude / pattern.format(f"unit-{number}"), prompt(f"unit-{number}", "Do it well.\n" * 400))
            if path.name == "SKILL.md" and number % 4 == 0:
                put(path.parent / "scripts/go.sh", f"echo {number}\n")
    put(claude / "CLAUDE.md", "Be brief.\n")
    put(claude / "settings.json", json.dumps({"model": "opus", "hooks": HOOKS}))
    assert memsync.carry(side.laptop.machine).complete
    for _ in range(2):
        time.sleep(SETTLE_SECONDS)
        side.quiet()
    return side


def timed(side: Side) -> tuple[float, float]:
    """A quiet round's wall-clock and CPU time."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return side.quiet(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main(notes: int = 1000, runs: int = 21) -> int:
    with tempfile.TemporaryDirectory() as folder:
        plan = Plan(Path(folder).resolve(), runs, 1)
        sides = [with_setup(Side(plan, notes).ready()), Side(plan, notes).ready()]
        turns = [[timed(side) for side in sides] for _ in range(runs + 1)][1:]
    ratios = []
    for column, name in enumerate(("wall clock", "CPU")):
        carrying, plain = (statistics.median(turn[side][column] for turn in turns) for side in (0, 1))
        ratios.append(carrying / plain)
        print(f"{name}: {carrying * 1000:.0f} ms / {plain * 1000:.0f} ms = {ratios[-1]:.2f} (must be under {MUST})")
    return int(ratios[0] >= MUST)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
