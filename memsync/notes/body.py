"""The three-way merge of a note's body."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence

from memsync.notes.blocks import unite
from memsync.notes.diff import Hunk, diff
from memsync.notes.edits import Edit, Side, edits_of
from memsync.notes.lines import fenced, filled, is_wordy

_PASSAGE = 40  # A shorter line, such as `Status: done`, may be meant twice.


def merge_body(base: list[str], ours: list[str], theirs: list[str], *, again: bool) -> tuple[list[str], bool]:
    """The merged lines, and whether both sides rewrote the same text."""
    if ours in (base, theirs) or theirs == base:
        return theirs if ours == base else ours, False
    # From here on the sides are told apart by their content alone. The longer comes first, and wins ties.
    one, other = sorted((ours, theirs), key=lambda lines: (len(lines), lines), reverse=True)
    if not filled(base):
        return _merge_new(one, other, again)
    hunks, other_hunks = diff(base, one), diff(base, other)
    tally, other_tally = _tally(base, one, hunks), _tally(base, other, other_hunks)
    # Blank lines count only at first, since it is often open which of them was added or removed.
    for counts, other_counts in ((tally, other_tally), (_telling(tally), _telling(other_tally))):
        if other_counts and other_counts <= counts:
            return one, False
        if counts and counts <= other_counts:
            return other, False
    for whole, part in ((one, other), (other, one)):
        if _has_merged(base, whole, part, again):
            return whole, False
    # A stock phrase that one side removed may be back because the other wrote it anew.
    for whole, part in ((one, other), (other, one)) if again else ():
        if _replays(base, whole, part):
            return whole, False
    return _apply(base, (one, hunks), (other, other_hunks), again)


def _merge_new(one: list[str], other: list[str], again: bool) -> tuple[list[str], bool]:
    counts, other_counts = Counter(filled(one)), Counter(filled(other))
    if other_counts <= counts:
        return one, False
    if counts <= other_counts:
        return other, False
    return _weave(one, other) if again and _akin(one, other) else unite(one, other), True


def _tally(base: list[str], side: list[str], hunks: list[Hunk]) -> Counter[str]:
    """The lines that a side added and removed, each after its sign."""
    tally = Counter(f"+{line}" for hunk in hunks for line in side[hunk.first : hunk.last])
    tally.update(f"-{line}" for hunk in hunks for line in base[hunk.start : hunk.end])
    return tally


def _telling(tally: Counter[str]) -> Counter[str]:
    return Counter({change: count for change, count in tally.items() if change[1:].strip()})


def _has_merged(base: list[str], whole: list[str], part: list[str], again: bool) -> bool:
    """Whether `whole` came from a merge with `part`.

    A tally misses this where one side removed a fence or stock phrase and the other added the same nearby.
    """
    old, kept, present = set(base), set(part), set(whole)
    added, removed = set(filled(kept - old)), set(filter(is_wordy, old - kept))
    if not added <= present or not (added or removed) or removed & present:
        return False
    # Where a second merge is expected, the part's new words are proof enough.
    return (again and any(map(is_wordy, added))) or _replays(base, whole, part)


def _replays(base: list[str], whole: list[str], part: list[str]) -> bool:
    """Whether taking the part's edits out of `whole` and merging them in again gives `whole` back."""
    without = _replay(part, base, whole)
    return filled(_replay(base, without, part)) == filled(whole)


def _replay(base: list[str], one: list[str], other: list[str]) -> list[str]:
    return _apply(base, (one, diff(base, one)), (other, diff(base, other)), again=False)[0]


def _apply(base: list[str], one: Side, other: Side, again: bool) -> tuple[list[str], bool]:
    edits, other_edits = _without_copies(base, (one[0], other[0]), edits_of(base, one, other), again)
    lines: list[str] = []
    done, overlap = 0, False
    for some, others in _clusters(base, edits, other_edits):
        if some and others:
            others = _without_repeats(others, some)
            some = _without_repeats(some, others)
            overlap = overlap or _collide(some, others)
            if again:
                some, others = _without_echoes(some, others)
        for start, end, run in sorted(some + others):
            lines += base[done:start]
            lines += run
            done = max(done, end)
    return lines + base[done:], overlap


