"""The three-way merge of headers, key by key, from the lines as written."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from memsync.notes.header import (
    MAX_HEADER_LINES,
    METADATA,
    Item,
    indent_of,
    is_key,
    list_of,
    opens_metadata,
    parse_items,
    parse_time,
    value_of,
    written_value,
)
from memsync.notes.lines import changed, insert_missing

_FENCE = "---"
_STAMPS = ("modified", "originSessionId", "node_type")  # What Claude Code adds by itself.
_OPENER = Item(METADATA, False, (f"{METADATA}:",))

_Name = tuple[str, str]  # A key, and what tells it from another of its name.


class MergedHeader(NamedTuple):
    """The header with its fences, and a line for the body for each value that had to give way."""

    lines: list[str]
    displaced: list[str]


def header_length(lines: Sequence[str]) -> int:
    """How many lines the header takes. One that was never closed ends with its last key."""
    if len(lines) < 2 or not _is_fence(lines[0]):
        return 0
    keys_end, after_blank = None, False
    for number in range(1, min(len(lines), MAX_HEADER_LINES)):
        line = lines[number]
        if _is_fence(line):
            return number + 1
        stray = bool(line.strip()) and not is_key(line) and not line.startswith((" ", "\t", "#"))
        if keys_end is None and (not line.strip() or (stray and not line.startswith("- "))):
            keys_end = number
        if stray and (after_blank or number == 1):  # This is prose, so a later `---` is a rule.
            break
        after_blank = not line.strip() or (after_blank and line.startswith("#"))
    end = keys_end or len(lines)
    return end if is_key(lines[1]) and end < MAX_HEADER_LINES else 0


def merge_header(base: list[str], ours: list[str], theirs: list[str], body: Collection[str]) -> MergedHeader:
    """Merge three headers, any of which may be empty. No value is displaced that the merged `body` already shows."""
    if ours in (base, theirs) or theirs == base:
        return MergedHeader(theirs if ours == base else ours, [])
    if not ours or not theirs:
        return MergedHeader(ours or theirs, [])
    headers = [base, *sorted((ours, theirs), reverse=True)]
    parsed = [parse_items(header[1 : -1 if _is_closed(header) else None]) for header in headers]
    (old, _), (one, repeats), (other, other_repeats) = _named(parsed)
    merged, losers = {}, [*repeats, *other_repeats]
    for name in {**one, **other}:
        item, loser = _merge_item(old.get(name), one.get(name), other.get(name), body)
        if item:
            merged[name] = item
        losers += [loser] if loser else []
    if any(item.nested for item in merged.values()) and not opens_metadata(merged.get((METADATA, ""), _OPENER)):
        losers.append(merged[METADATA, ""])
        merged[METADATA, ""] = _OPENER
    staying = {(item.key, _meaning(item)) for item in merged.values()}
    losers = [item for item in losers if item.key not in _STAMPS and (item.key, _meaning(item)) not in staying]
    shown = dict.fromkeys(_visible(item) for item in losers if value_of(item))
    displaced = [line for line in shown if line not in body]

    was_closed, *closed = map(_is_closed, headers)
    closing = [_FENCE] if changed(was_closed, closed[0], closed[1], True) else []
    for header, items, repeated in zip(headers[1:], (one, other), (repeats, other_repeats), strict=True):
        if items == merged and not repeated and _is_closed(header) == bool(closing):
            return MergedHeader(header, displaced)
    if list(one) == list(old):
        one, other = other, one
    order = insert_missing(list(one), list(other), other.keys() - one.keys())
    indents = [indent_of(item.lines[0]) for items in parsed[1:] for item in items if item.nested and item.key]
    lines = _lay_out([merged[name] for name in order if name in merged], min(indents, default="  "))
    return MergedHeader([_FENCE, *lines, *closing], displaced)


def _is_fence(line: str) -> bool:
    return line.rstrip(" \t") == _FENCE


def _is_closed(header: list[str]) -> bool:
    return len(header) > 1 and _is_fence(header[-1])


def _named(headers: list[list[Item]]) -> list[tuple[dict[_Name, Item], list[Item]]]:
    """Each header's items by name, without their indent, and the items that repeat a key."""
    # A key is the same key flat and under `metadata`, unless some header has it in both places.
    twofold = {METADATA}
    for items in headers:
        twofold |= {item.key for item in items if item.nested} & {item.key for item in items if not item.nested}
    result = []
    for items in headers:
        named: dict[_Name, Item] = {}
        repeats, seen = [], Counter[str]()
        for item in map(_dedented, items):
            name = item.key, "nested" if item.nested and item.key in twofold else ""
            if not item.key:
                seen[item.lines[0]] += 1
                name = "", f"{seen[item.lines[0]]} {item.lines[0]}"
            if name in named:
                item, repeat = sorted((item, named[name]), key=_precedence, reverse=True)
                repeats.append(repeat)
            named[name] = item
        result.append((named, repeats))
    return result


def _dedented(item: Item) -> Item:
    indent = indent_of(item.lines[0])
    return item._replace(lines=tuple(line.removeprefix(indent) for line in item.lines))


def _meaning(item: Item | None) -> str | None:
    """A value, less what Claude Code changes when it rewrites a header: quoting, list style, `name` into a slug."""
    if item is None:
        return None
    if item.key == "name":
        return re.sub(r"[\s_:,./-]+", "-", value_of(item).lower()).strip("-")
    members = list_of(item)
    return value_of(item) if members is None else "\n- ".join(["", *members])


def _precedence(item: Item) -> tuple[float, int, str, tuple[str, ...]]:
    """The later `modified`. Otherwise the longer value, as the one likely to say more."""
    time = parse_time(value_of(item)) if item.key == "modified" else None
    meaning = _meaning(item) or ""
    return float("-inf") if time is None else time, len(meaning), meaning, item.lines


def _merge_item(
    old: Item | None, one: Item | None, other: Item | None, body: Collection[str]
) -> tuple[Item | None, Item | None]:
    """The item that stays, and the one that gives way to it if both sides changed the value."""
    if one in (old, other) or other == old:
        return other if one == old else one, None
    was = _meaning(old)
    if one is None or other is None:
        return (one or other) if _meaning(one or other) != was else None, None
    nested = changed(old.nested if old else None, one.nested, other.nested, True)
    edited = [item for item in (one, other) if _meaning(item) != was]
    edited = edited or [item for item in (one, other) if not old or item.lines != old.lines] or [one]
    # A value that the body already shows gave way in an earlier merge.
    edited.sort(key=lambda item: (_visible(item) not in body, _precedence(item)))
    return edited[-1]._replace(nested=bool(nested)), edited[0] if len(edited) > 1 else None


def _visible(item: Item) -> str:
    return f"Other {item.key} (kept by memsync): {written_value(item)}"


def _lay_out(items: list[Item], indent: str) -> list[str]:
    nested = [indent + line if line else line for item in items if item.nested for line in item.lines]
    flat = [item for item in items if not item.nested]
    if nested and not any(map(opens_metadata, flat)):
        flat.append(_OPENER)
    return [line for item in flat for line in [*item.lines, *(nested if opens_metadata(item) else ())]]
