"""What a transcript's two ends say about its conversation. Nothing here reads a whole one."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from memsync.claude.paths import is_directory_name
from memsync.keys.meta import parse_record
from memsync.notes.header import parse_time

# A conversation that has written nothing for this long is taken to be over.
QUIET_SECONDS = 20 * 60
# In each record that came from another machine: the directory where it was picked up. A fork's copies keep it.
ARRIVED = "memsyncArrivedIn"
_WINDOWS = (16 * 1024, 512 * 1024)


class Transcript(NamedTuple):
    """A transcript's last change and path."""

    mtime: float
    path: str


def transcripts_in(folder: str) -> list[Transcript]:
    """The transcripts in one folder under `projects/`, newest first."""
    found = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".jsonl"):
                with suppress(OSError):
                    found.append(Transcript(entry.stat().st_mtime, entry.path))
    return sorted(found, reverse=True)


def _records(path: str, name: str, *, from_end: bool) -> Iterator[dict[str, Any]]:
    """The records at one end that may have a field. One record can be large, so a wider look follows."""
    with suppress(OSError), open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        for window in _WINDOWS:
            file.seek(max(0, size - window) if from_end else 0)
            lines = [line for line in file.read(window).split(b"\n") if f'"{name}"'.encode() in line]
            for line in reversed(lines) if from_end else lines:
                yield parse_record(line) or {}
            if size <= window:
                return


def _values(path: str, name: str, *, from_end: bool) -> Iterator[Any]:
    return (record.get(name) for record in _records(path, name, from_end=from_end))


def working_directory(path: str) -> str | None:
    """Where the conversation started."""
    found = next(filter(is_directory_name, _values(path, "cwd", from_end=False)), None)
    return os.path.normpath(found) if found else None


def client_version(path: str) -> str | None:
    """The release of Claude Code that last wrote to the transcript."""
    return next((value for value in _values(path, "version", from_end=True) if isinstance(value, str)), None)


def is_a_programs(entrypoint: object) -> bool:
    """Whether a program, such as a plugin, holds the conversation through the SDK. `claude -p` is a person's."""
    return isinstance(entrypoint, str) and entrypoint.startswith("sdk-") and entrypoint != "sdk-cli"


def is_a_persons(path: str) -> bool:
    """Whether a person started the conversation, so that it had their settings and hooks."""
    return not is_a_programs(next(filter(None, _values(path, "entrypoint", from_end=False)), None))


def start_time(transcript: Transcript) -> float:
    """When the conversation began or, if its records do not say, when it was last written.

    It is 0 if it began on another machine, so that its start is never evidence of what Claude Code does here.
    """
    if ARRIVED in next(_records(transcript.path, "cwd", from_end=False), {}):
        return 0
    stamps = (value for value in _values(transcript.path, "timestamp", from_end=False) if isinstance(value, str))
    return min(parse_time(next(stamps, "")) or transcript.mtime, transcript.mtime)


def loaded_memory(path: str) -> str | None:
    """The folder whose index Claude Code showed the model at the conversation's start."""
    for attachment in _values(path, "attachment", from_end=False):
        files = attachment.get("files") if isinstance(attachment, dict) else None
        for file in files if isinstance(files, list) else []:
            if isinstance(file, dict) and file.get("type") == "AutoMem" and is_directory_name(file.get("path")):
                return os.path.dirname(os.path.normpath(str(file["path"])))
    return None
