"""One entry that two sides have worded differently, as one line that carries both wordings."""

from typing import NamedTuple

from memsync.notes.entries import Line
from memsync.notes.lines import LIST_ITEM, changed

AND = " / "
_PUNCTUATION = " \t—–-:|*_`"


class _Parts(NamedTuple):
    """An entry, cut around its first subject. Joined, the parts give the line."""

    marker: str
    before: str
    opening: str
    title: str
    target: str
    after: str


def join_entries(base: Line | None, ours: Line, theirs: Line) -> str:
    """A part that one side changed is that side's. A part that both changed has both wordings."""
    # A link leads, since only it has room for a title. Then the longer line, which may have both wordings already.
    lines = sorted((ours, theirs), key=lambda line: (line.subjects[0].form != "link", -len(line.text), line.text))
    one, other = map(_parts, lines)
    old = _parts(base) if base else None
    joined = _join_parts(old, one, other)
    return lines[1].text if joined != lines[0].text and _join_parts(old, other, one) == lines[1].text else joined


def _join_parts(old: _Parts | None, one: _Parts, other: _Parts) -> str:
    if one.marker.strip() == "|" == other.marker.strip() and one.after.count("|") == other.after.count("|"):
        cells, other_cells = one.after.split("|"), other.after.split("|")
        old_cells = old.after.split("|") if old else []
        bases = old_cells if len(old_cells) == len(cells) else [None] * len(cells)
        after = "|".join(map(_join, bases, cells, other_cells))
    else:
        after = _join(old.after if old else None, one.after, other.after, " — ")
    before = _join(old.before if old else None, one.before, other.before)
    title = _join(old.title if old else None, one.title, other.title)
    return "".join(one._replace(before=before, title=title, after=after))


def _parts(line: Line) -> _Parts:
    text, subject = line.text, line.subjects[0]
    item = LIST_ITEM.match(text)
    marker = item.end() if item else len(text) - len(text.lstrip("| \t"))
    # Emphasis around the subject is no wording, and must stay paired.
    start = max(marker, len(text[: subject.whole[0]].rstrip("*_")))
    end = len(text) - len(text[subject.whole[1] :].lstrip("*_"))
    cuts = [0, marker, start, *subject.title, end, len(text)]
    return _Parts(*(text[cuts[number] : cuts[number + 1]] for number in range(6)))


def _join(base: str | None, one: str, other: str, lead_in: str = "") -> str:
    if (result := changed(base, one, other, None)) is not None:
        return result
    if not _lacking(one, other):
        return one
    if not one.strip(_PUNCTUATION) and not lead_in:
        return other
    if not one.strip():
        return lead_in + other.strip(" \t—–-:|")
    if not _lacking(other, one) and one.count("|") == other.count("|"):
        return other
    end = len(one.rstrip(" \t|"))
    return AND.join([one[:end], *_lacking(one, other)]) + one[end:]


def _lacking(text: str, other: str) -> list[str]:
    """The wordings in the other text that this one does not have."""
    wordings = other.lstrip(" \t—–:|").removeprefix("- ").rstrip(" \t|").split(AND, 20)
    return [wording for wording in wordings if wording.strip(_PUNCTUATION) and not _says(text, wording)]


def _says(text: str, wording: str) -> bool:
    """Whether a wording is in a text as whole words: "port 80" is not in "port 8080"."""
    around = text.split(wording, 20)
    return any(not around[at - 1][-1:].isalnum() and not around[at][:1].isalnum() for at in range(1, len(around)))
