"""How long it takes to find repeated notes, and how many that were planted are found.

    python -m benchmarks.repeated [NOTES...]

The notes are those of `benchmarks.field`. Twenty rules are planted in three projects each, with a fifth of their words
changed in each copy. Every size is run again with all notes as `feedback`, so that all are compared.
"""

import random
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import memsync
from benchmarks.field import folders
from memsync.claude.paths import sanitize
from memsync.commands.review.repeated import find_repeated
from memsync.device.opening import opened
from memsync.projects.survey import Survey

RULES, COPIES, RUNS = 20, 3, 5


def make_home(home: Path, notes: int, *, all_feedback: bool) -> memsync.Machine:
    chance, projects = random.Random(0), dict(folders(notes))
    words = sorted({word for text in projects["app0"].values() for word in re.findall("[a-z]{4,}", text)})
    for rule in range(RULES):
        said = chance.choices(words, k=60)
        for name in chance.sample(sorted(projects), COPIES):
            wording = " ".join(word if chance.random() > 0.2 else chance.choice(words) for word in said)
            projects[name][f"rule{rule}.md"] = f"---\ntype: feedback\n---\n{wording}\n"
    for name, files in projects.items():
        (directory := home / name).mkdir()
        (native := home / ".claude/projects" / sanitize(str(directory)) / "memory").mkdir(parents=True)
        for file, text in files.items():
            (native / file).write_bytes(
                (text.replace("type: project", "type: feedback") if all_feedback else text).encode()
            )
    memsync.migrate(machine := memsync.Machine(home, "bench"))
    return machine


def measure(machine: memsync.Machine) -> str:
    finding, reviewing = [], []
    for _ in range(RUNS):
        with opened(machine, dry_run=True) as (device, store):
            survey, start = Survey(device, store), time.process_time()
            find_repeated(device, store, survey)
            finding.append(time.process_time() - start)
        start = time.process_time()
        groups = [[path.rpartition("/")[2] for path in each.paths] for each in memsync.review(machine).repeated]
        reviewing.append(time.process_time() - start)
    whole = sum(any(group.count(f"rule{rule}.md") == COPIES for group in groups) for rule in range(RULES))
    times = f"finding {statistics.median(finding):.2f} s, review {statistics.median(reviewing):.2f} s of CPU"
    return f"{times}; {whole} of {RULES} rules found whole, in {len(groups)} groups"


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (3000, 12000)):
        for all_feedback in (False, True):
            with tempfile.TemporaryDirectory() as scratch:
                result = measure(make_home(Path(scratch).resolve(), size, all_feedback=all_feedback))
            print(f"{size} notes{', all feedback' * all_feedback}: {result}")
