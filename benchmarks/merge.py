"""The speed of the union merge and the index, in CPU time: `python -m benchmarks.merge [--hostile]`."""

import random
import sys
import time
from collections.abc import Callable
from functools import partial

from memsync.notes.folder import merge_folder
from memsync.notes.index import reconcile_index
from memsync.notes.union import merge
from tests.support.lab import note
from tests.support.shapes import folder, texts

LARGEST_FILE = 5 * 1024 * 1024 - 1000
HOSTILE = ("\n", "a\nb\n", "```\nx\n```\n", "- [a](a.md) x\n", "k: v\n", "[", "[a](", "[[a", "`a", "a/", " ", "<!--\n")


def milliseconds(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) * 1000


def prose(count: int) -> list[str]:
    return [f"Fact {n}: the deploy script waits for the health check before it moves traffic.\n" for n in range(count)]


def note_merge(lines: list[str], every: int) -> Callable[[], object]:
    """Each side rewrites one line in `every`, appends a code block and moves the stamp."""
    sides = []
    for day in (1, 2):
        side = list(lines)
        for at in random.Random(day).sample(range(len(lines)), len(lines) // every):
            side[at] = f"Rewritten on day {day}, line {at}.\n"
        body = "".join(side) + f"\n```sh\nmake {day}\n```\n"
        sides.append(note("n", body, modified=f"2026-02-0{day}T00:00:00.000Z").encode())
    return partial(merge, note("n", "".join(lines)).encode(), *sides)


def index_work(count: int) -> dict[str, Callable[[], object]]:
    notes = {f"n{n}.md": note(f"n{n}", "".join(prose(30))) for n in range(count)}
    written = "".join(f"- [Note {n}](n{n}.md) — hook {n}\n" for n in range(0, count, 2))
    first = folder({**notes, "MEMORY.md": written})
    base = reconcile_index(first)
    sides = []
    for name in "ab":
        index = texts(base)["MEMORY.md"].replace("hook 2\n", f"hook of {name}\n") + f"- [New]({name}.md) — mine\n"
        sides.append(reconcile_index(base | folder({f"{name}.md": note(name), "MEMORY.md": index}), [base]))
    return {
        "first reconcile": partial(reconcile_index, first),
        "reconcile after an edit": partial(reconcile_index, base | folder({"n1.md": note("n1")}), [base]),
        "merge and reconcile": lambda: reconcile_index(merge_folder(base, *sides).files, [*sides, base]),
    }


def hostile() -> None:
    """Files at the size limit, changed at both ends on both sides."""
    for unit in HOSTILE:
        text = unit * (LARGEST_FILE // len(unit))
        for path, frame in (("n.md", "{}"), ("n.md", "---\nname: {}\n---\n"), ("MEMORY.md", "{}")):
            base, *sides = (folder({path: frame.format(f"{mark}\n{text}\n{mark}\n")}) for mark in "oab")
            start = time.process_time()
            reconcile_index(merge_folder(base, *sides).files, [*sides, base])
            place = "header" if frame != "{}" else path
            print(f"5 MB of {unit!r} in {place}: {time.process_time() - start:.1f} s", flush=True)


def main() -> None:
    def alike(count: int) -> list[str]:
        return [f"- [ ] check {n % 3}\n" for n in range(count)]

    for label, work, target in (
        ("3 KB note", note_merge(prose(38), 15), 1),
        ("125 KB note", note_merge(prose(1550), 50), 50),
        ("5,000 near-identical lines", note_merge(alike(5000), 50), 50),
    ):
        print(f"{label}: {milliseconds(work, 20):.2f} ms (target: under {target})")
    pairs = {
        "lines of prose": (note_merge(prose(2000), 50), note_merge(prose(20_000), 50)),
        "near-identical lines": (note_merge(alike(5000), 50), note_merge(alike(50_000), 50)),
    }
    small, large = index_work(400), index_work(4000)
    pairs |= {f"notes, {label}": (small[label], large[label]) for label in small}
    for label, works in pairs.items():
        few, many = map(milliseconds, works)
        print(f"ten times the {label}: {few:.1f} to {many:.1f} ms, {many / few:.1f} times (target: about 12 at most)")
    if "--hostile" in sys.argv:
        hostile()


if __name__ == "__main__":
    main()
