"""Whether a project's package would take a file along."""

import io
import os

from memsync.disk import atomic
from memsync.keys.meta import parse_record


def npm_ships(directory: str, path: str) -> bool:
    """Whether `npm pack` in a directory takes the file at a relative path."""
    package = parse_record(atomic.read_limited(os.path.join(directory, "package.json")) or b"")
    if not package or package.get("private") is True or "name" not in package:
        return False
    if isinstance(listed := package.get("files"), list):
        return _matches("\n".join(str(entry).removeprefix("./") for entry in listed).encode(errors="replace"), path)
    rules = (atomic.read_limited(os.path.join(directory, name)) for name in (".npmignore", ".gitignore"))
    return not _matches(next((text for text in rules if text is not None), b""), path)


def _matches(patterns: bytes, path: str) -> bool:
    from dulwich.ignore import IgnoreFilter, read_ignore_patterns

    rules = IgnoreFilter(read_ignore_patterns(io.BytesIO(patterns)))
    return bool(rules.is_ignored(f"{path.partition('/')[0]}/") or rules.is_ignored(path))
