"""Pure: a note as it is searched, and a query.

A word is held by a note if it is anywhere in it, since not every script has spaces. Ranking goes by whole terms.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from memsync.notes.header import pick, split_note
from memsync.notes.secrets import blank_secrets

# Accents, and the optional vowel points of Hebrew and Arabic. In other scripts a mark makes another letter.
_ACCENTS = r"[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\xad\ufeff]"
# Letters that Unicode does not take apart.
_BARE = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"})
# Thai, Lao, Burmese, Khmer, kana, Chinese characters and Hangul, in which a run of letters is more than a word.
_UNSPACED = (
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]+"
)
_NO_PUNCTUATION = bytes(code if code > 127 or chr(code).isalnum() else 32 for code in range(256))
# What every header has: the keys, and the stamps of Claude Code.
_STAMP = rb"\n[ \t]*+(?:(?:node_type|originsessionid|modified):.*|(?:name|description|type|metadata):)"
_LINKED = re.compile(rb"\]\(<?(?:\./)?([^()<>]{1,300}\.md)")
# The words of a question, which in a small store are rare enough to look telling.
_ASKING = (
    "a about an and are as at be by can did do does for from how i in is it me my of on or our should that the this "
    "to was we were what when where which who why with you"
)
_LONGEST_LINE = 200
_FEW = 50  # To replace so many letters, one at a time, is quicker than to translate every letter of a text.
_ASCII = bytes(range(128))


class _Folding(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> str:
        letters = unicodedata.normalize("NFKD", chr(code))
        self[code] = re.sub(_ACCENTS, "", letters).casefold().translate(_BARE)
        return self[code]


_FOLDING = _Folding()


def fold(data: bytes) -> bytes:
    """Text without case or accents, and with the same lines."""
    lowered = data.lower()
    if data.isascii():
        return lowered
    text = lowered.decode(errors="replace")
    changing = [ch for ch in set(data.translate(None, _ASCII).decode(errors="replace")) if _FOLDING[ord(ch)] != ch]
    if len(changing) > _FEW:
        text = text.translate(_FOLDING)
    else:
        for letter in changing:
            text = text.replace(letter, _FOLDING[ord(letter)])
    return unicodedata.normalize("NFC", text).encode()


def _spaced(folded: bytes) -> str:
    """Text for SQLite's tokenizer, which needs spaces. Where a script has none, each two letters are a term."""
    if not re.search(rb"[\xe0\xe1\xe3-\xed\xf0]", folded.translate(None, _ASCII)):  # The next is slow to compile.
        return folded.decode()
    return re.sub(_UNSPACED, lambda run: f" {' '.join(map(''.join, pairwise(run[0]))) or run[0]} ", folded.decode())


def terms_of(text: bytes) -> list[bytes]:
    """The terms of some text, without case, accents or punctuation."""
    return _spaced(fold(text)).encode().translate(_NO_PUNCTUATION).split()


class Document(NamedTuple):
    """One file. `name` and `text` say which words it holds; the rest is what it is ranked by."""

    name: bytes
    text: bytes
    body_line: int
    title: str
    summary: str
    body: str


def note_document(path: str, note: bytes, entry: bytes = b"") -> Document:
    """A note. Its `entry` in the index is often worded otherwise, and so helps to rank it."""
    name, (header, body) = fold(path[:-3].encode()), split_note(fold(note))
    fields = pick(header, ("name", "description"))
    title, description = (fields.get(key, "").encode(errors="replace") for key in ("name", "description"))
    if re.findall(rb"[^-_ ]+", title) != re.findall(rb"[^-_ ]+", name):
        title += b" " + name
    summary = description if description and description in entry else description + b"\n" + entry
    text = re.sub(_STAMP, b"\n", header) + body
    return Document(name, text, header.count(b"\n"), *map(_spaced, (title, summary, body)))


def index_document(index: bytes) -> Document:
    """An index, which is ranked by its free text alone."""
    text = fold(index)
    free = b"\n".join(line for line in text.split(b"\n") if not _LINKED.search(line))
    return Document(b"", text, 0, "", "", _spaced(free))


