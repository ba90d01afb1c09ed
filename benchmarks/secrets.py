"""The secret detector's errors on labelled lines, and its speed: `python -m benchmarks.secrets [--errors]`."""

import random
import sys
import time
from collections import Counter

from memsync.notes.secrets import find_secrets
from tests.support.secret_lines import fill, labelled

SEEDS = 20
NOTES, NOTE_BYTES, LARGEST_FILE = 4000, 2500, 5 * 1024 * 1024
PROSE = (
    "The deploy script waits for the health check before it moves traffic, so a slow start looks like a failure.",
    "**Why:** the user prefers small pull requests — large ones sat unreviewed for weeks.",
    "**How to apply:** run `pnpm test --filter api` first, and only then the whole suite.",
    "Retries live in `src/queue/worker.ts`; the limit is 5, and each attempt doubles the delay.",
    "Do not mock the database in integration tests. A mocked run once passed while the migration was broken.",
    "We chose Postgres over DynamoDB on 2026-03-04 because reports need joins across accounts.",
    "Staging is reset every night, and nothing written there should be expected to last.",
    "Ask before changing the public interface; two other teams build on it and release on their own schedule.",
)
HOSTILE = (b"a", b"A1", b"eyJ-", b"sk-A1", b"://a:", b"://a:b@", b"pass", b"password=", b"token=Ab1Cd2Ef3Gh4Ij5Kl6 ")


def errors(name: str) -> None:
    templates = labelled(name)
    wrong = Counter(
        (template, secret)
        for template, secret in templates
        for seed in range(SEEDS)
        if bool(find_secrets(fill(template, seed).encode())) != secret
    )
    for label, wanted in (("secrets missed", True), ("false alarms", False)):
        lines = sum(secret == wanted for _, secret in templates)
        count = sum(times for (_, secret), times in wrong.items() if secret == wanted)
        print(f"{name}: {label}: {count} of {lines * SEEDS} ({count / lines / SEEDS:.1%}), from {lines} lines")
    if "--errors" in sys.argv:
        for (template, secret), times in wrong.items():
            print(f"  {times:2} {'+' if secret else '-'} {template}")


def seconds(files: list[bytes]) -> float:
    began = time.process_time()
    for data in files:
        find_secrets(data)
    return time.process_time() - began


def speed(label: str, lines: list[str], target: str) -> None:
    generator = random.Random(0)
    notes = ["\n".join(generator.choices(lines, k=80)).encode()[:NOTE_BYTES] for _ in range(NOTES)]
    print(f"{label}: {sum(map(len, notes)) / 1e6 / seconds(notes):.0f} MB/s{target}")


def main() -> None:
    for name in ("develop", "fresh"):
        errors(name)
    speed("ordinary notes", list(PROSE), " (target: 100)")
    speed("notes of near misses only", [fill(line) for line, secret in labelled("develop") if not secret], "")
    took, unit = max((seconds([unit * (LARGEST_FILE // len(unit))]), unit) for unit in HOSTILE)
    print(f"slowest 5 MB file of one repeated fragment: {took:.1f} s, for {unit.decode()!r}")


if __name__ == "__main__":
    main()
