"""Checking the model's changes, and making those that pass."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from memsync.garden.edits import Unfit, extend, new_note, supersede
from memsync.keys.names import fold
from memsync.notes.blob import INDEX_FILES, MAX_FILE_BYTES, Blob, Files, is_note
from memsync.notes.header import field, split_note
from memsync.notes.secrets import blank_secrets, find_secrets

PROJECT, GLOBAL = "project", "global"
ACTIONS = ("add", "extend", "supersede")
TYPES = ("user", "feedback", "project", "reference")
# The project's files and the global ones, by scope.
Memory = Mapping[str, Files]

_LONGEST_TEXT, _LONGEST_DESCRIPTION, _LONGEST_NAME = 10_000, 200, 120
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NEW_PATH = re.compile(r"(?:\w[\w-]*/){0,3}\w[\w .+-]*\.md")
# Names that Windows cannot hold, and those that Claude Code loads as instructions.
_RESERVED = re.compile(r"(?i)(?:^|/)(?:con|prn|aux|nul|com\d|lpt\d) *[./]|(?:^|/)claude(?:\.local)?\.md$")


class Dropped(NamedTuple):
    """A change that failed a check. `file` is safe to show."""

    file: str
    reason: str


class Applied(NamedTuple):
    """The memory after the changes. Its indexes are as they were."""

    memory: Memory
    dropped: list[Dropped]


class _Change(NamedTuple):
    action: str
    file: str
    scope: str
    type: str
    description: str
    old: str
    text: str


def apply_changes(memory: Memory, changes: Iterable[object], now: float, *, allow_global: bool) -> Applied:
    """Make each change that passes the checks. One that repeats its note does nothing, so twice is as once."""
    result, dropped = {scope: dict(files) for scope, files in memory.items()}, []
    for proposed in changes:
        try:
            change = _parse(proposed)
            files = result[_scope(change, result, allow_global)]
            path = _path(change, files)
            before = files[path].data if path in files else None
            after = _changed(change, path, before, now)
            _check_result(before or b"", after)
            files[path] = Blob.of(after)
        except Unfit as unfit:
            name = proposed.get("file") if isinstance(proposed, dict) else None
            shown = _CONTROL.sub("", blank_secrets(name))[:_LONGEST_NAME] if isinstance(name, str) else ""
            dropped.append(Dropped(" ".join(shown.split()), str(unfit)))
    return Applied(result, dropped)


def _parse(proposed: object) -> _Change:
    if not isinstance(proposed, dict) or proposed.get("action") not in ACTIONS:
        raise Unfit("it is not an add, an extend or a supersede")
    values = {}
    for name in _Change._fields:
        value = "" if proposed.get(name) is None else proposed[name]
        if not isinstance(value, str):
            raise Unfit(f"its `{name}` is not text")
        if len(value) > _LONGEST_TEXT:
            raise Unfit(f"its `{name}` is longer than {_LONGEST_TEXT:,} characters")
        values[name] = value if name == "file" else _CONTROL.sub("", value).strip()
        if name != "old" and (secrets := find_secrets(values[name].encode(errors="replace"))):
            raise Unfit(f"it holds what looks like {secrets[0].kind}")
    change = _Change(**values)
    if field(change.text.encode(), "name"):  # The model wrote a header of its own.
        change = change._replace(text=split_note(change.text.encode())[1].decode().strip())
    if not change.text and change.action != "supersede":
        raise Unfit("it has no text")
    if change.type not in ("", *TYPES) or change.scope not in ("", PROJECT, GLOBAL):
        raise Unfit("its type or scope is unknown")
    return change


def _scope(change: _Change, memory: Memory, allow_global: bool) -> str:
    """A fact that may not be global is still true of the project in which it was said."""
    if change.action == "add":
        personal = change.scope == GLOBAL and change.type in ("user", "feedback")
        return GLOBAL if personal and allow_global else PROJECT
    if change.file not in memory[GLOBAL] or (change.file in memory[PROJECT] and change.scope != GLOBAL):
        return PROJECT
    if not allow_global:
        raise Unfit("the note is global, and `garden_global` is off")
    return GLOBAL


def _path(change: _Change, files: Files) -> str:
    """The note that a change means. Some disks ignore letter case, so a new name must differ by more."""
    path = unicodedata.normalize("NFC", change.file)
    if fold(path) in map(fold, INDEX_FILES):
        raise Unfit("it names the index")
    existing = {fold(name): name for name in files}
    known = path if path in files else existing.get(fold(path))
    if known and is_note(known):
        return known
    if len(path.encode(errors="replace")) > _LONGEST_NAME or not _NEW_PATH.fullmatch(path) or _RESERVED.search(path):
        raise Unfit("it does not name a note in the memory folder")
    if change.action != "add":
        raise Unfit("there is no such note")
    if any(name.startswith(f"{fold(path)}/") or fold(path).startswith(f"{name}/") for name in existing):
        raise Unfit("a file and a folder would have one name")
    return path


def _changed(change: _Change, path: str, note: bytes | None, now: float) -> bytes:
    if note is None:
        description = " ".join((change.description or change.text.partition("\n")[0]).split())
        return new_note(path, change.type or "project", description[:_LONGEST_DESCRIPTION], change.text, now)
    if change.action == "supersede":
        return supersede(note, change.old, change.text, now)
    return extend(note, change.text, now)  # Also for an `add` whose name is taken.


def _check_result(before: bytes, after: bytes) -> None:
    """What a scan would hold must not be committed this way either."""
    if len(after) > MAX_FILE_BYTES:
        raise Unfit("the note would be larger than 5 MB")
    for secret in find_secrets(after):
        if secret.text not in before:
            raise Unfit(f"the note would hold what looks like {secret.kind}")
