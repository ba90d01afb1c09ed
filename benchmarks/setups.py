"""What a set-up of 500 units adds to a quiet round: `python -m benchmarks.setups [NOTES] [RUNS]`.

Two laptops with the same notes take turns, and one of them carries. The figures are medians of whole processes.
A quiet round is usually skipped at the gate, so it is also measured with the gate's record removed.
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
    return side


def timed(side: Side, *, in_full: bool) -> tuple[float, float]:
    """A quiet round's wall-clock and CPU time."""
    records = list(side.laptop.root.glob("cache/quiet-*.bin"))
    assert records, "the round before was not quiet"
    if in_full:
        for record in records:
            record.unlink()
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return side.quiet(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main(notes: int = 1000, runs: int = 21) -> int:
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        plan = Plan(Path(folder).resolve(), runs, 1)
        sides = [with_setup(Side(plan, notes).ready()), Side(plan, notes).ready()]
        for _ in range(3):
            time.sleep(SETTLE_SECONDS)
            for side in sides:
                side.quiet()
        for case, in_full in (("skipped", False), ("in full", True)):
            turns = [[timed(side, in_full=in_full) for side in sides] for _ in range(runs + 1)][1:]
            for column, clock in enumerate(("wall clock", "CPU")):
                carrying, plain = (statistics.median(turn[side][column] for turn in turns) for side in (0, 1))
                ratios.append(carrying / plain)
                print(f"{case}, {clock}: {carrying * 1000:.0f} ms / {plain * 1000:.0f} ms = {ratios[-1]:.2f}")
    print(f"Each must be under {MUST}.")
    return int(max(ratios) >= MUST)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
