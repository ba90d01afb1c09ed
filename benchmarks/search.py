"""The speed of a search beside another release's, and how often a question finds its note.

    python -m benchmarks.search speed [--release PATH/TO/memsync]
    python -m benchmarks.search quality FOLDER

Below FOLDER are memory folders. Each note is asked for by eight words of its index entry or, if it has none, of its
description. The words' source is left out of what is searched.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import memsync
from benchmarks.brain import REPOSITORY, _children_time, make_home, medians, show
from memsync.notes.header import field, split_note

WORDS = 8
QUERIES = {
    "one note in each project": "postgres 5433",
    "a question": "which port is postgres listening on today",
    "every note": "make test",
}


def timed(program: list[str], home: Path, words: str, *, path: str = "") -> tuple[float, float]:
    env = {"HOME": str(home), "USERPROFILE": str(home), "PYTHONPATH": path, "PYTHONUTF8": "1"}
    before, start = _children_time(), time.perf_counter()
    subprocess.run([*program, "search", *words.split()], env=env, cwd=home, check=True, capture_output=True)
    return time.perf_counter() - start, _children_time() - before


def speed(home: Path, options: argparse.Namespace) -> None:
    """The two programs take turns, so that both meet the same load."""
    make_home(home, options.notes, options.projects)
    time.sleep(2.1)  # Until then, a scan does not trust the files' timestamps.
    ours = [sys.executable, "-m", "memsync"]
    print(f"{f'{options.notes} notes in {options.projects} projects':46} {'wall':>10} {'processor':>10}")
    show("The first search, which builds the index", timed(ours, home, "first", path=str(REPOSITORY)))
    print(f"The index takes {sum(p.stat().st_size for p in home.glob('.memsync/cache/*.sqlite')) / 1e6:.0f} MB")
    for label, words in QUERIES.items():
        new, old = [], []
        for _ in range(options.runs):
            new.append(timed(ours, home, words, path=str(REPOSITORY)))
            old += [timed([options.release], home, words)] if options.release else []
        share = f"{medians(new)[1] / medians(old)[1]:.0%} of the release's processor time" if old else ""
        show(label, medians(new), share)
        if old:
            show("  the release", medians(old))


def _without_description(note: bytes) -> bytes:
    header, body = split_note(note)
    return re.sub(rb"(?m)^description:.*\n(?:[ \t].*\n)*", b"", header) + body


def quality(home: Path, options: argparse.Namespace) -> None:
    home.mkdir()
    machine, chance, asked = memsync.Machine(home=home, name="benchmark"), random.Random(0), {}
    memsync.migrate(machine)
    folders = sorted({path.parent for path in options.folder.rglob("*.md")})
    for number, folder in enumerate(folders):
        index = "".join(path.read_text(errors="replace") for path in folder.glob("MEMORY.md"))
        entries = dict(re.findall(r"\]\(([^()]+\.md)\)(.*)", index))
        for path in sorted(path for path in folder.glob("*.md") if not path.name.startswith("MEMORY")):
            note, copy = path.read_bytes(), home / f".memsync/store/projects/p{number}" / path.name
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(note if path.name in entries else _without_description(note))
            words = [w for w in (entries.get(path.name) or field(note, "description") or "").split() if w.strip("—–-")]
            if len(words) >= WORDS // 2:
                start = chance.randrange(max(1, len(words) - WORDS + 1))
                asked[f"projects/p{number}/{path.name}"] = words[start : start + WORDS]
    time.sleep(2.1)
    ranks, no_hit = [], 0
    for path, words in chance.sample(sorted(asked.items()), min(len(asked), options.queries)):
        report = memsync.search(machine, words, limit=5)
        found = [hit.path for hit in (*report.hits, *report.near)]
        ranks.append(found.index(path) + 1 if path in found else len(asked))
        no_hit += not report.hits
    first, five = (sum(rank <= most for rank in ranks) / len(ranks) for most in (1, 5))
    print(f"{len(ranks)} questions: first {first:.1%}, in the first five {five:.1%}, no hit {no_hit / len(ranks):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    (timing := commands.add_parser("speed")).set_defaults(run=speed)
    timing.add_argument("--release", help="another release's memsync program")
    for name, default in (("--notes", 10_000), ("--projects", 200), ("--runs", 7)):
        timing.add_argument(name, type=int, default=default)
    (asking := commands.add_parser("quality")).set_defaults(run=quality)
    asking.add_argument("folder", type=Path)
    asking.add_argument("--queries", type=int, default=500)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.run(Path(scratch, "home"), options)


if __name__ == "__main__":
    main()
