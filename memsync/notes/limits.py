"""Sharing an index's entries between `MEMORY.md`, which Claude Code loads up to a limit, and its continuation."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from memsync.notes.blob import INDEX_MORE
from memsync.notes.entries import MORE_LINE, Line, read_line
from memsync.notes.header import indent_of


class Size(NamedTuple):
    """Lines and UTF-16 units, as Claude Code counts them."""

    lines: int
    units: int

    def plus(self, other: "Size", times: int = 1) -> "Size":
        return Size(self.lines + times * other.lines, self.units + times * other.units)

    def within(self, limit: "Size") -> bool:
        return self.lines <= limit.lines and self.units <= limit.units


LOAD_LIMIT = Size(200, 25_000)
FILL_LIMIT = Size(140, 17_000)  # Below where Claude is told to compact the index.


def loaded_size(lines: Sequence[Line], end: str) -> Size:
    """The size of what Claude Code would load, if it had no limit. `end` is the file's line end."""
    text = end.join(line.text for line in lines if not line.hidden).strip()
    return Size(text.count("\n") + 1, _units(text))


def _units(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2


def has_text(lines: Sequence[Line]) -> bool:
    """Whether any line is not blank."""
    return any(line.text.strip() for line in lines)


class Placer(NamedTuple):
    """Decides which file each entry goes in. Generated entries are unique, so their text stands for them."""

    entry: Callable[[Line], bool]
    generated: Callable[[Line], bool]
    leading: Callable[[Line], bool]
    end: str

    def place(self, main: list[Line], more: list[Line], new: list[Line]) -> tuple[list[Line], list[Line]]:
        """Both files, with the `new` generated entries added. Neither has the link between them yet."""
        if not (more or new) and self._size(main).within(FILL_LIMIT):  # Nothing can move, so no note need be read.
            return main, more
        here, there = self._movable(main), self._movable(more)
        # The order of claims on `MEMORY.md`. It favours what is there already, so that the next call moves nothing.
        claims = sorted([*here, *there, *new], key=lambda line: not self.leading(line))
        floating = {line.text for line in claims}
        fixed = [line for line in main if line.text not in floating]
        link = [] if _links_to_more(fixed) else [Line(MORE_LINE)]
        continued = has_text([line for line in more if line.text not in floating])

        evicted = []
        if not loaded_size(fixed + (link if continued or claims else []), self.end).within(LOAD_LIMIT):
            leaving = self._evict(main, self._size(fixed + link), floating)
            evicted = [line for number, line in enumerate(main) if number in leaving]
            main = [line for number, line in enumerate(main) if number not in leaving]
            fixed = [line for line in main if line.text not in floating]
        if not continued and not evicted and self._size(fixed + claims).within(FILL_LIMIT):
            staying = floating
        else:
            staying = self._fill(claims, self._size(fixed + link))

        going = floating - staying
        arriving = [line for line in there + new if line.text in staying]
        departing = [line for line in here + new if line.text in going]
        main = self._add([line for line in main if line.text not in going], arriving, floating)
        return main, self._add([line for line in more if line.text not in staying] + evicted, departing, floating)

    def _size(self, lines: Sequence[Line]) -> Size:
        texts = [line.text + self.end for line in lines if not line.hidden]
        return Size(len(texts), _units("".join(texts)))

    def _movable(self, lines: list[Line]) -> list[Line]:
        """The generated entries, except those under which someone has written more."""
        return [line for at, line in enumerate(lines) if self.generated(line) and not _heads(lines, at)]

    def _fill(self, claims: list[Line], size: Size) -> set[str]:
        staying = set()
        for line in claims:
            if (grown := size.plus(self._size([line]))).within(FILL_LIMIT):
                staying.add(line.text)
                size = grown
        return staying

    def _evict(self, main: list[Line], size: Size, floating: set[str]) -> set[int]:
        """The authored entries that must go, from the end up, each with the lines indented under it."""
        entries = [at for at, line in enumerate(main) if line.text not in floating and self.entry(line)]
        leaving: set[int] = set()
        for start in sorted(entries, key=lambda at: (self.leading(main[at]), _heads(main, at), -at)):
            if size.within(LOAD_LIMIT):
                break
            end = start + 1
            while start not in leaving and end < len(main) and _is_under(main[end], main[start]):
                end += 1
            entry = [at for at in range(start, end) if at not in leaving]
            if not _links_to_more([main[at] for at in entry]):
                size = size.plus(self._size([main[at] for at in entry]), -1)
                leaving.update(entry)
        return leaving

    def _add(self, lines: list[Line], added: list[Line], floating: set[str]) -> list[Line]:
        """Add entries at the end, but leading ones ahead of the other generated entries there."""
        cut = len(lines)
        while cut and lines[cut - 1].text in floating and not self.leading(lines[cut - 1]):
            cut -= 1
        first = [line for line in added if self.leading(line)]
        return lines[:cut] + first + lines[cut:] + [line for line in added if not self.leading(line)]


def with_link(main: list[Line], more: list[Line], before: Sequence[Line], end: str) -> list[Line]:
    """`MEMORY.md` with one link to the continuation, if that has anything. `before` is the file as it was."""
    if not has_text(more) or _links_to_more(main):
        return main
    link = read_line(MORE_LINE)
    texts = [line.text for line in before]
    if not loaded_size([*main, link], end).within(LOAD_LIMIT):  # Free text fills the file, so its end will not load.
        at = next((number for number, line in enumerate(main) if not line.hidden), 0)
    elif MORE_LINE in texts and [line.text for line in main] == [text for text in texts if text != MORE_LINE]:
        at = texts.index(MORE_LINE)
    else:
        at = len(main)
    return [*main[:at], link, *main[at:]]


def _links_to_more(lines: Sequence[Line]) -> bool:
    mentions = (mention for line in lines if not line.hidden for mention in line.mentions)
    return any(mention.form == "link" and mention.path == INDEX_MORE for mention in mentions)


def _is_under(line: Line, entry: Line) -> bool:
    return bool(line.text.strip()) and len(indent_of(line.text)) > len(indent_of(entry.text))


def _heads(lines: list[Line], at: int) -> bool:
    return at + 1 < len(lines) and _is_under(lines[at + 1], lines[at])
