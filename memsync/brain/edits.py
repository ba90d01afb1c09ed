"""Pure: a page that a person edited, as the note that the store keeps. What they left alone keeps its bytes."""

import re
from collections.abc import Iterator

from memsync.brain.links import Linker
from memsync.brain.pages import adapt, is_markdown, stray_text
from memsync.notes.diff import diff
from memsync.notes.header import Item, indent_of, list_of, opens_metadata, parse_items, split_note, value_of
from memsync.notes.lines import BOM, MAX_LINES, decode, encode, is_workable

# The times that plugins keep in a header. Nobody typed those.
_STAMP_KEY = re.compile(r"(?:(?:date|last)[ _-]?)?(?:created|updated|modified|[cm]time)(?:[ _-]?(?:at|on|date|time))?")


def take_back(path: str, note: bytes, page: bytes, linker: Linker) -> bytes:
    """The note with the changes that lead from its own page, which `adapt` makes with this linker, to `page`."""
    if not (is_markdown(path) and is_workable(note, MAX_LINES) and is_workable(page, MAX_LINES)):
        return note if page == adapt(path, note, linker) else page
    header, body = split_note(note)
    stray = stray_text(header)
    shown_header, shown_body = split_note(adapt(path, note, linker))
    new_header, new_body = split_note(page)
    items = _items(new_header)
    if shown_header and not split_note(shown_body.lstrip())[0] and not _changed_keys([], items):
        # A plugin has put a header of its own above the note's.
        new_header, new_body = split_note(new_body.lstrip()) if split_note(new_body.lstrip())[0] else (b"", new_body)
        items = _items(new_header)
    end = "\r\n" if b"\r\n" in note else "\n"
    text = _body(_lines(encode(stray)), _lines(body), _lines(shown_body), new_body, linker, end)
    top = _header(header, _items(shown_header), items, decode(new_body), end)
    if top and text and not top.endswith(("\n", "\r")):
        top += end
    return encode((BOM if note.startswith(encode(BOM)) else "") + top + text)


def _lines(data: bytes) -> list[str]:
    """The lines with their ends, and no BOM."""
    return [decode(line) for line in data.removeprefix(encode(BOM)).splitlines(keepends=True)]


def _bare(lines: list[str]) -> list[str]:
    return [line.rstrip("\r\n") for line in lines]


def _body(stray: list[str], own: list[str], shown: list[str], page: bytes, linker: Linker, end: str) -> str:
    """The page's lines are the header's stray ones, and then the body's, one for one."""
    originals, edited = [*[""] * len(stray), *own], _lines(page)
    typed = _bare(_lines(encode(linker.undo("".join(edited)))))
    lines, done = [], 0
    for hunk in diff(_bare(shown), _bare(edited)):
        lines += originals[done : hunk.start]
        lines += [line + end for line in typed[hunk.first : hunk.last]]
        if hunk.first < hunk.last == len(edited) and edited[-1:] == _bare(edited[-1:]):
            lines[-1] = typed[-1]
        done = hunk.end
    lines = [line for line in [*lines, *originals[done:]] if line]
    # What was the last line may have had no end.
    return "".join([*(line if line.endswith(("\n", "\r")) else line + end for line in lines[:-1]), *lines[-1:]])


def _items(header: bytes) -> list[Item]:
    return parse_items(_bare(_lines(header))[1:-1])


def _changed_keys(shown: list[Item], edited: list[Item]) -> dict[str, list[Item]]:
    """The new items of each key whose value changed. Obsidian respells all of them when one is edited."""

    def values(items: list[Item]) -> list[object]:
        return [value_of(item) if list_of(item) is None else list_of(item) for item in items]

    changed = {}
    for key in dict.fromkeys(item.key.lower() for item in (*shown, *edited) if not opens_metadata(item)):
        old, new = ([item for item in items if item.key.lower() == key] for items in (shown, edited))
        is_stamp = _STAMP_KEY.fullmatch(key) and all(_is_a_time(item) for item in new)
        if any(values(old) + values(new)) and values(old) != values(new) and not is_stamp:
            changed[key] = new
    return changed


def _is_a_time(item: Item) -> bool:
    return len(item.lines) == 1 and re.search(r"\d{4}", value_of(item)) is not None


def _header(header: bytes, shown: list[Item], edited: list[Item], page_body: str, end: str) -> str:
    own, changed = _lines(header), _changed_keys(shown, edited)
    typed_strays = changed.pop("", [])
    lines, start = list[str](), 1
    for item in _items(header):
        written, start = own[start : start + len(item.lines)], start + len(item.lines)
        if item.key.lower() in changed:
            lines += _indented(changed[item.key.lower()], indent_of(item.lines[0]), end)
            changed[item.key.lower()] = []
        elif item.key or item.lines[0].lstrip("# \t").split("[")[0] in page_body:
            lines += written
    for items in (*changed.values(), typed_strays):
        lines += _indented(items, "", end)
    if lines == own[1:-1]:
        return "".join(own)
    return "".join([own[0], *lines, own[-1]] if own else ["---", end, *lines, "---", end])


def _indented(items: list[Item], indent: str, end: str) -> Iterator[str]:
    for item in items:
        yield from (indent + line.removeprefix(indent_of(item.lines[0])) + end for line in item.lines)
