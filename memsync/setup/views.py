"""How each part of a set-up looks outside the store."""

import os
import re
from collections import Counter
from typing import NamedTuple

from memsync.checkouts.repository import is_tracked
from memsync.claude.block import with_block, without_block
from memsync.device.device import Device
from memsync.device.permissions import permissions
from memsync.disk.names import TOO_LARGE
from memsync.disk.scan import CREDENTIALS, INSTALLED, REPOSITORY, SYMLINK, Scan
from memsync.notes.blob import MAX_FILE_BYTES, Blob, Files
from memsync.notes.folder import original_of, without_others
from memsync.pairs.pair import Pair, View
from memsync.setup.settings import CARRIED, SettingsFile
from memsync.setup.sources import SETTINGS, Source
from memsync.store.trees import AGENT_MEMORY, kind_of

MARKER = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*<!-- memsync:(?:start|end)(?: ([\w-]+))? -->[ \t]*\r?$", re.MULTILINE)
ACCOUNTS, TRACKED = "where Claude Code keeps your account's skills", "in the project's own git"
NOT_AN_AGENT = "outside any subagent's folder"
# What is left where it is for these reasons is no failure.
ANOTHER_TOOLS = (SYMLINK, REPOSITORY, INSTALLED, CREDENTIALS, ACCOUNTS, TRACKED, NOT_AN_AGENT)


def pair_of(device: Device, source: Source) -> Pair:
    """A source's pair."""
    pair = source.pair(device)
    if source.kind == SETTINGS:
        everywhere, by_project = permissions(device.layout, device.config)
        return pair._replace(view=_Parts(source, set(CARRIED)), packing=SettingsFile(everywhere + by_project))
    if source.file:
        return pair._replace(view=_Parts(source, {source.file}), packing=InstructionsFile(source.file))
    return pair._replace(view=_Units(source))


class InstructionsFile(NamedTuple):
    """The `Packing` of a `CLAUDE.md`: the file without the block of any store."""

    name: str

    def unpack(self, data: bytes | None) -> Files:
        """The person's own text, if there is any."""
        text = data or b""
        for label in reversed(_blocks(text)):
            text = without_block(text, label)
        return {self.name: Blob.of(text)} if text else {}

    def pack(self, data: bytes | None, files: Files) -> bytes | None:
        """The text, and after it the blocks that the file had."""
        text = files[self.name].data if files else None
        for label, block in _blocks(data or b"").items():
            text = with_block(text, block, label)
        return text


def _blocks(data: bytes) -> dict[str, str]:
    """What follows each label's first marker, up to the next marker. `without_block` checks that they match."""
    parts, found = MARKER.split(data), dict[str, str]()
    for label, text in zip(parts[1::2], parts[2::2], strict=True):
        found.setdefault((label or b"").decode(), text.decode(errors="replace").replace("\r\n", "\n")[1:])
    return found


class _Parts(View):
    """The parts of one file. Whatever else is put in their folder of the store never leaves it."""

    def __init__(self, source: Source, names: set[str]) -> None:
        self._source, self._names = source, names

    def show(self, inside: Files) -> Files:
        return {path: blob for path, blob in inside.items() if path in self._names}

    def left_alone(self, outside: Scan) -> dict[str, str]:
        project, file = self._source.project, self._source.file
        return {file: TRACKED} if project and is_tracked(project, file) else {}


class _Units(View):
    """A folder of units, each of which is carried whole or not at all."""

    def __init__(self, source: Source) -> None:
        self._source, self._unit_of = source, kind_of(source.folder).unit_of

    def show(self, inside: Files) -> Files:
        return without_others(inside)

    def left_alone(self, outside: Scan) -> dict[str, str]:
        if reason := self._whose():
            return {"": reason}
        reasons, sizes = {}, Counter[str]()
        for path, size in outside.sizes.items():
            sizes[self._unit_of(path)] += size
            if original_of(path):
                reasons[path] = "named as memsync names second versions"
        reasons |= {unit: TOO_LARGE for unit, size in sizes.items() if size > MAX_FILE_BYTES}
        for path, reason in outside.unread.items():
            if (unit := self._unit_of(path)) != path and reason not in (INSTALLED, CREDENTIALS):
                reasons[unit] = f"a folder in which {path.removeprefix(f'{unit}/')} is {reason}"
        if self._source.kind == "skills" and "synced" in sizes and "synced/SKILL.md" not in outside.sizes:
            reasons["synced"] = ACCOUNTS
        return reasons

    def _whose(self) -> str | None:
        """Why the whole folder is to be left."""
        folder, is_agents = self._source.outside, self._source.kind == AGENT_MEMORY
        for path in (folder, os.path.dirname(folder)) if is_agents else (folder,):
            if os.path.islink(path):
                return SYMLINK
            if os.path.lexists(os.path.join(path, ".git")):
                return REPOSITORY
        return NOT_AN_AGENT if is_agents and os.path.isfile(folder) else None
