"""What a set-up of 500 units adds to a quiet round: `python -m benchmarks.setups [RUNS]`.

Two laptops with the same notes take turns, and one of them carries. The figures are medians of whole processes.
The cases are the two of `benchmarks.rounds`, and a small store on a drive, where the set-up's share is largest.
A quiet round is usually skipped at the gate, so it is also measured with the gate's record removed.

`python -m benchmarks.setups oversized` instead gives two carrying laptops input far past the usual size. For each
case it prints the most CPU time and memory that one of `sync`, `review` and `allow` took, in a single run.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path

import memsync
from benchmarks.rounds import HEADING, MEMSYNC, SETTLE_SECONDS, Plan, Row, Side, compare
from tests.support.lab import DONE, PARTIAL, REPOSITORY, Lab, Laptop, put
from tests.support.servers import Sshd
from tests.support.setups import HOOKS, carry_both, lay_out, prompt

MUST = 1.15
# In the proportions of published set-ups. Every fourth skill has a script too.
UNITS = {"rules/{}.md": 60, "skills/{}/SKILL.md": 170, "commands/{}.md": 100, "agents/{}.md": 150}
UNITS |= {"agent-memory/critic/{}.md": 17}
MOST_SECONDS, MOST_MEGABYTES = 10, 1000
# A child inherits its parent's peak, so a small parent stands between.
USAGE = """import resource, subprocess, sys
code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(code, used.ru_utime + used.ru_stime, used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))"""
Contents = Mapping[str, str | bytes]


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


def oversized_cases() -> Iterator[tuple[str, Contents, Contents]]:
    """Each case's name, and what each of the two laptops gains."""

    def header(word: str) -> Contents:
        return {"agents/x.md": prompt("x", more="tags:\n" + "".join(f"- {word}{n:07}\n" for n in range(380_000)))}

    def permissions(word: str) -> Contents:
        return {"settings.json": json.dumps({"permissions": {"allow": [f"Bash({word} {n})" for n in range(40_000)]}})}

    markers = "".join(f"<!-- memsync:start s{n} -->\nx\n<!-- memsync:end s{n} -->\n" for n in range(20_000))
    mentions = {f"rules/{r}.md": "".join(f"@{r}x{n}{'a.b-' * 250} " for n in range(1900)) for r in range(5)}
    yield "A header of 4 MB", header("a"), {}
    yield "A header of 4 MB on each side", header("a"), header("b")
    yield "Two lists of 40,000 permissions", permissions("a"), permissions("b")
    yield "40,000 markers", {"CLAUDE.md": markers}, {}
    yield "9,500 mentions of 1 KB", mentions, {}
    yield "A skill of 49 MB", {"skills/x/SKILL.md": "x", "skills/x/font": random.Random(0).randbytes(49 << 20)}, {}


def cost(laptop: Laptop, *arguments: str) -> tuple[float, float]:
    """A command's CPU seconds and peak megabytes."""
    command, env = [sys.executable, "-c", USAGE, *MEMSYNC, *arguments], laptop.env | {"PYTHONPATH": str(REPOSITORY)}
    done = subprocess.run(command, cwd=laptop.home, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    code, seconds, megabytes = map(float, done.stdout.split())
    assert code in (DONE, PARTIAL), done.stderr.decode()
    return seconds, megabytes


def oversized() -> None:
    print(HEADING)
    for name, ours, theirs in oversized_cases():
        with tempfile.TemporaryDirectory() as folder:
            carry_both(lab := Lab(Path(folder).resolve()))
            lay_out(lab.a, {**ours, "rules/small.md": "Be brief.\n"})
            lay_out(lab.b, theirs)
            costs = [cost(lab.a, "sync"), cost(lab.b, "sync")]
            assert (lab.b.claude / "rules/small.md").exists(), f"{name} held back another file"
            costs += [cost(lab.b, "review"), cost(lab.b, "allow", str(lab.b.claude))]
        seconds, megabytes = map(max, zip(*costs, strict=True))
        print(Row(name, "CPU seconds", seconds, MOST_SECONDS, None))
        print(Row(name, "MB", megabytes, MOST_MEGABYTES, None), flush=True)


def main(runs: int = 21) -> None:
    print(HEADING)
    with tempfile.TemporaryDirectory() as folder:
        plan = Plan(Path(folder).resolve(), runs, 1)
        with Sshd(plan.folder).running() as sshd:
            for row in chain(rows(plan, 1000, sshd), rows(plan, 10_000), rows(plan, 1000)):
                print(row, flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["oversized"]:
        oversized()
    else:
        main(*map(int, sys.argv[1:]))
