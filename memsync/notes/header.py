"""A note's header, read from its lines as written: real headers are often not valid YAML."""

import re

_HEADER = re.compile(r"---\r?\n(.*?\n)---", re.DOTALL)


def field(note: bytes, key: str) -> str | None:
    """The value of a key, flat or under `metadata`."""
    header = _HEADER.match(note.decode("utf-8-sig", "replace"))
    line = header and re.search(rf"^[ \t]*{key}:(.*)", header[1], re.MULTILINE)
    return line[1].strip().strip("\"'") if line else None


def modified_time(note: bytes) -> float | None:
    """The `modified` stamp, in seconds since the epoch."""
    from datetime import datetime

    try:
        return datetime.fromisoformat(field(note, "modified") or "").timestamp()
    except (ValueError, OverflowError, OSError):
        return None
