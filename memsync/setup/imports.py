"""Pure: the `@path` mentions that make Claude Code read a file, and which of them are harmless."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from memsync.keys.names import fold
from memsync.notes.blob import Blob

_MOST_SIGNS, _MOST_MENTIONS, _LONGEST_NAME = 2000, 200, 255
_MENTION = re.compile(r'@(?="([^"\n]{1,1024})"|((?:\\ |[^\s]){1,1024}))', re.ASCII)
# Claude Code removes comments, which can join any name to its `@`.
_ELSEWHERE = re.compile(r"[~/\\.$]|[A-Za-z]:|.*(?:\.\.|<!--)")
# Markdown and Claude Code each end a name at some punctuation.
_POSSIBLE_END = re.compile(r"[^\w/]", re.ASCII)


class File(NamedTuple):
    """One version of a carried file. `location` is its full path outside, with "/"."""

    kind: str
    location: str
    blob: Blob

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
        return self.is_prompt or self.kind == "rules" or self.name in ("claude.md", "claude.local.md")


def as_location(path: str) -> str:
    """A path of this system, in the form of `File.location`."""
    return path.replace(os.sep, "/")


def mentions(text: str) -> list[str]:
    """What follows each `@` that is not the one of an address."""
    found, end_of_last = set(), -1
    for match in islice(_MENTION.finditer(text), _MOST_SIGNS):
        before = text[max(match.start() - 1, 0) : match.start()]
        # A run of text can begin straight after an address, so only a word's first `@` is taken for one.
        if not (before.isascii() and before.isalnum()) or match.start() < end_of_last:
            found.add((match[1] or match[2]).replace("\\ ", " ").strip())
        end_of_last = match.end(match.lastindex or 0)
    return sorted(found - {""})


class Imports:
    """What mentions can reach on one device.

    `carried` gives every version, here or arriving, of every carried file. `directories` are those in which
    Claude Code may be started, and `exists` says whether there is anything at a path. `loaded` gives the paths of
    the instructions that it loads here, carried or not, and `read` the file at a path, if there is one.
    """

    def __init__(
        self,
        carried: Callable[[], Iterable[File]],
        home: str,
        directories: Sequence[str],
        exists: Callable[[str], bool],
        loaded: Callable[[], Iterable[str]],
        read: Callable[[str], set[File]],
    ) -> None:
        self._find_carried, self._home, self._directories, self._exists = carried, home, directories, exists
        self._loaded, self._read = loaded, read

    @cached_property
    def _carried(self) -> dict[str, set[File]]:
        versions: dict[str, set[File]] = {}
        for file in self._find_carried():
            versions.setdefault(fold(file.location), set()).add(file)
        return versions

    @cached_property
    def _imported(self) -> set[str]:
        importers = [file for versions in self._carried.values() for file in versions if file.is_importer]
        own = self._reached_from([file for path in self._loaded() for file in self._read(path)], self._read)
        return {fold(file.location) for file in self._reached_from([*importers, *own], self._versions)}

    def _versions(self, path: str) -> set[File]:
        return self._carried.get(fold(path), set())

    def _reached_from(self, files: Sequence[File], found_at: Callable[[str], set[File]]) -> list[File]:
        """Some files, and then every one that they import, at any depth."""
        reached, seen = list(files), set(files)
        for file in reached:
            for mention in mentions(file.text):
                for target in self._targets(mention, [posixpath.dirname(file.location)]):
                    new = found_at(target) - seen
                    reached += sorted(new, key=lambda version: version.blob.id)
                    seen |= new
        return reached

    def _targets(self, mention: str, folders: Sequence[str]) -> Iterator[str]:
        name = mention[:_LONGEST_NAME]
        for end in {len(name), *(match.start() for match in _POSSIBLE_END.finditer(name, 1))}:
            path = self._home + name[1:end] if name.startswith("~/") else name[:end]
            # By this system's rules: on Windows a path may start with a drive, or hold backslashes.
            yield from (as_location(os.path.normpath(os.path.join(folder, path))) for folder in folders)

    def danger_in(self, file: File) -> str | None:
        """How a file could have Claude Code read one that is not carried, if it could."""
        if b"@" not in file.blob.data or not (file.is_importer or fold(file.location) in self._imported):
            return None
        for reached in self._reached_from([file], self._versions):
            if danger := self._own_danger(reached):
                return danger if reached == file else f"imports {posixpath.basename(reached.location)}, which {danger}"
        return None

    def _own_danger(self, file: File) -> str | None:
        found = mentions(file.text)
        if len(found) > _MOST_MENTIONS or file.blob.data.count(b"@") > _MOST_SIGNS:
            return "has too many `@` signs to check what they would read"
        folders = [posixpath.dirname(file.location), *(self._directories if file.is_prompt else ())]
        for mention in found:
            uncarried = (target for target in self._targets(mention, folders) if fold(target) not in self._carried)
            if _ELSEWHERE.match(mention) or (file.is_prompt and "$" in mention) or any(map(self._exists, uncarried)):
                return f"has `@{mention[:60]}`, which can send a file of yours to the model"
        return None