def _without_copies(
    base: list[str], sides: tuple[Sequence[str], Sequence[str]], edits: tuple[list[Edit], list[Edit]], again: bool
) -> tuple[list[Edit], list[Edit]]:
    """Both sides' edits, less each passage that the other side has too, even at another place."""
    new = set(filter(is_wordy, set(sides[0]).intersection(sides[1]).difference(base)))
    if not new:
        return edits
    texts = [filled(side) for side in sides]
    places = [{line: place for place, line in enumerate(text)} for text in texts]
    removed = [{line for edit in side for line in base[edit.start : edit.end] if is_wordy(line)} for side in edits]
    needed: tuple[set[str], set[str]] = (set(), set())  # What each side must keep, now that the other does not.
    result = list(edits[0]), list(edits[1])
    runs = [(filled(edit.run), side, number) for side in (1, 0) for number, edit in enumerate(edits[side])]
    for run, side, number in sorted(runs, key=lambda entry: -len(entry[0])):
        shared = [line for line in run if line in new]
        if not shared or (len(shared) == 1 and len(shared[0]) < _PASSAGE and not again) or fenced(run)[-1]:
            continue
        start = places[1 - side][shared[0]] - run.index(shared[0])
        copied = start >= 0 and texts[1 - side][start : start + len(run)] == run
        if copied and needed[side].isdisjoint(run) and removed[side].isdisjoint(run):
            needed[1 - side].update(shared)
            result[side][number] = edits[side][number]._replace(run=[])
    return result


def _clusters(base: list[str], edits: list[Edit], other_edits: list[Edit]) -> Iterator[tuple[list[Edit], list[Edit]]]:
    """Each side's edits at one place: nothing but blank lines that both kept lies between them."""
    cluster: tuple[list[Edit], list[Edit]] = ([], [])
    reach = 0
    for edit, side in sorted([*((edit, 0) for edit in edits), *((edit, 1) for edit in other_edits)]):
        if any(map(str.strip, base[reach : edit.start])):
            yield cluster
            cluster = ([], [])
        cluster[side].append(edit)
        reach = max(reach, edit.end)
    yield cluster


def _without_repeats(edits: list[Edit], others: list[Edit]) -> list[Edit]:
    """The edits, less each run whose lines the other side's runs already have, in the same order."""
    places: dict[str, list[int]] = {}
    for place, line in enumerate(line for edit in others for line in edit.run):
        places.setdefault(line, []).append(place)
    spaced = {place for edit in others if "" in edit.run for place in (edit.start, edit.end)}
    covered = {place for edit in others if edit.run for place in range(edit.start, max(edit.end, edit.start + 1))}
    result, used = [], 0
    for edit in edits:
        if not filled(edit.run):
            repeated = not any(edit.run) and edit.start in spaced
        elif edit.start not in covered and not any(map(is_wordy, edit.run)):
            repeated = False  # A fence nearby is another block's.
        elif repeated := (end := _find(filled(edit.run), places, used)) > 0:
            used = end
        result.append(edit._replace(run=[]) if repeated else edit)
    return result


def _find(lines: list[str], places: dict[str, list[int]], start: int) -> int:
    """The place after the last of some lines, found in order from `start` on, or 0."""
    for line in lines:
        options = places.get(line, [])
        if (number := bisect_left(options, start)) == len(options):
            return 0
        start = options[number] + 1
    return start


def _collide(edits: list[Edit], others: list[Edit]) -> bool:
    """Whether each side put words of its own in place of one and the same base line."""
    rewritten = [
        {place for edit in side if filled(edit.run) for place in range(edit.start, edit.end)}
        for side in (edits, others)
    ]
    return not rewritten[0].isdisjoint(rewritten[1])


def _without_echoes(edits: list[Edit], others: list[Edit]) -> tuple[list[Edit], list[Edit]]:
    """Weave the two sides' runs into one, if one is an edited copy of the other."""
    runs = [[line for edit in side for line in edit.run] for side in (edits, others)]
    if not _akin(*runs):
        return edits, others
    place = min(edit.start for edit in edits + others if edit.run)
    return [edit._replace(run=[]) for edit in edits + others], [Edit(place, place, _weave(*runs))]


def _akin(one: list[str], other: list[str]) -> bool:
    """Whether half of what the shorter says is in the longer."""
    said = [set(filter(is_wordy, lines)) for lines in (one, other)]
    return 0 < min(map(len, said)) <= 2 * len(said[0] & said[1])


def _weave(one: list[str], other: list[str]) -> list[str]:
    """One text, with the lines that only the other has put in where they stand there."""
    lines, done, known = [], 0, set(filter(is_wordy, one))
    for _, end, first, last in diff(one, other):
        own = [line for line in other[first:last] if line not in known]
        lines += one[done:end] + (own if any(map(is_wordy, own)) else [])
        done = end
    return lines + one[done:]
