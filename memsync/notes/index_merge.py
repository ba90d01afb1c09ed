"""The three-way merge of the index. Its two files are one list, in which an entry may move from file to file.

Which entries there are, in which words and in which file, is settled note by note. A merge of the lines then
gives the free text and the order.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from memsync.notes.blob import INDEX, INDEX_FILES, Blob, Files
from memsync.notes.entries import AND, MORE_LINE, Line, Notes, read_index, retarget, summarize
from memsync.notes.lines import LIST_ITEM, changed, filled, insert_missing, read_lines, respell, write_lines
from memsync.notes.renames import find_renames
from memsync.notes.union import merge_lines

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


class _Version:
    """One version of the index."""

    def __init__(self, files: list[list[Line]]) -> None:
        self.files = files
        self.entries: dict[str, Counter[str]] = {}  # By the note that they are for.
        self.lines: dict[str, Line] = {}
        self.counts: Counter[tuple[str, int]] = Counter()  # By text and file.
        self.free: set[str] = set()
        for number, lines in enumerate(files):
            for line in lines:
                if line.subjects:
                    self.entries.setdefault(line.subjects[0].path, Counter())[line.text] += 1
                    self.lines[line.text] = line
                    self.counts[line.text, number] += 1
                elif line.text.strip() and line.text != MORE_LINE:
                    self.free.add(line.text)

    def renamed(self, renames: dict[str, str]) -> "_Version":
        files = [[retarget(line, lambda mention: renames.get(mention.path)) for line in file] for file in self.files]
        return _Version([read_index(lines) for lines in files])


def merge_index(
    base: Files, ours: Files, theirs: Files, merged: Files, *, again: bool
) -> tuple[dict[str, Blob], list[str]]:
    """The merged index files, and those in which both sides rewrote the same text. `merged` has the other files."""
    if (
        INDEX in base
        and (INDEX in ours) != (INDEX in theirs)
        and base[INDEX] not in (ours.get(INDEX), theirs.get(INDEX))
    ):
        ours, theirs = ({INDEX: base[INDEX], **side} for side in (ours, theirs))  # An edit beats a delete.
    folders = (base, ours, theirs)
    versions = _follow_renames(_read(folders), folders, merged)
    entries = _Entries(versions, folders, merged)
    files, overlaps = {}, []
    for number, path in enumerate(INDEX_FILES):
        old, left, right = (entries.reworded(version.files[number]) for version in versions)
        lines, overlap = merge_lines(old, left, right, again=again)
        lines = entries.settle(lines, number, sorted([left, right]))
        sides = [folder[path] for folder in (ours, theirs) if path in folder]
        whole = [blob for blob in sides if read_lines(blob.data) == lines]
        whole = [blob for blob in whole if blob != base.get(path)] or whole
        if filled(lines) or whole or (sides and path == INDEX):
            data = [blob.data for blob in sides]
            files[path] = min(whole, key=lambda blob: blob.data) if whole else Blob.of(write_lines(lines, data))
        own = [side.free - versions[0].free - other.free for side, other in (versions[1:], versions[:0:-1])]
        if (overlap and filled(old) and all(own)) or not entries.joined.isdisjoint(lines):
            overlaps.append(path)
    return files, overlaps


def without_removed_lines(base: Files, source: Files) -> dict[str, Blob]:
    """The index files of `base`, less the lines that `source` has dropped. An entry that it reworded is not dropped."""
    old, new = _read([base, source])
    left = Counter(line.text for lines in new.files for line in lines)
    for note, texts in old.entries.items():
        now = new.entries.get(note, Counter())
        left.update(list((texts - now).elements())[: (now - texts).total()])
    files = {}
    for path, lines in zip(INDEX_FILES, old.files, strict=True):
        if path in base and path in source:
            kept = _take([line.text for line in lines], left)
            files[path] = base[path] if len(kept) == len(lines) else Blob.of(write_lines(kept, [base[path].data]))
    return files


def _take(lines: Iterable[str], allowed: Counter[str]) -> list[str]:
    """The lines, each no more often than is still allowed."""
    taken = []
    for line in lines:
        if allowed[line] > 0:
            allowed[line] -= 1
            taken.append(line)
    return taken


def _read(folders: Sequence[Files]) -> list[_Version]:
    texts = [read_lines(folder[path].data) if path in folder else [] for folder in folders for path in INDEX_FILES]
    files = [read_index(lines) for lines in respell(texts)]
    return [_Version(files[number : number + 2]) for number in range(0, len(files), 2)]


def _follow_renames(versions: list[_Version], folders: Sequence[Files], merged: Files) -> list[_Version]:
    """Give the new path to the entries of each note that one side renamed while the other reworded its entry."""
    base, (old, left, right) = folders[0], versions
    reworded = {note for side in versions[1:] for note, texts in side.entries.items() if texts != old.entries.get(note)}
    if any(
        left.entries[note] != right.entries[note] for note in left.entries.keys() & right.entries.keys() - base.keys()
    ):
        reworded |= old.entries.keys()  # Both sides may have the new path already.
    gone = [(note, folder[note]) for note in reworded - merged.keys() for folder in folders if note in folder]
    renames = find_renames(gone, {path: blob for path, blob in merged.items() if path not in base})
    return [version.renamed(renames) for version in versions] if renames else versions


class _Entries:
    """The entries of the merged index."""

    def __init__(self, versions: list[_Version], folders: Sequence[Files], merged: Files) -> None:
        self.versions, self.folders, self.merged = versions, folders, merged
        self.notes = Notes(merged)
        self.lines = {text: line for version in versions for text, line in version.lines.items()}
        self.wording: dict[str, str] = {}  # What stands for an entry that another has taken in.
        self.joined: set[str] = set()
        wanted = Counter[str]()
        for note in {note for version in versions for note in version.entries}:
            old, left, right = (version.entries.get(note) or Counter() for version in versions)
            wanted.update(old if dict(old) == dict(left) == dict(right) else self._merge(old, left, right))
        self.wanted = self._share_out(wanted)

    def reworded(self, lines: list[Line]) -> list[str]:
        return [self.wording.get(line.text, line.text) if line.subjects else line.text for line in lines]

    def settle(self, lines: list[str], number: int, sides: list[list[str]]) -> list[str]:
        """Make a file's merged lines have just the entries that belong in it."""
        owed = self.wanted[number].copy()
        owed[MORE_LINE] = int(INDEX_FILES[number] == INDEX and MORE_LINE in lines)
        counted = {*self.lines, *self.wording.values(), MORE_LINE}
        for text in [version.free for version in self.versions]:
            counted -= text  # The same words also stand in a comment or fence, and merge as free text.
        lines = [line for line in lines if line not in counted or _take([line], owed)]
        for side in sides:
            lines = insert_missing(lines, side, (owed.keys() & set(side)) - set(lines) - {MORE_LINE})
        return lines

    def _merge(self, old: Counter[str], left: Counter[str], right: Counter[str]) -> Counter[str]:
        kept, shared = old & left & right, (left - old) & (right - old)
        own, other_own = left - old - shared, right - old - shared
        same_entry = old - left == old - right and (old - left).total() == min(1, old.total())
        if own.total() == 1 == other_own.total() and same_entry and self._can_join(min(own), min(other_own)):
            one, other = min(own), min(other_own)
            self.wording[one] = self.wording[other] = self._join(min(old - left, default=None), one, other)
            return kept + shared + Counter([self.wording[one]])
        if result := kept + shared + own + other_own:
            return result
        return Counter({text: count for text, count in (left | right).items() if self._returns(text)})

    def _returns(self, text: str) -> bool:
        """Whether a note's last entry stays though a side dropped it: it is generated, or went with a saved note."""
        path = self.notes.find(self.lines[text].subjects[0])
        saved = path in self.folders[0] and any(path not in folder for folder in self.folders[1:])
        return path is not None and (saved or self._is_generated(text))

    def _can_join(self, one: str, other: str) -> bool:
        """Not lines about different sections of a note, nor about a file that is no note, such as `CLAUDE.md`."""
        subjects = [self.lines[text].subjects[0] for text in (one, other)]
        sections = {subject.target.partition("#")[2] for subject in subjects}
        return len(sections) == 1 and any(each.form == "link" or self.notes.find(each) for each in subjects)

    def _join(self, old: str | None, one: str, other: str) -> str:
        authored = [text for text in (one, other) if not self._is_generated(text)]
        if len(authored) == 2:
            base = self.lines[old] if old else None
            text = join_entries(base, self.lines[one], self.lines[other])
            if text.count(AND) > max(one.count(AND), other.count(AND)):
                self.joined.add(text)
            return text
        return max(authored or (one, other), key=lambda text: (self._is_generated(text, [self.merged]), text))

    def _is_generated(self, text: str, folders: Sequence[Files] = ()) -> bool:
        path = self.lines[text].subjects[0].path
        versions = {folder[path] for folder in folders or (*self.folders, self.merged) if path in folder}
        return any(text in summarize(path, version).forms for version in versions)

    def _share_out(self, wanted: Counter[str]) -> list[Counter[str]]:
        """Each entry goes in the file that a side has moved it to. In doubt that is `MEMORY.md`."""
        homes = []
        for version in self.versions:
            in_main: dict[str, int] = {}
            for (text, number), count in version.counts.items():
                text = self.wording.get(text, text)
                in_main[text] = in_main.get(text, 0) + (count if number == 0 else 0)
            homes.append(in_main)
        main = Counter[str]()
        for text, count in wanted.items():
            old, *sides = (home.get(text) for home in homes)
            had = [side for side in sides if side is not None]
            only_here = all((text, 1) not in version.counts for version in self.versions) and all(had)
            main[text] = count if only_here else min(count, changed(old, had[0], had[-1], max(had)) or 0)
        return [+main, wanted - main]
