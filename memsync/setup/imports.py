"""Pure: the `@path` mentions that make Claude Code read a file, and which of them are harmless."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain, compress
from typing import NamedTuple

from memsync.keys.names import fold
from memsync.notes.blob import Blob
from memsync.notes.lines import fenced

_MOST_SIGNS, _LONGEST_MENTION = 2000, 1024
_MENTION = re.compile(r'@(?="([^"\n]++)"|((?:[^\s\\]++|\\ ?)++))', re.ASCII)
# A name that Markdown and Claude Code can end in only one place, and then what may follow a name in a sentence.
_PLAIN = re.compile(r"((?:~/|[A-Za-z]:/)?(?:[^\W_]|_(?=[^\W_])|[ ./-](?=[\w./-]))++)(?:#[\w-]*+)?[.,:;!?*_`'\")\]]*+")
_PUNCTUATION = re.compile(r"[,:;?*`'\")\]]+")
_UP_TO_TEXT_FILE = re.compile(r"^.{1,255}?\.(?:md|txt)", re.IGNORECASE)
_NOT_EXPANDED = re.compile(r"`[^`\n]*+`|<!--.{0,2000}?-->", re.DOTALL)


class File(NamedTuple):
    """One version of a carried file. `location` is its full path outside, with "/"."""

    kind: str
    location: str
    blob: Blob
    # The end of `location` that is below its kind's folder.
    path: str = ""

    @property
    def unit(self) -> str:
        """The location of what is approved as one."""
        if self.kind == "skills":
            return self.location.removesuffix(self.path) + self.path.partition("/")[0]
        return self.location

    @property
    def name(self) -> str:
        """Its name, as a disk that ignores case would find it."""
        return fold(posixpath.basename(self.location))

    @property
    def text(self) -> str:
        """Its text, with one kind of line end."""
        return re.sub("\r\n?", "\n", self.blob.data.decode("utf-8-sig", errors="replace"))

    @property
    def is_prompt(self) -> bool:
        """Whether it is a skill's or a command's prompt."""
        return self.kind == "commands" or self.name == "skill.md"

    @property
    def is_importer(self) -> bool:
        """Whether Claude Code follows its mentions even if nothing imports it."""
        return self.is_prompt or self.kind == "rules" or self.name in ("claude.md", "claude.local.md", "agents.md")

    @property
    def oddity(self) -> str | None:
        """How it differs from a plain text file, if it does."""
        if any(part.startswith(".") for part in self.path.split("/")):
            return "has a name that starts with a dot, as a plugin's files do"
        if self.blob.executable:
            return "is executable"
        if not self.path.endswith((".md", ".txt")):
            return "is not named *.md or *.txt, so it may be a program"
        try:
            return "is not plain text" if "\0" in self.blob.data.decode() else None
        except UnicodeDecodeError:
            return "is not saved as UTF-8"


def carried_file(kind: str, outside: str, path: str, blob: Blob) -> File:
    """The file at a path below the location of a kind's folder."""
    return File(kind, f"{outside}/{path}", blob, path)


def as_location(path: str) -> str:
    """A path of this system, in the form of `File.location`."""
    return path.replace(os.sep, "/")


def mentions(text: str) -> list[str]:
    """What follows each `@` that is not the one of an address."""
    found, end_of_last, position = set(), -1, -1
    for _ in range(_MOST_SIGNS):
        if (position := text.find("@", position + 1)) < 0:
            break
        if match := _MENTION.match(text, position, position + _LONGEST_MENTION):
            before = text[max(position - 1, 0) : position]
            # A run of text can begin straight after an address, so only a word's first `@` is taken for one.
            if not (before.isascii() and before.isalnum()) or position < end_of_last:
                found.add((match[1] or match[2]).replace("\\ ", " ").strip())
            end_of_last = match.end(match.lastindex or 0)
    return sorted(mention for mention in found if mention and not _PUNCTUATION.fullmatch(mention))


def _name_in(mention: str) -> str:
    """The path that a mention names, where that is certain. Otherwise all of it."""
    match = _PLAIN.fullmatch(mention)
    return match[1] if match else mention


def imports_in(file: File) -> list[str]:
    """The paths that a file may be meant to import. Unlike `mentions` it errs towards few, since each may be sent."""
    if b"@" not in file.blob.data:
        return []
    text = file.text
    if not file.is_prompt:
        lines = text.split("\n")
        text = _NOT_EXPANDED.sub(" ", "\n".join(compress(lines, (not inside for inside in fenced(lines)))))
    return list(map(_name_in, mentions(text)))


