"""Distilling turns into the lines that the model reads, as many as fit in a call."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from memsync.claude.conversation import Turn
from memsync.notes.secrets import blank_secrets

_PIECE = 8000  # Characters. A longer message is sent in pieces, over several calls if need be.
_MENTION = re.compile(r"@(?<![A-Za-z0-9]@)")
_ENCODER = json.JSONEncoder(ensure_ascii=False)


class Digest(NamedTuple):
    """`rest` is the offset of the first record that did not fit, and how many of its pieces did."""

    lines: list[str]
    size: int
    seen: list[str]
    rest: tuple[int, int] | None


def data_line(**values: object) -> str:
    """One line of JSON. No text can break out of it, or make Claude Code attach a file by naming it after `@`."""
    return _MENTION.sub(r"\\u0040", _ENCODER.encode(values))


def size_of(text: str) -> int:
    """Bytes follow the cost of a text in any script more closely than characters do."""
    return len(text.encode(errors="replace")) + 1


def distil(turns: Iterable[Turn], room: int, *, sent_pieces: int = 0, seen: Collection[str] = ()) -> Digest:
    """The turns that fit in `room` bytes, without those already `seen` or the first turn's `sent_pieces`."""
    lines, hashes, size, day = list[str](), list[str](), 0, ""
    for turn in turns:
        skipped, sent_pieces = sent_pieces, 0
        identity = _hash(turn)
        if identity in seen:
            continue
        for number, piece in enumerate(_pieces(blank_secrets(turn.text))):
            if number < skipped:
                continue
            dated = {"day": turn.day} if turn.day not in ("", day) else {}
            line = data_line(**dated, **{turn.speaker: piece})
            if size + size_of(line) > room:
                return Digest(lines, size, hashes, (turn.offset, number))
            lines.append(line)
            size, day = size + size_of(line), turn.day or day
        if turn.id:
            hashes.append(identity)
    return Digest(lines, size, hashes, None)


def _hash(turn: Turn) -> str:
    return hashlib.sha256(f"{turn.id} {turn.text}".encode(errors="replace")).hexdigest()[:12]


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > _PIECE:
        window = (start + _PIECE // 2, start + _PIECE)
        breaks = (text.rfind(separator, *window) + 1 for separator in ("\n", ". ", " "))
        end = next(filter(None, breaks), start + _PIECE)
        yield text[start:end]
        start = end
    yield text[start:]
