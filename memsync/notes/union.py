"""The union merge of one file."""

from typing import NamedTuple

from memsync.notes.body import merge_body
from memsync.notes.header_merge import header_length, merge_header
from memsync.notes.lines import is_wordy, read_lines, respell, write_lines


class Merged(NamedTuple):
    """The merged bytes, and whether both sides rewrote the same text."""

    data: bytes
    overlap: bool = False


def merge(base: bytes | None, ours: bytes, theirs: bytes, *, again: bool = False) -> Merged:
    """Keep the base lines that both sides kept, and every run of lines that either inserted.

    The result is the same whichever side is ours. `again` says that one side may be the edited result of this
    very merge, so that two runs which share half their lines are one text, whose shared lines come once.
    """
    if ours in (base, theirs) or theirs == base:
        return Merged(theirs if ours == base else ours)
    old, left, right = respell([read_lines(data) for data in (base or b"", ours, theirs)])
    lines, overlap = merge_lines(old, left, right, again=again)
    whole = [data for data, side in ((ours, left), (theirs, right)) if side == lines]
    return Merged(min(whole) if whole else write_lines(lines, [ours, theirs]), overlap)


def merge_lines(base: list[str], ours: list[str], theirs: list[str], *, again: bool) -> tuple[list[str], bool]:
    """The merge of a note that is given as lines, and whether it is an overlap."""
    versions = (base, ours, theirs)
    headers = [lines[: header_length(lines)] for lines in versions]
    if _header_is_buried(versions, headers):
        headers = [[], [], []]
    old, left, right = (lines[len(header) :] for lines, header in zip(versions, headers, strict=True))
    body, overlap = merge_body(old, left, right, again=again)
    header, displaced = merge_header(headers[0], headers[1], headers[2], set(body))
    if displaced:
        body = [*body, *([] if body[-1:] == [""] else [""]), *displaced]
    return header + body, overlap or bool(displaced)


def _header_is_buried(versions: tuple[list[str], ...], headers: list[list[str]]) -> bool:
    """Whether a version has lost its header only in that text was put above it, or its first fence went."""
    keys = {line for header in headers for line in header if is_wordy(line)}
    headless = [lines for lines, header in zip(versions, headers, strict=True) if not header]
    return any("---" in lines and not keys.isdisjoint(lines) for lines in headless)
