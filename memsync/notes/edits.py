"""A side's edits, cut so that each code block's two fences stay together.

All fences look alike, so a diff may pair a new block's fences with those of an old one. If the other side then
removes the old block, the new one would be left half open, or be code no longer.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from memsync.notes.diff import Hunk
from memsync.notes.lines import code_blocks, fenced, is_wordy


class Edit(NamedTuple):
    """One side put the lines of `run` in place of base lines `start:end`. Edits sort by place, then by content."""

    start: int
    end: int
    run: list[str]


# A side's lines, and how they differ from the base.
Side = tuple[Sequence[str], list[Hunk]]


def edits_of(base: Sequence[str], one: Side, other: Side) -> tuple[list[Edit], list[Edit]]:
    """Each side's changes. Fences that it cannot share with the base count as removed and inserted."""
    blocks = code_blocks(fenced(base))
    hunks, other_hunks = (_unpair(base, blocks, *side) if blocks else side[1] for side in (one, other))
    return _edits(base, blocks, one[0], hunks, other_hunks), _edits(base, blocks, other[0], other_hunks, hunks)


def _unpair(base: Sequence[str], blocks: list[tuple[int, int]], side: Sequence[str], hunks: list[Hunk]) -> list[Hunk]:
    """Give up the fences and blank lines of each block whose two fences are no longer one block's."""
    places, new_blocks = _Places(hunks), set(code_blocks(fenced(side)))
    extra = []
    for opening, closing in blocks:
        if (places.kept(opening), places.kept(closing)) not in new_blocks:
            blanks = [old for old in range(opening, closing) if not base[old].strip()]
            extra += places.retake([opening, *blanks, closing])
    return _joined(sorted(hunks + extra))


def _edits(
    base: Sequence[str], blocks: list[tuple[int, int]], side: Sequence[str], hunks: list[Hunk], others: list[Hunk]
) -> list[Edit]:
    """Where the other side has removed a block, what this side wrote in it gets the fences as its own."""
    ours, theirs = _Places(hunks), _Places(others)
    extra: list[Hunk] = []
    for opening, closing in blocks:
        if theirs.kept(opening) is None and ours.kept(opening) is not None and ours.inserts_between(opening, closing):
            block = range(opening, closing + 1)
            if all(theirs.kept(old) is None for old in block if is_wordy(base[old])):
                extra += ours.retake(block)
    dropped = {hunk.first for hunk in extra if is_wordy(base[hunk.start])}
    return [
        Edit(start, end, [side[new] for new in range(first, last) if new not in dropped])
        for start, end, first, last in _joined(sorted(hunks + extra))
    ]


class _Places:
    def __init__(self, hunks: list[Hunk]) -> None:
        self.hunks, self.starts = hunks, [hunk.start for hunk in hunks]
        self.insertions = [hunk.start for hunk in hunks if hunk.first < hunk.last]

    def kept(self, old: int) -> int | None:
        """Where a base line now is, unless it was removed."""
        number = bisect_right(self.starts, old)
        if not number:
            return old
        hunk = self.hunks[number - 1]
        return None if old < hunk.end else hunk.last + old - hunk.end

    def retake(self, lines: Iterable[int]) -> list[Hunk]:
        """The changes that remove and insert again those of some base lines that were kept."""
        return [Hunk(old, old + 1, new, new + 1) for old in lines if (new := self.kept(old)) is not None]

    def inserts_between(self, opening: int, closing: int) -> bool:
        return bisect_left(self.insertions, opening + 1) < bisect_right(self.insertions, closing)


def _joined(hunks: list[Hunk]) -> list[Hunk]:
    joined = hunks[:1]
    for hunk in hunks[1:]:
        if hunk.start == joined[-1].end:
            joined[-1] = joined[-1]._replace(end=hunk.end, last=hunk.last)
        else:
            joined.append(hunk)
    return joined
