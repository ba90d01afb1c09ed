"""What the person and Claude said, streamed from a transcript."""

import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

from memsync.claude.transcripts import ARRIVED, is_a_programs
from memsync.keys.meta import parse_record

LONGEST_RECORD = 3 * 1024 * 1024  # With one emoji in it, each copy of a text takes four times its size.
_RECORD_START = b'{"parentUuid"'
_IMAGE_DATA = re.compile(rb"(?<![A-Za-z0-9+/\\])[A-Za-z0-9+/]{1000,}")
# Claude Code records these as the user's text: commands, their output, and messages from other agents.
_NOT_TYPED = re.compile(
    r"<(?:command-(?:name|message|args)|local-command-\w+|bash-(?:input|stdout|stderr)|task-notification"
    r"|(?:teammate|cross-session)-message)[ >]|\[Request interrupted by user"
)
# It puts these before or after what was typed.
_INJECTED = re.compile(r"<(system-reminder|ide_\w{1,30}|[a-z-]{1,30}-hook)>")
_FLAGS = ("isSidechain", "isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "isApiErrorMessage", ARRIVED)


class Turn(NamedTuple):
    """One message. `offset` is where its record starts. `id`, `directory` and `day` are "" if it has none."""

    speaker: str
    text: str
    offset: int
    id: str
    directory: str
    day: str


class Conversation:
    """The turns in a part of a transcript. It holds one record in memory at a time."""

    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self._file, self._end = file, end
        self.offset = start  # Just after the last whole record that was read.
        self.unreadable = 0  # Records that may have held a turn, and are damaged or too long.

    def __iter__(self) -> Iterator[Turn]:
        self._file.seek(self.offset)
        while self.offset < self._end and (line := self._file.readline(LONGEST_RECORD)):
            start, length = self.offset, len(line)
            if length == LONGEST_RECORD and not line.endswith(b"\n"):
                line = self._shortened(line)
                length = self._file.tell() - start
            whole = line.endswith(b"\n")
            if whole and not _may_speak(line):
                self.offset += length
                continue
            record, _ = read_record(line)
            if record is None and not whole:
                return  # Its end may yet be written.
            self.offset += length
            if record is None:
                self.unreadable += 1
            elif turn := _turn(record, start):
                yield turn

    def _shortened(self, chunk: bytes) -> bytes:
        """A long record without its pasted images, or an empty line if that is not enough."""
        wanted = _may_speak(chunk) and b'"tool_result"' not in chunk
        kept = b""
        while chunk:
            if wanted and len(kept) <= LONGEST_RECORD:
                kept += _IMAGE_DATA.sub(b"", chunk)
            chunk = b"" if chunk.endswith(b"\n") else self._file.readline(LONGEST_RECORD)
        if len(kept) > LONGEST_RECORD:
            self.unreadable += 1
            return b"\n"
        return kept or b"\n"


def read_record(line: bytes) -> tuple[dict[str, Any] | None, bool]:
    """A line's record, and whether the line is torn. One that a crash cut short has the next on the same line."""
    if (record := parse_record(line)) is not None or line.isspace():
        return record, False
    return parse_record(line[line.rfind(_RECORD_START) :]), True


def written_in(record: dict[str, Any]) -> str:
    """Where on this machine a record was first written, if more than its `cwd` says so.

    A conversation can be forked from any directory, and the fork gives every record that it copies the new `cwd`.
    """
    attachment = record.get("attachment")
    snapshot = attachment.get("snapshot") if isinstance(attachment, dict) else None
    return _string(record.get(ARRIVED) or (snapshot.get("workingDirectory") if isinstance(snapshot, dict) else None))


def past_copies(file: BinaryIO, is_ignored: Callable[[str], bool]) -> int:
    """Where a transcript goes on after all that a fork has copied into it from an ignored directory."""
    start, is_within = file.seek(0), False
    while line := file.readline(LONGEST_RECORD):
        record = read_record(line)[0] if b'"workingDirectory"' in line else None
        start = file.tell() if is_within else start
        if record and (directory := written_in(record)):
            is_within = is_ignored(directory) and not is_ignored(_string(record.get("cwd")))
    return start


def _may_speak(line: bytes) -> bool:
    """Whether a record is worth parsing. Quotes inside a JSON string are escaped, so these are whole strings."""
    if line.startswith(b'{"type":"api-request') and _RECORD_START not in line:
        return False
    return b'"user"' in line or b'"queued_command"' in line or (b'"assistant"' in line and b'"text"' in line)


def _turn(record: dict[str, Any], offset: int) -> Turn | None:
    kind, message = record.get("type"), record.get("message")
    attachment = record.get("attachment")
    if any(map(record.get, _FLAGS)) or is_a_programs(record.get("entrypoint")):
        return None
    if kind == "assistant" and isinstance(message, dict) and message.get("model") != "<synthetic>":
        speaker, texts = "claude", _texts(message.get("content"))
    elif kind == "user" and isinstance(message, dict) and _is_person(record):
        speaker, texts = "person", list(map(_typed, _texts(message.get("content"))))
    elif kind == "attachment" and isinstance(attachment, dict) and _was_queued(attachment):
        speaker, texts = "person", list(map(_typed, _texts(attachment.get("prompt"))))
    else:
        return None
    text = "\n".join(filter(None, texts))
    id, directory, time = (_string(record.get(name)) for name in ("uuid", "cwd", "timestamp"))
    return Turn(speaker, text, offset, id, directory, time[:10]) if text else None


def _string(value: object) -> str:
    return value if isinstance(value, str) else ""


def _is_person(record: dict[str, Any]) -> bool:
    origin = record.get("origin")
    human = not isinstance(origin, dict) or origin.get("kind") == "human"
    return human and record.get("promptSource") != "system" and not record.get("isMeta")


def _was_queued(attachment: dict[str, Any]) -> bool:
    """Whether this is what the person typed while Claude was working, which is often a correction."""
    queued = attachment.get("type") == "queued_command" and attachment.get("commandMode", "prompt") == "prompt"
    return queued and _is_person(attachment)


def _texts(content: object) -> list[str]:
    if not isinstance(content, list):
        return [_string(content).strip()]
    blocks = (block for block in content if isinstance(block, dict) and block.get("type") == "text")
    return [_string(block.get("text")).strip() for block in blocks]


def _typed(text: str) -> str:
    """A user record's text, without what Claude Code put there."""
    kept, position = [], 0
    while opening := _INJECTED.search(text, position):
        kept.append(text[position : opening.start()])
        closing = text.find(f"</{opening[1]}>", opening.end())
        if closing < 0:  # Within a sentence it is only being talked about.
            position = opening.start() if "".join(kept).strip() else len(text)
            break
        position = closing + len(opening[0]) + 1
    text = "".join([*kept, text[position:]]).strip()
    return "" if _NOT_TYPED.match(text) else text
