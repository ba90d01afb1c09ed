"""The union merge of one file."""

from typing import NamedTuple


class Merged(NamedTuple):
    """The merged bytes, and whether both sides rewrote the same text."""

    data: bytes
    overlap: bool = False


def _edits(base: list[bytes], side: list[bytes]) -> tuple[set[int], dict[int, list[bytes]]]:
    from rapidfuzz.distance import Indel

    kept: set[int] = set()
    runs, new = {}, 0
    for block in Indel.opcodes(base, side).as_matching_blocks():
        if block.b > new:
            runs[block.a] = side[new : block.b]
        kept.update(range(block.a, block.a + block.size))
        new = block.b + block.size
    return kept, runs


def merge(base: bytes | None, ours: bytes, theirs: bytes) -> Merged:
    """Keep the base lines that both sides kept, and every run that either inserted."""
    if ours in (base, theirs) or theirs == base:
        return Merged(theirs if ours == base else ours)
    old, left, right = ([line + b"\n" for line in (text or b"").splitlines()] for text in (base, ours, theirs))
    (left_kept, left_runs), (right_kept, right_runs) = _edits(old, left), _edits(old, right)
    lines, overlap = [], False
    for position in range(len(old) + 1):
        first, second = sorted(b"".join(runs.get(position, [])) for runs in (left_runs, right_runs))
        if b"\n" + first in b"\n" + second or b"\n" + second in b"\n" + first:
            lines.append(max(first, second, key=len))
        else:
            lines += [first, second]
            overlap |= base is None or (position > 0 and position - 1 not in left_kept | right_kept)
        if position in left_kept and position in right_kept:
            lines.append(old[position])
    return Merged(b"".join(lines), overlap)
