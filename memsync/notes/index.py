"""Reconciling the index with the notes."""

from collections.abc import Sequence

from memsync.notes.blob import INDEX, Blob, Files, is_note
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
