"""Reconciling the index with the notes. People and Claude write it, so it is mended and never rebuilt."""

import re
from collections.abc import Collection, Sequence

from memsync.notes.blob import INDEX, INDEX_FILES, INDEX_MORE, Blob, Files, differing, is_note, overlay
from memsync.notes.entries import (
    MORE_LINE,
    Line,
    Mention,
    Notes,
    is_sentence,
    read_index,
    read_line,
    retarget,
    summarize,
)
from memsync.notes.limits import LOAD_LIMIT, Placer, has_text, loaded_size, with_link
from memsync.notes.lines import MAX_INDEX_LINES, decode, insert_missing, is_text, is_workable, read_lines, write_lines
from memsync.notes.renames import find_renames

_MANY_ENTRIES = 5

_LINK_TARGET = re.compile(r"\]\(([^()]*+(?=\))|)")  # Empty if it has brackets of its own.


def reconcile_index(files: Files, parents: Sequence[Files] = ()) -> dict[str, Blob]:
    """The folder with its index in step. `parents` are the folder as it was in the parent commits."""
    if not _can_be_written(files):
        return dict(files)
    before = [_read(files, path) for path in INDEX_FILES]
    end = _line_end(files)
    mender = _Mender(files, parents)
    main, more = mender.mend([[line for line in lines if line.text != MORE_LINE] for lines in before])
    new = mender.missing(main + more)
    unchanged = with_link(main, more, before[0], end) == before[0] and more == before[1] and not new
    if unchanged and loaded_size(before[0], end).within(LOAD_LIMIT) and _same_entries(files, parents):
        return dict(files)  # Placing the entries would read every note, to arrive where the parent did.
    main, more = Placer(mender.is_entry, mender.is_generated, mender.is_leading, end).place(main, more, new)
    changes: dict[str, Blob | None] = {}
    for path, old, lines in zip(INDEX_FILES, before, (with_link(main, more, before[0], end), more), strict=True):
        if [line.text for line in lines] != [line.text for line in old]:
            data = write_lines([line.text for line in lines], [files[path].data] if path in files else [])
            changes[path] = Blob.of(data) if path == INDEX or has_text(lines) else None
    return overlay(files, changes)


def with_entries_of(files: Files, old: Files, paths: Collection[str]) -> dict[str, Blob]:
    """A folder with the entries that some returning notes had in an `old` version of it, each in its old place."""
    if not _can_be_written(files):
        return dict(files)
    notes, changes = Notes(files), {}
    listed = [set(map(notes.find, line.subjects)) for path in INDEX_FILES for line in _read(files, path)]
    unlisted = set(paths).difference(*listed)
    # A line that a note shares with others does not stand for an entry of its own.
    without_entry = set(paths).difference(*(subjects for subjects in listed if len(subjects) == 1))

    def returns(subjects: set[str | None]) -> bool:
        return not subjects.isdisjoint(without_entry if len(subjects) == 1 else unlisted)

    for path in INDEX_FILES:
        then = _read(old, path)
        entries = {line.text for line in then if returns(set(map(notes.find, line.subjects)))}
        if entries:
            lines = insert_missing([line.text for line in _read(files, path)], [line.text for line in then], entries)
            changes[path] = Blob.of(write_lines(lines, [files.get(path, old[path]).data]))
    return overlay(files, changes)


def dangling_links(files: Files) -> list[str]:
    """The notes that the index links to and the folder does not have. Wikilinks may dangle, and are not listed."""
    targets = (t for path in INDEX_FILES if path in files for t in _LINK_TARGET.findall(decode(files[path].data)))
    if all(target in files or target.startswith("https://") for target in targets):  # As is usual, and quick to tell.
        return []
    notes = Notes(files)
    mentions = [m for path in INDEX_FILES for line in _read(files, path) if not line.hidden for m in line.mentions]
    paths = {mention.path for mention in mentions if mention.form == "link" and not notes.find(mention)}
    return sorted(
        path for path in paths if is_note(path) and not path.startswith(("../", "/", "~")) and ":" not in path
    )


