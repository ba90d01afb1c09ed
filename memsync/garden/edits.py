"""Writing and changing one note. Every line of its body stays, with its bytes and line end."""

import re
import time
import unicodedata
from bisect import bisect_left, bisect_right
from itertools import accumulate

from memsync.notes.header import indent_of, parse_items, split_note

_MARK = re.compile(r"\[SUPERSEDED \d{4}-\d\d-\d\d\] ")
_BULLET = re.compile(r"^(?:[-*+]|\d{1,3}[.)]) ")
_SENTENCE_END = re.compile(r"(?<=[.!?]) |(?<=[。！？])")
_FENCES = (b"```", b"~~~")
_BOM = b"\xef\xbb\xbf"


class Unfit(Exception):
    """A change cannot be made. The message completes "it was dropped: ..."."""


def day_of(moment: float) -> str:
    """A local date."""
    return time.strftime("%Y-%m-%d", time.localtime(moment))


def new_note(path: str, kind: str, description: str, text: str, now: float) -> bytes:
    """A note in the form that Claude Code saves."""
    import yaml

    name = re.sub(r"[\W_]+", "-", path.rpartition("/")[2].removesuffix(".md").lower()).strip("-")
    values = {"name": name, "description": description}
    header = yaml.safe_dump(values, allow_unicode=True, sort_keys=False, width=float("inf"))
    metadata = f"metadata:\n  node_type: memory\n  type: {kind}\n  modified: {_stamp(now)}\n"
    return f"---\n{header}{metadata}---\n\n{text}\n".encode()


def extend(note: bytes, text: str, now: float) -> bytes:
    """The note with a paragraph at its end, unless it says that already."""
    header, lines, newline = _parts(note)
    if _says(lines, text):
        return note
    return _joined(header, _with_paragraph(lines, text, newline), newline, now)


def supersede(note: bytes, old: str, text: str, now: float) -> bytes:
    """The note with the quoted lines marked, and the new text after them."""
    header, lines, newline = _parts(note)
    quoted = _quoted_lines(lines, old)
    # New text may repeat the old line, and a second application must not take that copy for the old one.
    if _sentences(old) == _sentences(text) or (_sentences(old) < _sentences(text) and _says(lines, text)):
        return note
    current = [n for n in quoted if not _is_marked(lines[n]) and not lines[n].lstrip().startswith(_FENCES)]
    for number in current:
        lines[number] = f"[SUPERSEDED {day_of(now)}] ".encode() + lines[number]
    after = quoted[-1] + 1
    if _says(lines, text):
        return _joined(header, lines, newline, now) if current else note
    if _in_fence(lines[:after]):
        return _joined(header, _with_paragraph(lines, text, newline), newline, now)
    return _joined(header, [*_ended(lines[:after], newline), *_lines_of(text, newline), *lines[after:]], newline, now)


def _stamp(now: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(now))


def _parts(note: bytes) -> tuple[bytes, list[bytes], bytes]:
    """What comes before the body, the body's lines, and the line end in use."""
    if b"\0" in note:
        raise Unfit("the note is not saved as UTF-8")
    header, body = split_note(note)
    if body.startswith(_BOM):
        header, body = header + _BOM, body.removeprefix(_BOM)
    return header, body.splitlines(keepends=True), b"\r\n" if b"\r\n" in note else b"\n"


def _joined(header: bytes, lines: list[bytes], newline: bytes, now: float) -> bytes:
    """A changed note. Other devices take its age from `modified`, so that moves as it does when Claude edits."""
    if header in (b"", _BOM):
        return header + b"".join(lines)
    first, *inner, last = _ended(header.splitlines(keepends=True), newline)
    position = 0
    for item in parse_items([line.decode(errors="replace") for line in inner]):
        if item.key == "modified":
            inner[position] = f"{indent_of(item.lines[0])}modified: {_stamp(now)}".encode() + newline
            break
        position += len(item.lines)
    return b"".join([first, *inner, last, *lines])


def _ended(lines: list[bytes], newline: bytes) -> list[bytes]:
    return [*lines[:-1], lines[-1] + newline] if lines and not lines[-1].endswith((b"\n", b"\r")) else lines


def _lines_of(text: str, newline: bytes) -> list[bytes]:
    return [line + newline for line in text.encode().splitlines()]


def _with_paragraph(lines: list[bytes], text: str, newline: bytes) -> list[bytes]:
    gap = [newline] if lines and lines[-1].strip() else []
    return [*_ended(lines, newline), *gap, *_lines_of(text, newline)]


def _in_fence(lines: list[bytes]) -> bool:
    return sum(line.lstrip().startswith(_FENCES) for line in lines) % 2 == 1


def _is_marked(line: bytes) -> bool:
    return bool(_MARK.search(line.decode(errors="replace")))


def _plain(text: str) -> str:
    """Text as it reads: without marks, and with single spaces."""
    return " ".join(_MARK.sub("", unicodedata.normalize("NFC", text)).split())


def _sentences(text: str) -> set[str]:
    lines = (_BULLET.sub("", _plain(line)).casefold() for line in text.splitlines())
    return {sentence.strip(" .。") for line in lines for sentence in _SENTENCE_END.split(line)} - {""}


def _says(lines: list[bytes], text: str) -> bool:
    """Whether the current lines hold each of a text's sentences. Part of one will not do: "Never use npm"."""
    body = b"".join(line for line in lines if not _is_marked(line)).decode(errors="replace").replace("\r\n", "\n")
    unwrapped = "\n".join(map(_plain, body.split("\n\n")))
    return _sentences(text) <= _sentences(body) | _sentences(unwrapped)


def _quoted_lines(lines: list[bytes], old: str) -> list[int]:
    """The numbers of the lines that a quotation covers: wherever it is whole lines, or else in its only place."""
    quote = _plain(old)
    plain = {number: text for number, line in enumerate(lines) if (text := _plain(line.decode(errors="replace")))}
    body = " ".join(plain.values())
    ends = list(accumulate(len(text) + 1 for text in plain.values()))
    starts, numbers = [0, *ends[:-1]], list(plain)
    places = [match.span() for match in re.finditer(re.escape(quote), body)] if quote else []
    if not places:
        raise Unfit("the text that it quotes is not in the note")
    edges = {0, *ends}
    whole = [(start, end) for start, end in places if start in edges and end + 1 in edges]
    if not whole and len(places) > 1:
        raise Unfit("the text that it quotes is part of several lines of the note")
    covered: list[int] = []
    for start, end in whole or places:
        covered += numbers[bisect_right(starts, start) - 1 : bisect_left(starts, end)]
    return covered
