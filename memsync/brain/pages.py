"""A project's files as the mirror shows them."""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from memsync.brain.links import Linker, Targets
from memsync.notes.blob import Blob, Files
from memsync.notes.header import fields, parse_items, parse_time, pick, split_note

_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9_ ./-]*(?<! )")
_NOT_TEXT = re.compile(r"yes|no|on|off|y|n|true|false|null", re.IGNORECASE)
_TYPED = re.compile(r"true|false|0|-?[1-9][0-9]{0,14}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:T(?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d{1,6})?(?:Z|[+-]\d\d:\d\d)?)?", re.ASCII)
_UNPRINTABLE = re.compile(r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff\ud800-\udfff]")
_KNOWN_KEYS = ("name", "description", "type", "modified")
_LONGEST_KEY = 100  # YAML limits a key's length.
_LONGEST_DESCRIPTION = 200


class Page(NamedTuple):
    """What is worth remembering of one file, so that it is read only when it changes."""

    source: str  # The id of the committed file.
    name: str
    description: str
    time: float
    adapted: str = ""  # The id of the mirror's file.
    links: tuple[tuple[str, str | None], ...] = ()
    outside: tuple[tuple[str, bool], ...] = ()  # Its other links, and whether the vault has each.


def describe(path: str, blob: Blob, age: Callable[[str], float]) -> Page:
    """A file's page, not yet adapted. `age` gives the time of one that does not state it."""
    header = pick(blob.data, _KNOWN_KEYS) if is_markdown(path) else {}
    description = header.get("description", "")
    if len(description) > _LONGEST_DESCRIPTION:
        description = description[:_LONGEST_DESCRIPTION].rstrip() + "…"
    return Page(blob.id, header.get("name", ""), description, parse_time(header.get("modified", "")) or age(path))


def plan_pages(
    files: Files,
    known: Mapping[str, Page],
    age: Callable[[str], float],
    in_vault: Callable[[str], bool] = lambda _: False,
) -> tuple[dict[str, Page], dict[str, Blob]]:
    """A project's pages, and its files in the mirror. `known` are the pages of any earlier version."""
    pages = {
        path: known[path] if path in known and known[path].source == blob.id else describe(path, blob, age)
        for path, blob in files.items()
    }
    targets = Targets({path: page.name for path, page in pages.items()}, in_vault)
    same_targets = pages.keys() == known.keys() and all(page.name == known[path].name for path, page in pages.items())

    def adapt_again(path: str, id: str) -> bytes:
        return adapt(path, files[path].data, Linker(path, targets))

    mirrored = {}
    for path, page in pages.items():
        leads_alike = same_targets or all(targets.find(path, link) == found for link, found in page.links)
        if page.adapted and leads_alike and all(in_vault(link) == found for link, found in page.outside):
            mirrored[path] = Blob(page.adapted, partial(adapt_again, path), page.time)
        else:
            linker = Linker(path, targets)
            mirrored[path] = Blob.of(adapt(path, files[path].data, linker), page.time)
            pages[path] = page._replace(
                adapted=mirrored[path].id, links=tuple(linker.asked.items()), outside=tuple(linker.outside.items())
            )
    return pages, mirrored


def is_markdown(path: str) -> bool:
    """Whether a file is adapted."""
    return path.lower().endswith(".md")


def adapt(path: str, data: bytes, linker: Linker) -> bytes:
    """A note with flat, valid properties and links that Obsidian can follow. Any other file is as it was."""
    if not is_markdown(path):
        return data
    header, body = split_note(data)
    properties = _properties(header, linker)
    text = linker.in_body(stray_text(header) + body.decode(errors="surrogateescape"))
    if properties:
        text = "\n".join(["---", *properties, "---", text])
    return text.encode(errors="surrogateescape")


def stray_text(header: bytes) -> str:
    """The lines of a header that belong to no key. They cannot be properties, so they open the body."""
    items = parse_items([line.decode(errors="replace") for line in header.splitlines()[1:-1]])
    lines = [line.lstrip("# \t") for item in items if not item.key for line in item.lines]
    return "".join(f"{line}\n\n" for line in lines if line)


def _properties(header: bytes, linker: Linker) -> list[str]:
    lines: dict[str, str] = {}  # Obsidian takes keys that differ in case for one.
    for key, value in fields(header).items():
        key = key.lower() if key.lower() in _KNOWN_KEYS else key[:_LONGEST_KEY]
        if isinstance(value, list):
            items = [link for item in value for link in linker.in_property(item) or [item]]
            written = f"[{', '.join(map(_text, items))}]"
        elif links := linker.in_property(value):
            written = f"[{', '.join(map(_text, links))}]" if links[1:] else _text(links[0])
        else:
            written = value if _keeps_type(key, value) else _text(value)
        lines.setdefault(key.lower(), f"{_text(key)}: {written}")
    return list(lines.values())


def _keeps_type(key: str, value: str) -> bool:
    """Whether a value is a date, number or checkbox, which Obsidian can sort and filter as one."""
    if key in ("name", "description", "type"):
        return False
    return bool(_TYPED.fullmatch(value) or (_DATE.fullmatch(value) and parse_time(value) is not None))


def _text(value: str) -> str:
    """A YAML string. A JSON string is one, and spares each round the import of PyYAML."""
    if _PLAIN.fullmatch(value) and not _NOT_TEXT.fullmatch(value):
        return value
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))
