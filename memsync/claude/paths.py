"""Where Claude Code keeps a project's memory, and how to get from there back to the project."""

import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from memsync.disk import atomic, state

MAX_NAME = 200
WORKTREES = f"{os.sep}.claude{os.sep}worktrees{os.sep}"
_OTHER = re.compile(r"[^A-Za-z0-9]")
_ASTRAL = r"[\U00010000-\U0010ffff]"
_HISTORY_PROJECT = re.compile(rb'"project"\s*:\s*("[^"\\\n]*(?:\\.[^"\\\n]*)*")')
_MAX_LISTINGS = 200
_MAX_STATE_BYTES = 64 << 20
_MAX_HISTORY_BYTES = 256 << 20  # Of a longer one, the end is read.


class _ClientState(NamedTuple):
    """What is read of `.claude.json`."""

    projects: Mapping[str, object] = state.NOTHING


def flatten(text: str) -> str:
    """A dash for each UTF-16 unit that is not a letter or digit. This also turns older names into today's."""
    return _OTHER.sub("-", text if text.isascii() else re.sub(_ASTRAL, "--", text))


def sanitize(path: str) -> str:
    """The name of a real path's folder under `projects/`."""
    name = flatten(path)
    if len(name) <= MAX_NAME:
        return name
    units, value = path.encode("utf-16-le", "surrogatepass"), 0
    for position in range(0, len(units), 2):
        value = (value * 31 + int.from_bytes(units[position : position + 2], "little")) & 0xFFFFFFFF
    value, digits = min(value, 2**32 - value), ""
    while value or not digits:
        value, digit = divmod(value, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{name[:MAX_NAME]}-{digits}"


def short_name(path: str) -> str:
    """A name for a file of ours about a directory, short enough for Windows and unlike an option."""
    return f"{flatten(path)[-60:].lstrip('-')}-{zlib.crc32(os.fsencode(path)):08x}"


def comparable(name: str) -> str:
    """A folder's name as the current release would give it. Windows has drive letters in either case."""
    return os.path.normcase(flatten(name))


def names_path(name: str, path: str) -> bool:
    """Whether a folder under `projects/` is this path's, in any release."""
    return comparable(name) in (comparable(sanitize(path)), comparable(path))


def starts_like(name: str, directory: str) -> bool:
    """Whether a folder under `projects/` could be that of this directory, or of one below it."""
    return (comparable(name) + "-").startswith((comparable(directory).rstrip("-") + "-")[:MAX_NAME])


def native_folder(claude_dir: str, directory: str) -> str:
    """Where Claude Code keeps a project's memory when no pointer applies."""
    return os.path.join(claude_dir, "projects", sanitize(directory), "memory")


def state_files(claude_dir: str, home: str) -> list[str]:
    """Where a config directory's `.claude.json` may be: for the default one, beside it."""
    default = claude_dir == os.path.join(home, ".claude")
    return [os.path.join(folder, ".claude.json") for folder in ([home] if default else []) + [claude_dir]]


def is_directory_name(value: object) -> bool:
    """Whether a value from one of Claude Code's files can be handed to the operating system."""
    if not isinstance(value, str) or "\0" in value or not os.path.isabs(value):
        return False
    try:
        os.fsencode(value)
    except UnicodeError:
        return False
    return True


def paths_in_state(path: str) -> list[str]:
    """The directories that `.claude.json` lists. Raises OSError for one that cannot be read, or is over the limit."""
    projects = state.parse(atomic.read_limited(path, _MAX_STATE_BYTES), _ClientState).projects
    return sorted(os.path.normpath(name) for name in projects if is_directory_name(name))


def paths_in_history(path: str) -> list[str]:
    """The directories that `history.jsonl` lists. Corrupt lines are skipped."""
    found, quoted = set(), set()
    with suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _MAX_HISTORY_BYTES))
        while chunk := file.read(1 << 20) + file.readline(1 << 20):
            quoted.update(_HISTORY_PROJECT.findall(chunk))
    for text in quoted:
        with suppress(ValueError):
            found.add(json.loads(text))
    return sorted(os.path.normpath(name) for name in found if is_directory_name(name))


def walk_to(name: str, home: str) -> list[str]:
    """The existing directories with this sanitized name, entering only folders that could lead to one."""
    roots = [home] if starts_like(name, home) else []
    roots.append(f"{name[0]}:\\" if os.name == "nt" and name[1:3] == "--" else os.sep)
    for root in roots:
        if found := list(_descend(root, name)):
            return found
    return []


def _descend(root: str, name: str) -> Iterator[str]:
    pending = [root]
    for _ in range(_MAX_LISTINGS):
        if not pending:
            return
        directory = pending.pop()
        if names_path(name, directory):
            yield directory
            continue
        with suppress(OSError), os.scandir(directory) as entries:
            leads = (entry for entry in entries if starts_like(name, entry.path))
            pending += sorted(entry.path for entry in leads if entry.is_dir(follow_symlinks=False))
