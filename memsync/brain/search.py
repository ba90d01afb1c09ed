"""Which notes hold all of some words, and how well. Words match anywhere, since not every script has spaces."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import NamedTuple

from memsync.notes.header import split_note

_ASCII = bytes(range(128))
# Accents, and the optional vowel points of Hebrew and Arabic. In other scripts a mark makes another letter.
_ACCENTS = re.compile(r"[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\xad\ufeff]")
# Letters that Unicode does not take apart.
_BARE = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"})
# What every header has: its fences and keys, and the stamps of Claude Code.
_STAMP = re.compile(
    r"(?m)^[ \t]*+(?:(?:node_type|originsessionid|modified):.*|(?:name|description|type|metadata):|---)"
)
_TITLE = re.compile(r"(?m)^(name|description):(.*)")
_LINKED = re.compile(r"\]\(<?(?:\./)?([^()<>]{1,300}\.md)")
_WEIGHTS = {"name": 8, "description": 4}
_LONGEST_LINE = 200


class Match(NamedTuple):
    """How well a file matches, and its best line, counted from 1."""

    score: int
    line: int
    text: str


class Query:
    """Words to look for, whatever their case and accents."""

    def __init__(self, words: Iterable[str]) -> None:
        self._seen: set[str] = set()
        self._changes: dict[str, str] = {}
        self.words = list(dict.fromkeys(self._fold(" ".join(words).encode(errors="replace")).split()))

    def _fold(self, data: bytes) -> str:
        """Normalising every note would take seconds, so each distinct character is worked out once."""
        text = data.lower().decode(errors="replace")
        if text.isascii():
            return text
        characters = set(data.translate(None, _ASCII).decode(errors="replace"))
        for character in characters - self._seen:
            bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", character)).casefold().translate(_BARE)
            if (bare := unicodedata.normalize("NFC", bare)) != character:
                self._changes[character] = bare
            self._seen.add(character)
        for character in characters.intersection(self._changes):
            text = text.replace(character, self._changes[character])
        return unicodedata.normalize("NFC", text)

    def _holds_all(self, text: str) -> bool:
        return all(word in text for word in self.words)

    def match_note(self, path: str, note: bytes) -> Match | None:
        """A word counts for most in the note's name, then in its description, then by how often it comes."""
        name, text = self._fold(path[:-3].encode()), self._fold(note)
        if not all(word in text or word in name for word in self.words):
            return None
        header_lines = split_note(note)[0].count(b"\n")
        *header, body = text.split("\n", header_lines)
        titles = [("name", name), *_TITLE.findall("\n".join(header))]
        values = _STAMP.sub("", "\n".join(header))
        if not self._holds_all(f"{name}\n{values}\n{body}"):
            return None
        score = 0
        for word in self.words:
            score += max((_WEIGHTS[key] for key, value in titles if word in value), default=0)
            score += min(body.count(word), 3)
        # The body's line wins a tie, as it says more.
        count, line = self._best_line(body)
        if count < len(self.words) and (in_header := self._best_line(values))[0] > count:
            count, line = in_header
        else:
            line += header_lines
        return self._match(score + 2 * count, line, note)

    def match_index(self, index: bytes, found: Collection[str]) -> Match | None:
        """An index's free text is one note. An entry stands alone, and only for a note not `found` already."""
        if not self._holds_all(text := self._fold(index)):
            return None
        lines = text.split("\n")
        known = {self._fold(path.encode()) for path in found}
        for number, line in enumerate(lines):
            linked = _LINKED.findall(line)
            if linked and not (self._holds_all(line) and known.isdisjoint(linked)):
                lines[number] = ""
        text = "\n".join(lines)
        return self._match(0, self._best_line(text)[1], index) if self._holds_all(text) else None

    def _best_line(self, text: str) -> tuple[int, int]:
        """How many of the words one line holds at most, and the first such line, counted from 0."""
        best, place = 0, len(text) - len(text.lstrip())
        for word in self.words:
            position = text.find(word)
            while position >= 0 and best < len(self.words):
                start, end = text.rfind("\n", 0, position) + 1, text.find("\n", position) + 1 or len(text)
                line = text[start:end]
                count = sum(each in line for each in self.words)
                if (count, -start) > (best, -place):
                    best, place = count, start
                position = text.find(word, end)
        return best, text.count("\n", 0, place)

    def _match(self, score: int, number: int, data: bytes) -> Match:
        line = data.split(b"\n", number + 1)[number].decode("utf-8-sig", "replace").strip()
        if len(line) > _LONGEST_LINE:
            folded = self._fold(line.encode())
            first = min((folded.find(word) for word in self.words if word in folded), default=0)
            start = max(0, min(first * len(line) // max(len(folded), 1) - 40, len(line) - _LONGEST_LINE))
            end = start + _LONGEST_LINE
            line = ("…" if start else "") + line[start:end] + ("…" if line[end:] else "")
        return Match(score, number + 1, line)
