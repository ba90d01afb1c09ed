"""Pure: where the two wordings of an overlap stand in a note, and the note with only one of them."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from memsync.notes.diff import Hunk, diff
from memsync.notes.entries import AND
from memsync.notes.header import indent_of, parse_items
from memsync.notes.header_merge import header_length
from memsync.notes.lines import filled, is_wordy

Lines = Sequence[str]
# How a header's value that had to give way is shown in the body.
_DISPLACED = re.compile(r"Other (.+?) \(kept by memsync\): (.*)")
_ALIKE = 55  # Per cent. A line that is this much like an old one is a rewrite of it.
_MOST_COMPARED = 250_000  # Pairs of lines.


class Wording(NamedTuple):
    """One side of a clash: the numbers of its lines in the note, from 0, and what it says."""

    places: tuple[int, ...]
    # Usually the lines at `places`. It differs where the merge could not keep them as they were written.
    text: tuple[str, ...]


Clash = tuple[Wording, Wording]


def wording_at(lines: Lines, places: Sequence[int]) -> Wording:
    """The wording that is some lines of a note, less any blank ones around them."""
    telling = [place for place in places if 0 <= place < len(lines) and lines[place].strip()]
    places = [place for place in places if telling and telling[0] <= place <= telling[-1]]
    return Wording(tuple(places), tuple(lines[place] for place in places))


def find_clashes(base: Lines, one: Lines, other: Lines, merged: Lines) -> list[Clash]:
    """The places in a merged note at which two versions rewrote the same text. Each has `one`'s wording first."""
    clashes = [*_in_body(base, (one, other), merged)]
    for place, line in enumerate(merged):
        if line not in one and line not in other and (clash := header_clash(merged, place)):
            clashes.append(clash if clash[0].text[0] in one else (clash[1], clash[0]))
    return clashes


def _in_body(base: Lines, versions: tuple[Lines, Lines], merged: Lines) -> Iterator[Clash]:
    old = base[header_length(base) :]
    sides = [_Side(old, version, merged) for version in versions]
    for hunks in product(sides[0].hunks, sides[1].hunks):
        contested = range(max(hunk.start for hunk in hunks), min(hunk.end for hunk in hunks))
        if filled(old) and not filled(old[contested.start : contested.stop]):
            continue
        chosen = [side.rewrite_of(contested, hunk) for side, hunk in zip(sides, hunks, strict=True)]
        yield from _joined_entries(sides, chosen, merged)
        places = [{side.places[n] for n in own if n in side.places} for side, own in zip(sides, chosen, strict=True)]
        one, other = (wording_at(merged, sorted(own - set(places[0] & places[1]))) for own in places)
        if one.places and other.places:
            yield (
                sides[0].with_context(one, hunks[0], hunks[1], sides[1].swallowed(hunks[1], chosen[1])),
                sides[1].with_context(other, hunks[1], hunks[0], sides[0].swallowed(hunks[0], chosen[0])),
            )


class _Side:
    """One version's body, with what it did to the base and where its lines are in the merged note."""

    def __init__(self, old: Lines, version: Lines, merged: Lines) -> None:
        self.old, self.lines, top = old, version[header_length(version) :], header_length(merged)
        self.places = {number: top + place for number, place in survivors(self.lines, merged[top:]).items()}
        self.hunks = diff(old, self.lines) if filled(old) else [Hunk(0, 0, 0, len(self.lines))]

    def rewrite_of(self, contested: range, hunk: Hunk) -> list[int]:
        """Which of a hunk's lines stand for the contested ones. It may also add lines, or rewrite their neighbours."""
        sources = self._sources(hunk)
        wanted = {number for number in contested if is_wordy(self.old[number])}
        if wanted and wanted <= set(sources.values()):
            rewrites = [number for number, source in sources.items() if source in wanted]
            run = range(min(rewrites), max(rewrites) + 1)
        else:
            run = range(hunk.first, hunk.last)
        return [number for number in run if number not in sources or sources[number] in contested]

    def _sources(self, hunk: Hunk) -> dict[int, int]:
        """For each new line of a hunk that is like one of the old ones, that one."""
        from rapidfuzz import fuzz, process

        old = {number: self.old[number] for number in range(hunk.start, hunk.end) if is_wordy(self.old[number])}
        if len(old) * (hunk.last - hunk.first) > _MOST_COMPARED:
            return {}
        nearest = {
            number: process.extractOne(self.lines[number], old, scorer=fuzz.ratio, score_cutoff=_ALIKE)
            for number in range(hunk.first, hunk.last)
        }
        return {number: match[2] for number, match in nearest.items() if match}

    def swallowed(self, hunk: Hunk, chosen: list[int]) -> bool:
        """Whether a wording is all that is left of the hunk's old lines, so that dropping it drops them."""
        return len(chosen) == hunk.last - hunk.first

    def with_context(self, wording: Wording, own: Hunk, rival: Hunk, is_swallowed: bool) -> Wording:
        """A wording with the old lines that this side kept and the rival wording replaced."""
        changed = {number for hunk in self.hunks for number in range(hunk.start, hunk.end)}
        above, below = (
            tuple(self.old[number] for number in span if is_swallowed and number not in changed)
            for span in (range(rival.start, own.start), range(own.end, rival.end))
        )
        return wording._replace(text=(*above, *wording.text, *below)) if filled([*above, *below]) else wording


