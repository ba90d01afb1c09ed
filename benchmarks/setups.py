"""What a set-up of 500 units adds to a quiet round: `python -m benchmarks.setups [RUNS]`.

Two laptops with the same notes take turns, and one of them carries. The figures are medians of whole processes.
The cases are the two of `benchmarks.rounds`, and a small store on a drive, where the set-up's share is largest.
A quiet round is usually skipped at the gate, so it is also measured with the gate's record removed.
"""

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import memsync
from benchmarks.rounds import HEADING, SETTLE_SECONDS, Plan, Row, Side, compare
from tests.support.lab import put
from tests.support.servers import Sshd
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


def timed(side: Side, *, in_full: bool) -> float:
    records = list(side.laptop.root.glob("cache/quiet-*.bin"))
    assert records, "the round before was not quiet"
    if in_full:
        for record in records:
            record.unlink()
    return side.quiet()


def rows(plan: Plan, notes: int, sshd: Sshd | None = None) -> Iterator[Row]:
    sides = [with_setup(Side(plan, notes, sshd=sshd).ready()), Side(plan, notes, sshd=sshd).ready()]
    for _ in range(3):
        time.sleep(SETTLE_SECONDS)
        for side in sides:
            side.quiet()
    for case, in_full in (("skipped", False), ("in full", True)):
        name = f"{'ssh' if sshd else 'path'}, {notes:,} notes, {case} / not carrying"
        yield compare(name, [partial(timed, side, in_full=in_full) for side in sides], plan.runs, MUST, None)


def main(runs: int = 21) -> None:
    print(HEADING)
    with tempfile.TemporaryDirectory() as folder:
        plan = Plan(Path(folder).resolve(), runs, 1)
        with Sshd(plan.folder).running() as sshd:
            for row in chain(rows(plan, 1000, sshd), rows(plan, 10_000), rows(plan, 1000)):
                print(row, flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
