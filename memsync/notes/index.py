"""Reconciling the index with the notes."""

import re
from collections.abc import Sequence

from memsync.notes.blob import INDEX, INDEX_FILES, Blob, Files, is_note
from memsync.notes.header import field


def reconcile_index(files: Files, parents: Sequence[Files] = ()) -> dict[str, Blob]:
    """The folder with its index in step. `parents` are the folder as it was in the parent commits."""
    old = files[INDEX].data if INDEX in files else b""
    gone = [f"]({path})".encode() for parent in parents for path in parent if path not in files]
    text = b"".join(line for line in old.splitlines(keepends=True) if not any(link in line for link in gone))
    for path in sorted(filter(is_note, files)):
        if f"({path})".encode() not in text:
            name, description = (field(files[path].data, key) for key in ("name", "description"))
            entry = f"- [{name or path[:-3]}]({path})" + (f" — {description}" if description else "")
            text += (b"\n" if text[-1:] not in (b"", b"\n") else b"") + entry.encode() + b"\n"
    return dict(files) if text == old else {**files, INDEX: Blob.of(text)}


def dangling_links(files: Files) -> list[str]:
    """The notes that the index links to and the folder does not have."""
    text = b"\n".join(files[path].data for path in INDEX_FILES if path in files).decode("utf-8", "replace")
    return sorted({path for path in re.findall(r"\]\(([^():\n]++)\)", text) if is_note(path)} - files.keys())


def overflow(files: Files) -> str | None:
    """Why Claude Code cannot load all of `MEMORY.md`, if it cannot."""
    text = files[INDEX].data.decode("utf-8-sig", "replace").strip() if INDEX in files else ""
    lines, units = text.count("\n") + 1, len(text.encode("utf-16-le")) // 2
    if lines > 200:
        return f"it has {lines} lines, and Claude Code loads only the first 200"
    return f"it has {units:,} characters, and Claude Code loads only the first 25,000" if units > 25_000 else None
