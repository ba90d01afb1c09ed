"""A note's header, read from its lines as written: real headers are often not valid YAML."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

METADATA = "metadata"
MAX_HEADER_LINES = 2000  # Keys past this are not read, and such a header merges as text.

_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?---[ \t]*+(?=[\r\n])")
_CLOSING = re.compile(rb"[\r\n]---[ \t]*+(?:\r*+\n|\r|\Z)")
_KEY = re.compile(r"""[ \t]*+(?:"([^"]++)"|'([^']++)'|(\w[\w.-]*+(?: [\w.-]++){0,3}+))[ \t]*+:(?!//)""")
_BLOCK = re.compile(r"[|>][-+0-9]{0,2}")
_FLAT_COLLECTION = re.compile(r"\[[^\[\]{}]*+\]|\{[^\[\]{}]*+\}")
_LONGEST_YAML = 20_000  # PyYAML takes seconds for a megabyte. A longer value is taken as written.


class Item(NamedTuple):
    """A key with its lines as written. Lines that belong to no key, such as comments, have the key ""."""

    key: str
    nested: bool  # Whether it stands under `metadata`.
    lines: tuple[str, ...]


def split_note(note: bytes) -> tuple[bytes, bytes]:
    """The header with its fences, and the body. A header that is never closed is none."""
    opening = _OPENING.match(note)
    closing = _CLOSING.search(note, opening.end()) if opening else None
    end = closing.end() if closing else 0
    return note[:end], note[end:]


def fields(note: bytes) -> dict[str, str | list[str]]:
    """Every key, flat or under `metadata`, with its value. Of a repeated key, the first counts."""
    found: dict[str, str | list[str]] = {}
    for item in _items_of(note):
        if item.key and not opens_metadata(item):
            items = list_of(item)
            found.setdefault(item.key, value_of(item) if items is None else items)
    return found


def field(note: bytes, key: str) -> str | None:
    """The value of a key, flat or under `metadata`, in any letter case."""
    return pick(note, [key]).get(key)


def pick(note: bytes, keys: Sequence[str]) -> dict[str, str]:
    """What `field` gives for each of some keys that the note has, in one reading."""
    wanted = {key.lower(): key for key in keys}
    found = {}
    for item in _items_of(note):
        if key := wanted.pop(item.key.lower(), None):
            found[key] = value_of(item)
    return found


def is_misencoded(note: bytes) -> bool:
    """Whether the header is not UTF-8, so that Claude Code and the index cannot show its text as it was meant."""
    try:
        split_note(note)[0].decode()
    except UnicodeDecodeError:
        return True
    return False


def modified_time(note: bytes) -> float | None:
    """The `modified` stamp, in seconds since the epoch."""
    return parse_time(field(note, "modified") or "")


def parse_time(stamp: str) -> float | None:
    """An ISO time in seconds since the epoch. Without a zone it is UTC, so that all devices agree."""
    try:
        time = datetime.fromisoformat(stamp)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def indent_of(line: str) -> str:
    """The blanks that a line starts with."""
    return line[: len(line) - len(line.lstrip(" \t"))]


def is_key(line: str) -> bool:
    """Whether a line starts like `key:`."""
    return _KEY.match(line) is not None


def opens_metadata(item: Item) -> bool:
    """Whether this is the bare `metadata:` line."""
    return item.key == METADATA and not item.nested and not value_of(item)


def parse_items(lines: Sequence[str]) -> list[Item]:
    """Group the lines between a header's fences by key. Every line is in exactly one item."""
    groups: list[tuple[str, bool, list[str]]] = []
    top = depth = None  # The indents of flat keys, and of the key whose value is being read.
    inside = False
    for line in lines:
        indent, match = len(indent_of(line)), _KEY.match(line)
        if match and (depth is None or indent <= depth):
            key = match[1] or match[2] or match[3]
            top = indent if top is None else top
            nested = inside and indent > top
            groups.append((key, nested, [line]))
            opens = key == METADATA and not nested and not line[match.end() :].strip()
            inside, depth = nested or opens, None if opens else indent
        elif depth is None or (line.startswith("#", indent) and indent <= depth):
            groups.append(("", inside and indent > 0, [line]))
            depth = None
        else:
            groups[-1][2].append(line)
    return [Item(key, nested, tuple(group)) for key, nested, group in groups]


def value_of(item: Item) -> str:
    """An item's value as text. Unlike YAML, it does not end at ` #`, and may hold `: `."""
    first, rest = _written(item)
    if _BLOCK.fullmatch(first):
        margin = min((len(indent_of(line)) for line in rest if line.strip()), default=0)
        return ("\n" if first[0] == "|" else " ").join(line[margin:] for line in rest).strip()
    return _unquote(written_value(item))


def written_value(item: Item) -> str:
    """An item's value as it is written, on one line."""
    first, rest = _written(item)
    return " ".join(filter(None, ["" if rest and _BLOCK.fullmatch(first) else first, *map(str.strip, rest)]))


def _written(item: Item) -> tuple[str, tuple[str, ...]]:
    match = _KEY.match(item.lines[0])
    return item.lines[0][match.end() if match else 0 :].strip(), item.lines[1:]


def _unquote(text: str) -> str:
    quote, inner = text[:1], text[1:-1]
    if len(text) < 2 or quote not in "\"'" or text[-1] != quote:
        return text
    if quote == "'":
        return text if "'" in inner.replace("''", "") else inner.replace("''", "'")
    if "\\" not in inner:
        return text if '"' in inner else inner
    value = _load(text)
    if not isinstance(value, str):
        return inner
    # An escaped emoji arrives as two halves, which could not be written out again.
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _load(text: str) -> object:
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader) if len(text) <= _LONGEST_YAML else None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        return None


def list_of(item: Item) -> list[str] | None:
    """An item's value as a list, if it is one."""
    first, rest = _written(item)
    lines = [line.strip() for line in rest if line.strip()]
    if not first and lines and all(line.startswith("- ") for line in lines):
        return [_unquote(line[2:].strip()) for line in lines]
    value = _load(first) if not lines and _FLAT_COLLECTION.fullmatch(first) else None
    return value if isinstance(value, list) and all(isinstance(each, str) for each in value) else None


def _items_of(note: bytes) -> list[Item]:
    """A plugin may have put a header of its own above the note's. The note's comes first then."""
    first, body = split_note(note)
    second = _items_in(split_note(body.lstrip(b"\r\n"))[0]) if first else []
    is_the_notes = any(item.key.lower() in ("name", "description") for item in second)
    return [*second, *_items_in(first)] if is_the_notes else _items_in(first)


def _items_in(header: bytes) -> list[Item]:
    lines = [line.decode("utf-8", "replace") for line in header.splitlines()[1:-1][:MAX_HEADER_LINES]]
    items = []
    for item in parse_items(lines):
        inline = item.key == METADATA and _FLAT_COLLECTION.fullmatch(value_of(item))
        mapping = _load(value_of(item)) if inline else None
        if isinstance(mapping, dict):
            items += [Item(key, True, (f"_: {value}",)) for key, value in mapping.items()]
        else:
            items.append(item)
    return items
