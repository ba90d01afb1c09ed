"""Claude Code's settings files, and the pointer in them."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from memsync.disk import atomic
from memsync.errors import describe

POINTER = "autoMemoryDirectory"
LOCAL_SETTINGS = ".claude/settings.local.json"
# The first release in which a pointer reaches subdirectories and worktrees.
MINIMUM_VERSION = (2, 1, 211)
_TYPES: dict[str, tuple[type | tuple[type, ...], str]] = {
    "permissions": (dict, "an object"),
    "env": (dict, "an object"),
    "model": (str, "a string"),
    "autoMemoryEnabled": (bool, "true or false"),
    "cleanupPeriodDays": ((int, float), "a number"),
}
_RULE_LISTS = ("allow", "ask", "deny")
_BOM = "\ufeff"
_SEPARATOR = re.compile(r"[\s:,]*")


def local_settings(directory: str) -> str:
    """The file that holds a project's pointer."""
    return os.path.join(directory, ".claude", "settings.local.json")


def parse_settings(data: bytes | None) -> dict[str, Any]:
    """A settings file's content. Raises ValueError with the cause, for a file that Claude Code would drop."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"not valid JSON ({constant} is not a JSON value)")

    try:
        text = (data or b"").decode("utf-8-sig")
        settings = json.loads(text, parse_constant=refuse) if text.strip() else {}
    except UnicodeDecodeError:
        raise ValueError("not valid JSON (it is not saved as UTF-8)") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON at line {error.lineno} ({error.msg.lower()})") from None
    except RecursionError:
        raise ValueError("not valid JSON (it is nested too deeply)") from None
    if not isinstance(settings, dict):
        raise ValueError("not a JSON object")
    for name, (kind, wanted) in _TYPES.items():
        if name in settings and not isinstance(settings[name], kind):
            raise ValueError(f"`{name}` is not {wanted}, so Claude Code drops the whole file")
    return settings


def read_settings(path: str) -> dict[str, Any]:
    """`parse_settings` of a file. One that cannot be read, or is over the limit, raises ValueError too."""
    try:
        return parse_settings(atomic.read_limited(path))
    except OSError as error:
        raise ValueError(f"cannot be read ({describe(error)})") from error


def settings_in_force(path: str) -> dict[str, Any]:
    """What Claude Code takes from a settings file: nothing, if it is not valid."""
    try:
        return read_settings(path)
    except ValueError:
        return {}


def doubtful_part(settings: dict[str, Any]) -> str | None:
    """A digest of what the file holds that could make Claude Code drop it, pointer and all. None if it has nothing.

    The client's schema changes too often to be checked here. It is known to tolerate any permission rule.
    """
    rest = {name: value for name, value in settings.items() if name not in (POINTER, "permissions")}
    for name, value in settings.get("permissions", {}).items():
        if not (name in _RULE_LISTS and isinstance(value, list) and all(isinstance(rule, str) for rule in value)):
            rest[f"permissions.{name}"] = value
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()[:16] if rest else None


def pointed_folder(settings: dict[str, Any], home: str) -> str | None:
    """The folder that the pointer names. Claude Code passes over any other kind of value."""
    value = settings.get(POINTER)
    if not isinstance(value, str) or "\0" in value:
        return None
    if value.startswith("~/") and value.strip("~/"):
        return os.path.normpath(os.path.join(home, value[2:]))
    return os.path.normpath(value) if os.path.isabs(value) else None


def _members(text: str) -> Iterator[tuple[str, int, int, int]]:
    """Each top-level member of valid JSON: its name, and where the name starts and the value starts and ends."""
    decode, position = json.JSONDecoder().raw_decode, text.index("{") + 1
    while text[start := _skip(text, position)] != "}":
        name, position = decode(text, start)
        value_start = _skip(text, position)
        _, position = decode(text, value_start)
        yield name, start, value_start, position


def _skip(text: str, position: int) -> int:
    match = _SEPARATOR.match(text, position)
    return match.end() if match else position


def with_setting(data: bytes | None, name: str, value: object) -> bytes:
    """A settings file with one top-level value set, or removed by None. Every other byte stays."""
    settings = parse_settings(data)
    if data and settings.get(name) == value and (value is not None or name not in settings):
        return data
    text = (data or b"").decode()
    if not text.lstrip(_BOM).strip():
        text = "{}\n"
    members = list(_members(text))
    newline = "\r\n" if "\r\n" in text else "\n"
    opening = text.index("{") + 1
    lead = text[opening : members[0][1]] if members else f"{newline}  "
    indent = lead.rpartition("\n")[2] if "\n" in lead else None
    rendered = json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", newline + (indent or ""))
    found = [position for position, member in enumerate(members) if member[0] == name]
    if found and value is not None:
        _, _, start, end = members[found[-1]]
        text = text[:start] + rendered + text[end:]
    elif found:
        position = found[-1]
        if position:
            start, end = members[position - 1][3], members[position][3]
        else:
            start, end = (members[0][1], members[1][1]) if members[1:] else (opening, text.rindex("}"))
        return with_setting((text[:start] + text[end:]).encode(), name, None)  # It may be there twice.
    elif value is not None:
        member = f"{lead}{json.dumps(name)}: {rendered}"
        if members:
            text = f"{text[: members[-1][3]]},{member}{text[members[-1][3] :]}"
        else:
            text = f"{text[:opening]}{member}{newline}{text[text.rindex('}') :]}"
    return text.encode(errors="backslashreplace")


def parse_version(text: str) -> tuple[int, ...] | None:
    """The first version number in some text."""
    match = re.search(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", text)
    return tuple(map(int, match.groups())) if match else None
