"""Which notes hold all of some words, and how well.

Words match anywhere, since not every script has spaces. Text stays in UTF-8, which is the quickest to search.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import NamedTuple

from memsync.notes.header import split_note
from memsync.notes.secrets import blank_secrets

_ASCII = bytes(range(128))
# Accents, and the optional vowel points of Hebrew and Arabic. In other scripts a mark makes another letter.
_ACCENTS = re.compile(r"[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\xad\ufeff]")
# Letters that Unicode does not take apart.
_BARE = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"})
# What every header has: the keys, and the stamps of Claude Code.
_STAMP = re.compile(rb"\n[ \t]*+(?:(?:node_type|originsessionid|modified):.*|(?:name|description|type|metadata):)")
_TITLE = re.compile(rb"\n(name|description):(.*)")
_LINKED = re.compile(rb"\]\(<?(?:\./)?([^()<>]{1,300}\.md)")
_NAME_WEIGHT, _DESCRIPTION_WEIGHT = 8, 4
_COUNTED = 3  # A word's uses in the body that add to the score.
_LONGEST_LINE = 200


class Match(NamedTuple):
    """How well a file matches, and its best line, counted from 1."""

    score: int
    line: int
    text: str


def _bare(character: str) -> str:
    letters = _ACCENTS.sub("", unicodedata.normalize("NFKD", character)).casefold().translate(_BARE)
    return unicodedata.normalize("NFC", letters)


class Query:
    """Words to look for, whatever their case and accents."""

    def __init__(self, words: Iterable[str]) -> None:
        self._seen: set[str] = set()
        self._changes: dict[str, bytes] = {}
        self._joining: set[str] = set()  # What makes one letter with the character before it.
        typed = unicodedata.normalize("NFC", "".join(map(_bare, " ".join(words))))
        self._letters = set(typed + unicodedata.normalize("NFD", typed)) - {" "}
        self.words = list(dict.fromkeys(word.encode(errors="replace") for word in typed.split()))

    def _fold(self, data: bytes) -> bytes:
        """Text without case or accents, as far as the words can tell. Normalising all of it would take seconds."""
        folded = data.lower()
        if data.isascii():
            return folded
        characters = set(data.translate(None, _ASCII).decode(errors="ignore"))
        for character in characters - self._seen:
            self._learn(character)
        for character in self._changes.keys() & characters:
            folded = folded.replace(character.encode(), self._changes[character])
        if self._joining.isdisjoint(characters):
            return folded
        return unicodedata.normalize("NFC", folded.decode(errors="replace")).encode()

    def _learn(self, character: str) -> None:
        bare = _bare(character)
        if bare and (unicodedata.category(bare[0])[0] == "M" or "\u1160" <= bare[0] <= "\u11ff"):  # Or Hangul's parts.
            self._joining.add(character)
        matters = not bare or character in self._joining or not self._letters.isdisjoint(bare)
        if matters and bare != character:
            self._changes[character] = bare.encode()
        self._seen.add(character)

    def _holds_all(self, text: bytes) -> bool:
        return all(word in text for word in self.words)

    def match_note(self, path: str, note: bytes) -> Match | None:
        """A word counts for most in the note's name, then in its description, then by how often it comes."""
        name, text = self._fold(path[:-3].encode()), self._fold(note)
        for word in self.words:
            if word not in text and word not in name:
                return None
        header, body = split_note(text)
        titles, values = dict(_TITLE.findall(header)), _STAMP.sub(b"\n", header)
        score = 0
        for word in self.words:
            times = len(body.split(word, _COUNTED)) - 1
            score += times
            if word in name or word in titles.get(b"name", b""):
                score += _NAME_WEIGHT
            elif word in titles.get(b"description", b""):
                score += _DESCRIPTION_WEIGHT
            elif not times and word not in values:
                return None
        # The body's line wins a tie, as it says more.
        count, line = self._best_line(body)
        if count < len(self.words) and (in_header := self._best_line(values))[0] > count:
            count, line = in_header
        else:
            line += header.count(b"\n")
        return self._match(score + 2 * count, line, note)

    def match_index(self, index: bytes, found: Collection[str]) -> Match | None:
        """An index's free text is one note. An entry stands alone, and only for a note not `found` already."""
        if not self._holds_all(text := self._fold(index)):
            return None
        lines = text.split(b"\n")
        known = {self._fold(path.encode()) for path in found}
        for number, line in enumerate(lines):
            linked = _LINKED.findall(line)
            if linked and not (known.isdisjoint(linked) and self._holds_all(line)):
                lines[number] = b""
        text = b"\n".join(lines)
        return self._match(0, self._best_line(text)[1], index) if self._holds_all(text) else None

    def _best_line(self, text: bytes) -> tuple[int, int]:
        """How many of the words one line holds at most, and such a line, counted from 0."""
        best, place = 0, len(text) - len(text.lstrip())
        for tried, word in enumerate(self.words):
            position = 0
            # A line that has not been looked at lacks the words tried so far.
            while best < len(self.words) - tried and (position := text.find(word, position)) >= 0:
                start, position = text.rfind(b"\n", 0, position) + 1, text.find(b"\n", position) + 1 or len(text)
                count = sum(map(text[start:position].__contains__, self.words))
                if count > best:
                    best, place = count, start
        return best, text.count(b"\n", 0, place)

    def _match(self, score: int, number: int, data: bytes) -> Match:
        line = data.split(b"\n", number + 1)[number].decode(errors="replace").lstrip("\ufeff").strip()
        line = blank_secrets(line)  # Claude runs searches from any project.
        if len(line) > _LONGEST_LINE:
            folded = self._fold(line.encode())
            first = min((folded.find(word) for word in self.words if word in folded), default=0)
            start = max(0, min(len(folded[:first].decode(errors="ignore")) - 40, len(line) - _LONGEST_LINE))
            end = start + _LONGEST_LINE
            line = ("…" if start else "") + line[start:end] + ("…" if line[end:] else "")
        return Match(score, number + 1, line)
