"""Reading a project's transcripts from their watermarks, until a call is full."""

import hashlib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import BinaryIO

from memsync.claude.conversation import LONGEST_RECORD, Conversation, past_copies
from memsync.errors import describe
from memsync.garden.digest import Digest, data_line, distil, size_of
from memsync.garden.edits import day_of
from memsync.garden.prompt import CONVERSATION_ROOM
from memsync.garden.scan import Unread
from memsync.garden.state import Watermark
from memsync.layout import Layout
from memsync.reports import Problem
from memsync.wording import plural

_CHECKED_BYTES = 4096


@dataclass
class Reading:
    """One call's conversations. Watermarks are as they will be once those have been dealt with."""

    lines: list[str] = field(default_factory=list)
    spoken: list[Unread] = field(default_factory=list)  # The transcripts that are in `lines`.
    marks: dict[str, Watermark] = field(default_factory=dict)
    full: bool = False
    problems: list[Problem] = field(default_factory=list)
    notices: list[Problem] = field(default_factory=list)


def read_transcripts(
    layout: Layout, transcripts: Iterable[Unread], seen: Collection[str], is_ignored: Callable[[str], bool]
) -> Reading:
    """Distil some transcripts in order. Turns taken after a `cd` into an ignored directory are left out."""
    reading, room, known = Reading(), CONVERSATION_ROOM, set(seen)
    for unread in transcripts:
        try:
            with open(layout.expand(unread.path), "rb") as file:
                mark = _resumed(file, unread)
                part = "continued" if mark.offset or mark.pieces else "new"
                title = data_line(conversation=part, last_day=day_of(unread.mtime))
                conversation = Conversation(file, mark.offset or past_copies(file, is_ignored), unread.size)
                turns = (turn for turn in conversation if not (turn.directory and is_ignored(turn.directory)))
                digest = distil(turns, room - size_of(title), sent_pieces=mark.pieces, seen=known)
                advanced = _advanced(file, unread, mark, digest, conversation.offset)
        except OSError as error:
            remedy = "Make it readable, then run `memsync garden`."
            reading.problems.append(Problem("unreadable", unread.path, describe(error), remedy))
            continue
        if conversation.unreadable:
            count, limit = plural(conversation.unreadable, "record"), LONGEST_RECORD // 2**20
            cause = f"passed over {count}: damaged, or with more than {limit} MB of text"
            reading.notices.append(Problem("torn", unread.path, cause))
        if digest.lines:
            reading.lines += [title, *digest.lines]
            reading.spoken.append(unread)
            room -= size_of(title) + digest.size
            known.update(digest.seen)
        if digest.lines or digest.rest is None:
            reading.marks[unread.path] = advanced
        if digest.rest is not None:
            reading.full = True
            break
    return reading


def _check(file: BinaryIO, offset: int) -> str:
    start = file.seek(max(0, offset - _CHECKED_BYTES))
    return hashlib.sha256(file.read(offset - start)).hexdigest()[:12]


def _resumed(file: BinaryIO, unread: Unread) -> Watermark:
    """The watermark, or the start if the file is no longer the one that it was made for."""
    mark = unread.mark
    intact = 0 <= mark.offset <= unread.size and mark.check == _check(file, mark.offset)
    return mark if intact else mark._replace(offset=0, pieces=0)


def _advanced(file: BinaryIO, unread: Unread, mark: Watermark, digest: Digest, end: int) -> Watermark:
    offset, pieces = digest.rest or (end, 0)
    finished = "" if digest.rest else unread.version
    seen = " ".join([*mark.seen.split(), *digest.seen])
    return Watermark(mark.project, offset, pieces, _check(file, offset), finished, seen)