def has_authored_text(files: Files) -> bool:
    """Whether `MEMORY.md` says anything that the notes do not yield."""
    lines = [line for line in _read(files, INDEX) if line.text.strip() not in ("", MORE_LINE)]
    return not all(map(_Mender(files, ()).is_generated, lines))


def pushed_out(before: Files, after: Files) -> int:
    """How many entries have left what Claude Code loads. A few generated ones do so whenever a full index grows."""
    if INDEX_MORE not in after or before.get(INDEX_MORE) == after[INDEX_MORE]:
        return 0
    loaded, continued = ({line.text for line in _read(before, path)} for path in (INDEX, INDEX_MORE))
    arrived, mender = [line for line in _read(after, INDEX_MORE) if line.text not in continued], _Mender(after, ())
    authored = sum(mender.is_entry(line) and not mender.is_generated(line) for line in arrived)
    generated = sum(line.text in loaded and mender.is_generated(line) for line in arrived)
    return authored + generated if authored or generated >= _MANY_ENTRIES or not continued else 0


def overflow(files: Files) -> str | None:
    """Why Claude Code cannot load all of `MEMORY.md`, if it cannot."""
    if INDEX in files and not is_text(files[INDEX].data):
        return "it is not UTF-8 text, so Claude Code cannot read it and new notes get no entry"
    if INDEX in files and not _is_readable(files, INDEX):
        return f"it has over {MAX_INDEX_LINES:,} lines, and Claude Code loads only the first {LOAD_LIMIT.lines}"
    lines = [Line(text) for text in read_lines(files[INDEX].data)] if INDEX in files else []
    if loaded_size(lines, _line_end(files)).within(LOAD_LIMIT):  # Even with what is hidden, which is slow to tell.
        return None
    size = loaded_size(_read(files, INDEX), _line_end(files))
    if size.lines > LOAD_LIMIT.lines:
        return f"it has {size.lines} lines, and Claude Code loads only the first {LOAD_LIMIT.lines}"
    if size.units > LOAD_LIMIT.units:
        return f"it has {size.units:,} characters, and Claude Code loads only the first {LOAD_LIMIT.units:,}"
    return None


def _is_readable(files: Files, path: str) -> bool:
    return path in files and is_workable(files[path].data, MAX_INDEX_LINES)


def _read(files: Files, path: str) -> list[Line]:
    return read_index(read_lines(files[path].data)) if _is_readable(files, path) else []


def _line_end(files: Files) -> str:
    return "\r\n" if INDEX in files and b"\r\n" in files[INDEX].data else "\n"


def _can_be_written(files: Files) -> bool:
    folders = tuple(f"{path}/" for path in INDEX_FILES)
    in_the_way = any(path.startswith(folders) for path in files)
    return not in_the_way and all(_is_readable(files, path) for path in INDEX_FILES if path in files)


def _same_entries(files: Files, parents: Sequence[Files]) -> bool:
    """Whether the index, and what each note yields, are as in the parents."""
    for parent in parents:
        for path in differing(parent, files):
            if path in INDEX_FILES or (is_note(path) and (path not in parent or path not in files)):
                return False
            if is_note(path) and summarize(path, parent[path]) != summarize(path, files[path]):
                return False
    return bool(parents)


