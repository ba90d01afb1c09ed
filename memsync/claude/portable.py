"""A transcript as it travels: what the model needs, and nothing that sets a mode, runs a prompt or names a file."""

import hashlib
import json
import re
import uuid
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from memsync.claude.conversation import Conversation, read_record
from memsync.claude.paths import is_directory_name
from memsync.claude.transcripts import ARRIVAL
from memsync.notes.secrets import Secret, blank_secrets, find_secrets

LONGEST_LINE, LONGEST_TEXT = 32_000_000, 250_000_000
_KEPT = ("user", "assistant", "system", "attachment", "last-prompt", "content-replacement")
# The first holds a schedule, which fires on resume, and a second copy of each output.
_REMOVED_FIELDS = ("toolUseResult", "permissionMode", "cwd", "sessionId", "session_id", "slug")
# The first names this machine's memory folder, and the second brings back a Stop hook.
_REMOVED_ATTACHMENTS = ("prompt_snapshot", "goal_status", "hook_deferred_tool")
_ESCAPES = ((b"\\\\", b"\0"), (b"\\n", b"\n"), (b"\\r", b"\r"), (b"\\t", b"\t"), (b'\\"', b'"'), (b"\0", b"\\"))
# Signatures, images, ids and counts of tokens. Each would cost the search for secrets a close look.
_BOOKKEEPING = re.compile(
    rb'"(?:(?:signature|data)":"[A-Za-z0-9+/=]{200,}+"|(?:uuid|parentUuid|promptId)":"[0-9a-f-]{36}"'
    rb'|(?:msg|req|toolu)_[A-Za-z0-9]{20,30}+"|[a-z0-9_]{1,40}_tokens":\d)'
)
_PIECE, _LONGEST_TITLE = 1 << 20, 60


@dataclass
class Stripped:
    """What travels of a transcript, and what was seen on the way. Reading stops once `text` is too long."""

    text: bytearray = field(default_factory=bytearray)
    directories: set[str] = field(default_factory=set)  # Wherever the conversation has been.
    titles: dict[str, str] = field(default_factory=dict)  # The last of each kind.
    torn: int = 0
    enormous: int = 0


def _line(record: dict[str, Any]) -> bytes:
    """Half of a surrogate pair becomes the escape that it was."""
    return json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace") + b"\n"


def strip(file: BinaryIO) -> Stripped:
    """Strip a transcript, at either end. A second pass changes nothing, and a longer transcript only adds text."""
    found, ids, last, has_gap = Stripped(), set[str](), None, False
    while len(found.text) <= LONGEST_TEXT and (line := file.readline(LONGEST_LINE)):
        if len(line) == LONGEST_LINE and not line.endswith(b"\n"):
            while line and not line.endswith(b"\n"):
                line = file.readline(_PIECE)
            found.enormous, has_gap = found.enormous + 1, True
            continue
        record, is_torn = read_record(line)
        found.torn, has_gap = found.torn + is_torn, has_gap or is_torn
        if record is None:
            continue
        _note(record, found)
        if record.get("type") not in _KEPT:
            has_gap |= "uuid" in record
            continue
        if isinstance(id := record.get("uuid"), str):
            # Claude Code follows the parents back, and would lose in silence all that came before a gap.
            if has_gap and record.get("parentUuid") and str(record["parentUuid"]) not in ids:
                record["parentUuid"] = last
            ids.add(id)
            last, has_gap = id, False
        found.text += _line(_harmless(record))
    return found


def _note(record: dict[str, Any], found: Stripped) -> None:
    if is_directory_name(record.get("cwd")):
        found.directories.add(record["cwd"])
    found.titles |= {name: record[name] for name in ("customTitle", "aiTitle") if isinstance(record.get(name), str)}


def _harmless(record: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in record.items() if name not in _REMOVED_FIELDS}
    if isinstance(attachment := kept.get("attachment"), dict) and attachment.get("type") in _REMOVED_ATTACHMENTS:
        kept["attachment"] = {"type": "memsync_removed"}  # The record stays, as the next one's parent.
    return kept


def title_of(file: BinaryIO, stripped: Stripped) -> str:
    """What the person or Claude Code has called a conversation, or else how it began."""
    given = re.sub(r" \(from [^()]*\)$", "", stripped.titles.get("customTitle", "")) or stripped.titles.get("aiTitle")
    typed = (turn.text for turn in Conversation(file, 0, file.tell()) if turn.speaker == "person")
    title = " ".join(blank_secrets((given or next(typed, ""))[:_PIECE]).split()) or "Untitled"
    return title if len(title) <= _LONGEST_TITLE else f"{title[: _LONGEST_TITLE - 1]}…"


def first_secret(text: bytearray, start: int) -> Secret | None:
    """The first secret from some line on. JSON's escapes are undone, since `\\n` would run into a token's prefix."""
    while start < len(text):
        end = text.find(b"\n", start + _PIECE) + 1 or len(text)
        piece, start = _BOOKKEEPING.sub(b"", bytes(text[start:end])), end
        for escape, plain in _ESCAPES:
            piece = piece.replace(escape, plain)
        if secrets := find_secrets(piece):
            return secrets[0]
    return None


def id_of(text: bytearray) -> str:
    """The id under which some text arrives, so that it does so only once."""
    return str(uuid.UUID(bytes=hashlib.sha256(text).digest()[:16], version=4))


def as_transcript(text: bytearray, id: str, directory: str, title: str) -> bytearray:
    """Stripped text as the transcript of a conversation in a directory here."""
    first = _line({"type": ARRIVAL, "records": text.count(b"\n")})
    transcript = text.replace(b"}\n", b"," + _line({"sessionId": id, "cwd": directory})[1:])
    transcript[:0] = first
    transcript += _line({"type": "custom-title", "customTitle": title, "sessionId": id})
    return transcript
