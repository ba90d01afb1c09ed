"""How often a question finds its note: `python -m benchmarks.search FOLDER`.

Below FOLDER are memory folders. Each note is asked for by eight words of its index entry or, if it has none, of its
description. The words' source is left out of what is searched.
"""

import argparse
import random
import re
import tempfile
import time
from pathlib import Path

import memsync
from memsync.notes.header import field, split_note

WORDS = 8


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
    parser.add_argument("folder", type=Path)
    parser.add_argument("--queries", type=int, default=500)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        quality(Path(scratch, "home"), options)


if __name__ == "__main__":
    main()