class _Mender:
    """Makes each entry follow its note."""

    def __init__(self, files: Files, parents: Sequence[Files]) -> None:
        self.notes, self.parents = Notes(files), parents
        self.gone = Notes({path: blob for parent in parents for path, blob in parent.items() if path not in files})

    def mend(self, index: list[list[Line]]) -> list[list[Line]]:
        if self.gone.files:
            renames = self._renames([line for lines in index for line in lines])
            index = [[new for line in lines if (new := self._follow(line, renames))] for lines in index]
        index = [[self._refresh(line) for line in lines] for lines in index]
        entries: dict[str, list[Line]] = {}
        for line in (line for lines in index for line in lines):
            for path in self._subjects(line):
                entries.setdefault(path, []).append(line)
        spare: set[int] = set()
        for path, lines in entries.items():
            if len(lines) > 1:
                own = [line for line in lines if line.text == self.notes.summary(path).entry]
                authored = any(not self.is_generated(line) for line in lines)
                spare.update(map(id, own if authored else own[1:]))
        return [[line for line in lines if id(line) not in spare] for lines in index]

    def missing(self, lines: list[Line]) -> list[Line]:
        """The entries of the notes that no line names. What a generated entry's description mentions is not named."""
        named: set[str | None] = set()
        for line in lines:
            mentions = line.subjects[:1] if len(line.mentions) > 1 and self.is_generated(line) else line.mentions
            named.update(map(self.notes.find, mentions))
        return [read_line(self.notes.summary(path).entry) for path in self.notes.files if path not in named]

    def is_entry(self, line: Line) -> bool:
        """A line that starts with the name of some other file, such as `CLAUDE.md`, is free text."""
        return any(mention.form == "link" or self.notes.find(mention) for mention in line.subjects)

    def is_generated(self, line: Line) -> bool:
        path = self._lead(line)
        return path is not None and line.text in self.notes.summary(path).forms

    def is_leading(self, line: Line) -> bool:
        paths = [self._lead(line)] if self.is_generated(line) else self._subjects(line)
        return any(self.notes.summary(path).leading for path in paths if path)

    def _lead(self, line: Line) -> str | None:
        """The note whose generated entry a line could be, going by its shape."""
        return self.notes.find(line.subjects[0]) if line.subjects and line.text.startswith("- [") else None

    def _subjects(self, line: Line) -> set[str]:
        return {path for path in map(self.notes.find, line.subjects) if path}

    def _lost(self, mention: Mention) -> str | None:
        """The note that a mention meant, if it has just gone."""
        if mention.target in self.gone.files:  # Even if it has only changed its letter case.
            return mention.target
        return None if self.notes.find(mention) else self.gone.find(mention)

    def _was_generated(self, line: Line, path: str) -> bool:
        versions = {parent[path] for parent in self.parents if path in parent} - {self.notes.files.get(path)}
        return any(line.text in summarize(path, version).forms for version in versions)

    def _refresh(self, line: Line) -> Line:
        path = self._lead(line)
        return read_line(self.notes.summary(path).entry) if path and self._was_generated(line, path) else line

    def _renames(self, lines: list[Line]) -> dict[str, str]:
        """Where the notes that have left an entry behind went, unless someone has written them a new entry."""
        lost = {self._lost(mention) for line in lines for mention in line.subjects}
        renames: dict[str, str] = {}
        for parent in self.parents:
            gone = [(path, blob) for path, blob in parent.items() if path in lost]
            new = {path: blob for path, blob in self.notes.files.items() if path not in parent}
            renames = find_renames(gone, new) | renames
        arrivals = set(renames.values())
        for line in lines:
            first = line.subjects[0] if line.subjects else None
            path = self.notes.find(first) if first and not self._lost(first) else None
            if path in arrivals and not self.is_generated(line):
                arrivals.discard(path)
        return {old: new for old, new in renames.items() if new in arrivals}

    def _follow(self, line: Line, renames: dict[str, str]) -> Line | None:
        """What becomes of a line now that some notes are gone. It stays while it is the entry of any other."""
        lost = [self._lost(mention) for mention in line.subjects]
        if not any(lost):
            return line
        if lost[0] and self._was_generated(line, lost[0]):
            return read_line(self.notes.summary(renames[lost[0]]).entry) if lost[0] in renames else None
        if self.is_generated(line):
            return line
        if any(path in renames for path in lost):
            return read_line(retarget(line, lambda mention: renames.get(self._lost(mention) or "")))
        return line if self._subjects(line) or is_sentence(line) else None