def entries_in(index: bytes) -> dict[bytes, bytes]:
    """What an index says of each note that it links to, by the note's folded path."""
    links = ((_LINKED.findall(line), line) for line in fold(index).split(b"\n"))
    return {paths[0]: line.replace(paths[0], b"") for paths, line in links if len(paths) == 1}


class Query:
    """Words to look for, whatever their case and accents. None of them is ever read as an operator."""

    def __init__(self, words: Iterable[str]) -> None:
        typed = fold(" ".join(words).encode(errors="replace"))
        self.words = list(dict.fromkeys(word.encode() for word in typed.decode().split()))
        self._terms = re.findall(r"[^\0-/:-@\[-`{-\x7f\s]+", _spaced(typed))
        self._telling = [term for term in self._terms if term not in _ASKING.split()] or self._terms

    @property
    def any_term(self) -> str:
        """An FTS5 expression for the notes that have any of the terms."""
        return " OR ".join(f'"{term}"' for term in dict.fromkeys(self._telling))

    @property
    def any_pair(self) -> str:
        """The same for two terms in a row, as in `user_id`."""
        pairs = (pair for pair in pairwise(self._terms) if set(pair) <= set(self._telling))
        return " OR ".join(f'"{one} {other}"' for one, other in dict.fromkeys(pairs))

    @property
    def stems(self) -> list[bytes]:
        """Roughly what each term starts with in any of its forms. It only chooses the line to show."""
        return list(dict.fromkeys(term[: max(4, len(term) - 3)].encode() for term in self._telling))

    def in_index(self, text: bytes, found: set[bytes]) -> bytes | None:
        """The lines of an index that count, if they hold all the words. The others are left blank.

        Its free text is one note. An entry stands alone, and only for a note that is not `found` already.
        """
        lines = text.split(b"\n")
        for number, line in enumerate(lines):
            linked = _LINKED.findall(line)
            if linked and not (found.isdisjoint(linked) and self._is_in(line)):
                lines[number] = b""
        return text if self._is_in(text := b"\n".join(lines)) else None

    def _is_in(self, text: bytes) -> bool:
        return all(word in text for word in self.words)


def best_line(text: bytes, body_line: int, words: Sequence[bytes]) -> int:
    """A line that holds the most words, counted from 0. The body's wins a tie, as it says more."""
    header_end = len(text) - len(text.split(b"\n", body_line)[-1])
    count, number = _fullest_line(text[header_end:], words)
    in_header = _fullest_line(text[:header_end], words)
    return in_header[1] if in_header[0] > count else body_line + number


def _fullest_line(text: bytes, words: Sequence[bytes]) -> tuple[int, int]:
    best, place = 0, len(text) - len(text.lstrip())
    for tried, word in enumerate(words):
        position = 0
        # A line that has not been looked at lacks the words tried so far.
        while best < len(words) - tried and (position := text.find(word, position)) >= 0:
            start, position = text.rfind(b"\n", 0, position) + 1, text.find(b"\n", position) + 1 or len(text)
            count = sum(map(text[start:position].__contains__, words))
            if count > best:
                best, place = count, start
    return best, text.count(b"\n", 0, place)


def excerpt(data: bytes, number: int, words: Sequence[bytes]) -> str:
    """A file's line, cut around the first of some words. Claude searches from any project, so it shows no secret."""
    line = b"".join(data.split(b"\n", number + 1)[number : number + 1]).decode(errors="replace")
    line = blank_secrets(line.lstrip("\ufeff").strip())
    if len(line) <= _LONGEST_LINE:
        return line
    folded = fold(line.encode())
    first = min((folded.find(word) for word in words if word in folded), default=0)
    start = max(0, min(len(folded[:first].decode(errors="ignore")) - 40, len(line) - _LONGEST_LINE))
    end = start + _LONGEST_LINE
    return ("…" if start else "") + line[start:end] + ("…" if line[end:] else "")
