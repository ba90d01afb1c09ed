"""A transcript as it travels: what the model needs, and nothing that sets a mode, runs a prompt or names a file."""

import hashlib
import io
import json
import re
import uuid
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from memsync.claude.conversation import LONGEST_RECORD, Conversation, read_record, written_in
from memsync.claude.paths import is_directory_name
from memsync.claude.transcripts import ARRIVED
from memsync.notes.secrets import Secret, blank_secrets, find_secrets

LONGEST_LINE, LONGEST_TEXT = 32_000_000, 250_000_000
_KEPT = ("user", "assistant", "system", "attachment", "last-prompt", "content-replacement")
# The first holds a schedule, which fires on resume, and a second copy of each output.
_REMOVED_FIELDS = ("toolUseResult", "permissionMode", "cwd", "sessionId", "session_id", "slug", ARRIVED)
# The first names this machine's memory folder, and the second brings back a Stop hook.
_REMOVED_ATTACHMENTS = ("prompt_snapshot", "goal_status", "hook_deferred_tool")
_COLOUR = re.compile(rb"\x1b\[[0-9;]*+[A-Za-z]")
# Signatures, images, ids and counts of tokens. Each would cost the search for secrets a close look.
_BOOKKEEPING = re.compile(
    rb'"(?:(?:signature|data)":"[A-Za-z0-9+/=]{200,}+"|(?:uuid|parentUuid|promptId)":"[0-9a-f-]{36}"'
    rb'|(?:msg|req|toolu)_[A-Za-z0-9]{20,30}+"|[a-z0-9_]{1,40}_tokens":\d)'
)
_PIECE, _LONGEST_TITLE, _TITLES = 1 << 20, 60, ("customTitle", "aiTitle")


@dataclass
class Stripped:
    """What travels of a transcript, and what was seen on the way. Reading stops once `text` is too long."""

    text: bytearray = field(default_factory=bytearray)
    directories: dict[str, None] = field(default_factory=dict)  # Wherever the conversation has been, in order.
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
        found.directories |= dict.fromkeys(filter(is_directory_name, (record.get("cwd", ""), written_in(record))))
        found.titles |= {name: record[name] for name in _TITLES if isinstance(record.get(name), str)}
        if record.get("type") not in _KEPT:
            has_gap |= "uuid" in record
            continue
        if isinstance(id := record.get("uuid"), str):
            # Claude Code follows the parents back, and would lose in silence all that came before a gap.
            if has_gap and record.get("parentUuid") and str(record["parentUuid"]) not in ids:
                record["parentUuid"] = last
            ids.add(id)
            last = id
        found.text += _line(_harmless(record))
    return found


def _harmless(record: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in record.items() if name not in _REMOVED_FIELDS}
    if isinstance(attachment := kept.get("attachment"), dict) and attachment.get("type") in _REMOVED_ATTACHMENTS:
        kept["attachment"] = {"type": "memsync_removed"}  # The record stays, as the next one's parent.
    return kept


def title_of(stripped: Stripped) -> str:
    """What the person or Claude Code has called a conversation, or else how it began."""
    given = re.sub(r" \(from [^()]*\)$", "", stripped.titles.get("customTitle", "")) or stripped.titles.get("aiTitle")
    start = stripped.text[: 2 * LONGEST_RECORD]
    typed = (turn.text for turn in Conversation(io.BytesIO(start), 0, len(start)) if turn.speaker == "person")
    title = " ".join(blank_secrets((given or next(typed, ""))[:_PIECE]).split()) or "Untitled"
    return title if len(title) <= _LONGEST_TITLE else f"{title[: _LONGEST_TITLE - 1]}…"


def first_secret(text: bytearray, start: int) -> Secret | None:
    """The first secret from some line on. Escapes are undone and colours removed, as either would run into a token."""
    while start < len(text):
        end = text.find(b"\n", start + _PIECE) + 1 or len(text)
        piece, start = _BOOKKEEPING.sub(b'"', text[start:end]), end
        if secrets := find_secrets(_COLOUR.sub(b"", piece.decode("unicode_escape").encode("latin-1", "replace"))):
            return secrets[0]
    return None


def id_of(text: bytearray) -> str:
    """The id under which some text arrives, so that it does so only once."""
    return str(uuid.UUID(bytes=hashlib.sha256(text).digest()[:16], version=4))


def as_transcript(text: bytearray, id: str, directory: str, title: str) -> bytearray:
    """Stripped text as the transcript of a conversation in a directory here."""
    here = {"sessionId": id, "cwd": directory, ARRIVED: directory}
    transcript = text.replace(b"}\n", b"," + _line(here)[1:])
    # The first turn may be too large for those who read only a transcript's start.
    transcript[:0] = _line({"type": "memsync-handoff", "records": text.count(b"\n"), **here})
    transcript += _line({"type": "custom-title", "customTitle": title, "sessionId": id})
    return transcript
