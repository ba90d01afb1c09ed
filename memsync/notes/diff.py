"""A line diff that finds the edit a person made, at a cost in proportion to the text.

The shortest diff is often not that edit: it will pair three blank lines before two sentences. So lines that
occur once on each side are paired first, and only what lies between them gets a shortest diff.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from memsync.notes.lines import HEADING, code_blocks, fenced, is_wordy

_DEPTH = 3  # How often a stretch is searched again for lines that occur once in it.
_CONTEXT = 3  # The unchanged lines on each side of a change, in a unified diff.
_WINDOW = 2048  # A shortest diff is quadratic, so it sees only this many lines at a time.


class Hunk(NamedTuple):
    """Lines `start:end` of the old text became lines `first:last` of the new."""

    start: int
    end: int
    first: int
    last: int


def diff(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """The changes, in order."""
    differ = _Differ(old, new)
    whole = Hunk(0, len(old), 0, len(new))
    for stretch in _gaps(whole, differ.fence_anchors(whole)):
        differ.compare(stretch, _DEPTH)
    hunks = differ.hunks
    for number, hunk in enumerate(hunks):
        if hunk.start == hunk.end or hunk.first == hunk.last:
            floor = hunks[number - 1].end + 1 if number else 0
            ceiling = hunks[number + 1].start - 1 if number + 1 < len(hunks) else len(old)
            hunks[number] = differ.slide(hunk, hunk.start - floor, ceiling - hunk.end)
    return hunks


def unified(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """The lines of a unified diff, below its two file names."""
    groups: list[list[Hunk]] = []
    for hunk in diff(old, new):
        if not groups or hunk.start - groups[-1][-1].end > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(hunk)
    lines = []
    for group in groups:
        lead, tail = min(_CONTEXT, group[0].start), min(_CONTEXT, len(old) - group[-1].end)
        position, end = group[0].start - lead, group[-1].end + tail
        lines.append(f"@@ -{_span(position, end)} +{_span(group[0].first - lead, group[-1].last + tail)} @@")
        for hunk in group:
            lines += [f" {line}" for line in old[position : hunk.start]]
            lines += [f"-{line}" for line in old[hunk.start : hunk.end]]
            lines += [f"+{line}" for line in new[hunk.first : hunk.last]]
            position = hunk.end
        lines += [f" {line}" for line in old[position:end]]
    return lines


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


class _Differ:
    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        self.old, self.new = old, new
        self.hunks: list[Hunk] = []

    @cached_property
    def old_fenced(self) -> list[bool]:
        return fenced(self.old)

    @cached_property
    def new_fenced(self) -> list[bool]:
        return fenced(self.new)

    def compare(self, stretch: Hunk, depth: int) -> None:
        old, new = self.old, self.new
        start, end, first, last = stretch
        while start < end and first < last and old[start] == new[first]:
            start, first = start + 1, first + 1
        while start < end and first < last and old[end - 1] == new[last - 1]:
            end, last = end - 1, last - 1
        stretch = Hunk(start, end, first, last)
        if start == end or first == last:
            self.hunks += [stretch] if start < end or first < last else []
        elif depth and (anchors := self._anchors(stretch)):
            for gap in _gaps(stretch, anchors):
                self.compare(gap, depth - 1)
        else:
            self.hunks += _gaps(stretch, self._shortest(stretch))

    def fence_anchors(self, whole: Hunk) -> list[tuple[int, int]]:
        """In a text with code blocks: the anchors, and the fences of the blocks that they are in."""
        if True not in self.old_fenced or True not in self.new_fenced:
            return []
        anchors = self._anchors(whole)
        old_blocks, new_blocks = code_blocks(self.old_fenced), code_blocks(self.new_fenced)
        fences: set[tuple[int, int]] = set()
        for old, new in anchors:
            if self.old_fenced[old] and self.new_fenced[new]:
                fences.update(zip(_around(old_blocks, old), _around(new_blocks, new), strict=False))
        anchors += [(old, new) for old, new in fences if self.old[old] == self.new[new]]
        return _longest_rising(sorted(anchors, key=lambda pair: (pair[0], -pair[1])))

    def _anchors(self, stretch: Hunk) -> list[tuple[int, int]]:
        """The most lines that occur once on each side and keep their order."""
        old, new = self.old[stretch.start : stretch.end], self.new[stretch.first : stretch.last]
        old_counts, new_counts = Counter(old), Counter(new)
        places = {line: place for place, line in enumerate(new, stretch.first) if new_counts[line] == 1}
        pairs = [
            (place, places[line])
            for place, line in enumerate(old, stretch.start)
            if line in places and old_counts[line] == 1 and is_wordy(line)
        ]
        return _longest_rising(pairs)

    def _shortest(self, stretch: Hunk) -> list[tuple[int, int]]:
        """The pairs of a shortest diff, but no blank line or fence that has another part to play on each side."""
        old, new = self.old, self.new
        shared = set(old[stretch.start : stretch.end]).intersection(new[stretch.first : stretch.last])
        if not shared:
            return []
        # Lines go in as numbers, the same on every device. The last bit says "inside a fence".
        codes = {line: 2 * number for number, line in enumerate(sorted(shared))}
        plain = {line for line in shared if not is_wordy(line)}
        places, sequences = [], []
        for lines, span, states in (
            (old, range(stretch.start, stretch.end), self.old_fenced),
            (new, range(stretch.first, stretch.last), self.new_fenced),
        ):
            places.append([place for place in span if lines[place] in shared])
            sequences.append([codes[lines[at]] + (states[at] and lines[at] in plain) for at in places[-1]])
        return [(places[0][one], places[1][other]) for one, other in _common(*sequences)]

    def slide(self, hunk: Hunk, room_above: int, room_below: int) -> Hunk:
        """An insertion or removal among repeated lines fits in several places. Take the last that cuts no block."""
        inserted = hunk.start == hunk.end
        lines, top, bottom = (self.new, hunk.first, hunk.last) if inserted else (self.old, hunk.start, hunk.end)
        up = down = 0
        while up < room_above and lines[top - up - 1] == lines[bottom - up - 1]:
            up += 1
        while down < room_below and lines[top + down] == lines[bottom + down]:
            down += 1
        if not up and not down:
            return hunk
        states = self.new_fenced if inserted else self.old_fenced

        def merit(shift: int) -> tuple[bool, bool, int]:
            at = top + shift
            at_edge = at == 0 or not lines[at - 1].strip() or not lines[at].strip() or HEADING.match(lines[at])
            return not states[at], bool(at_edge), shift

        shift = max(range(-up, down + 1), key=merit)
        return Hunk(*(place + shift for place in hunk))


def _around(blocks: list[tuple[int, int]], line: int) -> tuple[int, ...]:
    number = bisect_right(blocks, (line, line)) - 1
    return blocks[number] if number >= 0 and line < blocks[number][1] else ()


def _gaps(stretch: Hunk, pairs: list[tuple[int, int]]) -> Iterator[Hunk]:
    start, first = stretch.start, stretch.first
    for end, last in [*pairs, (stretch.end, stretch.last)]:
        if start < end or first < last:
            yield Hunk(start, end, first, last)
        start, first = end + 1, last + 1


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    tops: list[int] = []
    lengths = []
    for _, place in pairs:
        length = bisect_left(tops, place)
        tops[length : length + 1] = [place]
        lengths.append(length)
    chain, wanted = [], len(tops) - 1
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == wanted:
            chain.append(pair)
            wanted -= 1
    return chain[::-1]


def _common(old: list[int], new: list[int]) -> Iterator[tuple[int, int]]:
    from rapidfuzz.distance import Indel

    start = first = 0
    while start < len(old) and first < len(new):
        blocks = Indel.editops(old[start : start + _WINDOW], new[first : first + _WINDOW]).as_matching_blocks()
        pairs = [(start + block.a + step, first + block.b + step) for block in blocks for step in range(block.size)]
        if start + _WINDOW >= len(old) and first + _WINDOW >= len(new):
            yield from pairs
            return
        # Pairs near the window's far edge may be wrong for want of what follows, so they are found again.
        sure = [pair for pair in pairs if max(pair[0] - start, pair[1] - first) < _WINDOW * 3 // 4] or pairs
        yield from sure
        start = max(start + _WINDOW // 8, sure[-1][0] + 1) if sure else start + _WINDOW
        first = max(first + _WINDOW // 8, sure[-1][1] + 1) if sure else first + _WINDOW