class Imports:
    """What mentions can reach on one device.

    `here` and `arriving` give the carried files, as the device and the store have them. `loaded` gives the paths of
    the instructions that Claude Code loads here, carried or not, and `read` the file at a path, if there is one.
    """

    def __init__(
        self,
        here: Callable[[], Iterable[File]],
        arriving: Callable[[], Iterable[File]],
        home: str,
        loaded: Callable[[], Iterable[str]],
        read: Callable[[str], set[File]],
    ) -> None:
        self._find_here, self._find_arriving, self._home = here, arriving, home
        self._loaded, self._read = loaded, read
        self._mentions = cache(lambda file: mentions(file.text) if b"@" in file.blob.data else [])
        self._own_danger = cache(self._danger_of_its_own)

    @cached_property
    def _here(self) -> dict[str, set[File]]:
        return _by_location(self._find_here())

    @cached_property
    def _carried(self) -> dict[str, set[File]]:
        return _by_location(chain(*self._here.values(), self._find_arriving()))

    @cached_property
    def _expanded(self) -> set[str]:
        """Where the carried files are whose mentions Claude Code may come to follow."""
        return {fold(file.location) for file in self._expanded_among(self._carried)}

    @cached_property
    def _accepted(self) -> set[tuple[str, str]]:
        """The mentions that are in force here already, and so were written or approved here: unit and `_reach`."""
        files = self._expanded_among(self._here)
        return {(file.unit, self._reach(_name_in(each), file)) for file in files for each in self._mentions(file)}

    @cached_property
    def _importers(self) -> dict[str, File]:
        files = sorted(self._expanded_among(self._carried), key=lambda file: file.location)
        return {fold(self._reach(_name_in(each), file)): file for file in files for each in self._mentions(file)}

    def importer_of(self, location: str) -> File | None:
        """A carried file, here or arriving, that has Claude Code read whatever is at a location."""
        return self._importers.get(fold(location))

    def _expanded_among(self, files: Mapping[str, set[File]]) -> list[File]:
        importers = [file for versions in files.values() for file in versions if file.is_importer]
        own = list(self._reached_from([file for path in self._loaded() for file in self._read(path)], self._read))
        reached = self._reached_from([*importers, *own], lambda path: files.get(fold(path), set()))
        return [file for file in reached if file in files.get(fold(file.location), ())]

    def _reached_from(self, files: Sequence[File], found_at: Callable[[str], set[File]]) -> Iterator[File]:
        """Some files, and then every one that they may import, at any depth."""
        reached, seen = list(files), set(files)
        for file in reached:
            yield file
            for mention in self._mentions(file):
                names = {_name_in(mention), *_UP_TO_TEXT_FILE.findall(mention)}
                new = set().union(*(found_at(self._target(name, file)) for name in names)) - seen
                reached += sorted(new, key=lambda version: version.blob.id)
                seen |= new

    def _target(self, name: str, file: File) -> str:
        path = self._home + name[1:] if name.startswith("~/") else name
        # By this system's rules: on Windows a path may start with a drive, or hold backslashes.
        return as_location(os.path.normpath(os.path.join(posixpath.dirname(file.location), path)))

    def danger_in(self, file: File) -> str | None:
        """How a file could have Claude Code read one that is not carried, now or once that exists."""
        if b"@" not in file.blob.data or not (file.is_importer or fold(file.location) in self._expanded):
            return None
        for reached in self._reached_from([file], lambda path: self._carried.get(fold(path), set())):
            if danger := self._own_danger(reached):
                return danger if reached == file else f"imports {posixpath.basename(reached.location)}, which {danger}"
        return None

    def _danger_of_its_own(self, file: File) -> str | None:
        if file.blob.data.count(b"@") > _MOST_SIGNS:
            return "has too many `@` signs to check what they would read"
        for mention in self._mentions(file):
            if not self._names_a_carried_file(mention, file) and not self._is_accepted(mention, file):
                return f"has `@{mention[:60]}`, which can send a file of yours to the model"
        return None

    def _reach(self, name: str, file: File) -> str:
        """The path that a name means. A prompt's relative one stays so: it is read in whichever project it is used."""
        is_relative = not (name.startswith("~/") or os.path.isabs(name))
        return name if file.is_prompt and is_relative else self._target(name, file)

    def _is_accepted(self, mention: str, file: File) -> bool:
        """What a prompt may read in any project, its unit may read beside it. The reverse would read more."""
        name = _name_in(mention)
        reaches = {self._reach(name, file)} if ".." in name else {self._reach(name, file), name}
        return any((file.unit, reach) in self._accepted for reach in reaches)

    def _names_a_carried_file(self, mention: str, file: File) -> bool:
        """One that has yet to be applied counts only as plain text, since anything else may wait for ever."""
        target = self._reach(match[1], file) if (match := _PLAIN.fullmatch(mention)) else ""
        here, versions = self._here.get(fold(target), ()), self._carried.get(fold(target), ())
        return any(each.location == target and (each in here or not each.oddity) for each in versions)


def _by_location(files: Iterable[File]) -> dict[str, set[File]]:
    versions: dict[str, set[File]] = {}
    for file in files:
        versions.setdefault(fold(file.location), set()).add(file)
    return versions
