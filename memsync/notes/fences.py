"""Keeping a code block's two fences together.

All fences look alike, so a diff may pair a new block's fences with those of an old one. If the other side then
removes the old block, the new one would be left half open, or be code no longer.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from memsync.notes.diff import Hunk
from memsync.notes.lines import fenced


def pair_fences(base: Sequence[str], side: Sequence[str], hunks: list[Hunk], other_hunks: list[Hunk]) -> list[Hunk]:
    """A side's changes, with the fences that it cannot share with the base counted as removed and inserted."""
    if not hunks or not (old_blocks := _blocks(base)):
        return hunks
    ours, theirs, new_blocks = _Places(hunks), _Places(other_hunks), set(_blocks(side))
    unshared = []
    for opening, closing in old_blocks:
        top, bottom = ours.kept(opening), ours.kept(closing)
        if top is not None and bottom is not None and (top, bottom) in new_blocks:
            removed_there = theirs.kept(opening) is None or theirs.kept(closing) is None
            if not (removed_there and ours.inserts_between(opening, closing)):
                continue
        for old in range(opening, closing + 1):
            if (old in (opening, closing) or not base[old].strip()) and (new := ours.kept(old)) is not None:
                unshared.append(Hunk(old, old + 1, new, new + 1))
    return _joined(sorted(hunks + unshared))


def _blocks(lines: Sequence[str]) -> list[tuple[int, int]]:
    """The lines on which each code block opens and closes."""
    states = fenced(lines)
    edges = [number for number in range(len(lines)) if states[number] != states[number + 1]]
    return list(zip(edges[::2], edges[1::2], strict=False))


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
