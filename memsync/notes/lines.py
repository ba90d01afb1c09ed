"""A file as lines of markdown. Bytes that are not UTF-8 pass through unchanged."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T")

MAX_LINES, MAX_INDEX_LINES = 500_000, 50_000
BOM = "\ufeff"
LIST_ITEM = re.compile(r"[ \t]*+(?:[-*+•]|\d{1,9}[.)])[ \t]++")
HEADING = re.compile(r" {0,3}#{1,6}(?:[ \t]|$)")

_FENCE = re.compile(r"[ \t]*+(?P<item>(?:(?:[-*+]|\d{1,9}[.)])[ \t]++)*+)(?:(`{3,}+)([^`]*+)|(~{3,}+)(.*+))")
_WORD = re.compile(r"[^\W_]|[^\x00-\x7f]")
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19\x1c-\x1f]")
_UNDECODED = re.compile("[\udc80-\udcff]")


def decode(data: bytes) -> str:
    """Text that `encode` turns back into the same bytes."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    """The bytes that `decode` read."""
    return text.encode("utf-8", "surrogateescape")


def is_text(data: bytes) -> bool:
    """Whether a file can be merged by line. Latin-1 can; an image or UTF-16 cannot."""
    return b"\0" not in data and not (_CONTROL.search(data) and _UNDECODED.search(decode(data)))


def is_workable(data: bytes, max_lines: int) -> bool:
    """Whether a file is text, and has few enough lines not to hold up a round."""
    return is_text(data) and (data.count(b"\n") or data.count(b"\r")) <= max_lines


def read_lines(data: bytes) -> list[str]:
    """The lines, without their ends and without a BOM."""
    text = decode(data).lstrip(BOM)
    lines = text.split("\n" if "\n" in text else "\r")
    if "\r" in text:
        lines = [line.rstrip("\r") for line in lines]
    return lines if lines[-1] else lines[:-1]


def write_lines(lines: Sequence[str], like: Sequence[bytes]) -> bytes:
    """A file of these lines, with CRLF or a BOM only if all the files that it is `like` have that."""
    end = "\r\n" if like and all(b"\r\n" in data for data in like) else "\n"
    bom = BOM if like and all(data.startswith(encode(BOM)) for data in like) else ""
    return encode(bom + end.join([*lines, ""]))


def respell(versions: Sequence[list[str]]) -> list[list[str]]:
    """Where one version has a line in UTF-8 and another has it in Latin-1, give both the first."""
    if not any(_UNDECODED.search("".join(lines)) for lines in versions):
        return list(versions)
    known = set().union(*versions)
    readings = {line: encode(line).decode("cp1252", "replace") for line in known if _UNDECODED.search(line)}
    same = {line: reading for line, reading in readings.items() if reading in known}
    return [[same.get(line, line) for line in lines] for lines in versions]


def is_wordy(line: str) -> bool:
    """Whether a line says something. Blank lines, rules and fences recur by chance, so they identify nothing."""
    return _WORD.search(line) is not None and not line.lstrip().startswith(("```", "~~~"))


def filled(lines: Iterable[str]) -> list[str]:
    """The lines that are not blank."""
    return list(filter(str.strip, lines))


def fenced(lines: Sequence[str]) -> list[bool]:
    """For each line, and for the end, whether a code fence is open just before it."""
    states, opening = [False], ""
    for line in lines:
        if ("```" in line or "~~~" in line) and (match := _FENCE.fullmatch(line)):
            marks, label = match[2] or match[4], match[3] or match[5] or ""
            if not opening:
                opening = marks
            elif marks.startswith(opening) and not (label.strip() or match["item"]):
                opening = ""
        states.append(opening != "")
    return states


def code_blocks(states: Sequence[bool]) -> list[tuple[int, int]]:
    """The lines on which each code block opens and closes, given what `fenced` says."""
    edges = [number for number in range(len(states) - 1) if states[number] != states[number + 1]]
    return list(zip(edges[::2], edges[1::2], strict=False))


def changed(base: T, ours: T, theirs: T, otherwise: T) -> T:
    """The three-way merge of one value: that of the side which changed it, or `otherwise` if they disagree."""
    if ours in (base, theirs):
        return theirs
    return ours if theirs == base else otherwise


def insert_missing(order: Sequence[T], other: Sequence[T], missing: set[T]) -> list[T]:
    """Add the `missing` members of another sequence, each after the member that it follows there."""
    present, waiting = set(order), set(missing)
    spaced = {member for member, following in pairwise(order) if following == ""}
    after: dict[tuple[T | None, bool], list[T]] = {}  # By that member, and whether a blank line comes between.
    previous, past_blank = None, False
    for member in other:
        if member in waiting:
            waiting.remove(member)
            after.setdefault((previous, past_blank), []).append(member)
        elif member == "":
            past_blank = previous in spaced
        elif member in present:
            previous, past_blank = member, False
    result, previous = after.pop((None, False), []), None
    for member in order:
        previous = previous if member == "" else member
        result += [member, *after.pop((previous, member == ""), ())]
    return result