def _joined_entries(sides: list[_Side], chosen: list[list[int]], merged: Lines) -> Iterator[Clash]:
    """Two wordings of an index entry share one line, which is neither side's."""
    from rapidfuzz import fuzz

    lost = [filled(side.lines[n] for n in own if n not in side.places) for side, own in zip(sides, chosen, strict=True)]
    for place, line in enumerate(merged) if all(lost) else ():
        if AND in line and not any(line in side.lines for side in sides):
            # All of a wording is in the joined line, in order.
            one, other = (max(lines, key=lambda text: (_share(text, line), fuzz.ratio(text, line))) for lines in lost)
            if min(_share(one, line), _share(other, line)) > 0.9:
                yield Wording((place,), (one,)), Wording((place,), (other,))


def _share(part: str, whole: str) -> float:
    from rapidfuzz.distance import LCSseq

    return LCSseq.similarity(part, whole) / len(part)


def header_clash(lines: Lines, place: int) -> Clash | None:
    """If a line shows a header's value that had to give way: the value that stayed, and that one."""
    if not (match := _DISPLACED.fullmatch(lines[place])):
        return None
    start = 1
    for item in parse_items(lines[1 : max(header_length(lines) - 1, 1)]):
        if item.key == match[1]:
            written = f"{indent_of(item.lines[0])}{item.key}: {match[2]}"
            return wording_at(lines, range(start, start + len(item.lines))), Wording((place,), (written,))
        start += len(item.lines)
    return None


def survivors(old: Lines, new: Lines) -> dict[int, int]:
    """For each old line that is still there, its new number. One that was moved counts, if it has no twin."""
    places, at, to = dict[int, int](), 0, 0
    hunks = diff(old, new)
    for hunk in [*hunks, Hunk(len(old), len(old), len(new), len(new))]:
        places.update(zip(range(at, hunk.start), range(to, hunk.first), strict=True))
        at, to = hunk.end, hunk.last
    arrived: dict[str, list[int]] = {}
    for number in (number for hunk in hunks for number in range(hunk.first, hunk.last) if is_wordy(new[number])):
        arrived.setdefault(new[number], []).append(number)
    gone = (number for hunk in hunks for number in range(hunk.start, hunk.end))
    return places | {number: arrived[old[number]][0] for number in gone if len(arrived.get(old[number], ())) == 1}


def follow(clash: Clash, then: Lines, now: Lines) -> Clash | None:
    """A clash in a later version of its note. None unless both wordings are still there."""
    places = survivors(then, now)
    for number, wording in enumerate(clash):
        if header_clash(then, wording.places[0]):  # Claude Code respells headers, so only the body's line counts.
            found = header_clash(now, places[wording.places[0]]) if wording.places[0] in places else None
            return found if number or not found else (found[1], found[0])
    if any(place not in places and then[place].strip() for wording in clash for place in wording.places):
        return None
    one, other = (each._replace(places=tuple(sorted(places[p] for p in each.places if p in places))) for each in clash)
    return one, other


def keep(lines: Lines, kept: Wording, dropped: Wording) -> list[str]:
    """A note with only one wording of a clash."""
    replacements: dict[int, Lines] = dict.fromkeys(dropped.places, ())
    if kept.text != tuple(lines[place] for place in kept.places):
        is_header = dropped.places[0] < header_length(lines)
        replacements |= dict.fromkeys(kept.places, ())
        replacements[(dropped if is_header else kept).places[0]] = kept.text
    result: list[str] = []
    after_gap = False
    for place, line in enumerate(lines):
        if place in replacements:
            result += replacements[place]
        elif line.strip() or not (after_gap and not "".join(result[-1:]).strip()):  # A paragraph takes one blank along.
            result.append(line)
        after_gap = place in replacements
    return result[:-1] if after_gap and not "".join(result[-1:]).strip() else result
