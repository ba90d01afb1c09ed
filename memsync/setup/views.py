"""How each part of a set-up looks outside the store."""

import os
import posixpath
import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from memsync.checkouts.repository import is_tracked
from memsync.claude.block import with_block, without_block
from memsync.device.device import Device
from memsync.device.permissions import permissions
from memsync.disk import atomic
from memsync.disk.names import UNIT_TOO_LARGE
from memsync.disk.scan import CREDENTIALS, INSTALLED, REPOSITORY, SYMLINK, Scan
from memsync.notes.blob import Blob, Files, ancestors
from memsync.notes.folder import original_of, without_others
from memsync.notes.kinds import MAX_UNIT_BYTES
from memsync.pairs.pair import Pair, View
from memsync.setup.leaving import (
    ALSO_ELSEWHERE,
    GITIGNORE,
    IGNORED,
    LITTER,
    SKIPPED,
    UNCHOSEN,
    Omitted,
    Uncarried,
    ignored,
    is_among,
    is_litter,
)
from memsync.setup.settings import CARRIED, SettingsFile
from memsync.setup.sources import FILES, SETTINGS, Source, can_be_added
from memsync.store.trees import AGENT_MEMORY, kind_of

MARKER = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*<!-- memsync:(?:start|end)(?: ([\w-]+))? -->[ \t]*\r?$", re.MULTILINE)
_MOST_MARKERS = 100  # Each store has two.
_LARGEST_GITIGNORE = 32 << 10
_ACCOUNTS, _TRACKED = Uncarried("where Claude Code keeps your account's skills"), Uncarried("in the project's own git")
_NOT_AN_AGENT = Uncarried("outside any subagent's folder")
# The reasons that a scan gives and that are no failure.
_BY_DESIGN = {reason: Uncarried(reason) for reason in (SYMLINK, REPOSITORY, CREDENTIALS, UNIT_TOO_LARGE)}
_BY_DESIGN[INSTALLED] = Omitted(INSTALLED)


def pair_of(device: Device, source: Source) -> Pair:
    """A source's pair."""
    pair = source.pair(device)
    if source.kind == SETTINGS:
        everywhere, by_project = permissions(device.layout, device.config)
        return pair._replace(view=_Parts(source, set(CARRIED)), packing=SettingsFile(everywhere + by_project))
    if source.file:
        return pair._replace(view=_Parts(source, {source.file}), packing=InstructionsFile(source.file))
    return pair._replace(view=_Units(device, source))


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
    if len(parts) > 2 * _MOST_MARKERS:
        raise ValueError(f"it has more than {_MOST_MARKERS} of memsync's markers")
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
        reasons: dict[str, str] = {path: Uncarried(why) for path, why in outside.unread.items() if why == SYMLINK}
        if project and is_tracked(project, file):
            reasons[file] = _TRACKED
        return reasons | dict.fromkeys(self._source.skipped, SKIPPED)


def gitignores_in(scan: Scan) -> dict[str, bytes]:
    """The `.gitignore` files that a scan has, by path. One that is too large or cannot be read is left out."""
    found = {}
    for path in (path for path in scan.paths if posixpath.basename(path) == GITIGNORE):
        with suppress(OSError, ValueError):
            found[path] = atomic.read_limited(scan.locate(path), _LARGEST_GITIGNORE) or b""
    return found


class _Units(View):
    """A folder of units, each of which is carried whole or not at all, but for what is `Uncarried` in it."""

    def __init__(self, device: Device, source: Source) -> None:
        self._device, self._source, self._kind = device, source, kind_of(source.folder)

    def show(self, inside: Files) -> Files:
        return {path: blob for path, blob in without_others(inside).items() if not self._never_carried(path)}

    def _never_carried(self, path: str) -> bool:
        if self._source.kind == FILES and not can_be_added(self._device, path):
            return True
        in_unit = path.partition("/")[2] if self._kind.has_packages else path
        return self._kind.has_programs and (is_litter(in_unit) or is_litter(path.partition("/")[0]))

    def left_alone(self, outside: Scan) -> dict[str, str]:
        if reason := self._whose():
            return {"": reason}
        apart, sizes, unit_of = self._apart(outside), Counter[str](), self._kind.unit_of
        reasons: dict[str, str] = {}
        for path, size in outside.sizes.items():
            if not is_among(path, apart):
                sizes[unit_of(path)] += size
                reasons |= {path: "named as memsync names second versions"} if original_of(path) else {}
        for path, why in outside.unread.items():
            if is_among(path, apart):
                reasons[path] = UNCHOSEN
                continue
            reasons[path] = _BY_DESIGN.get(why, why)
            if (unit := unit_of(path)) != path and why not in (INSTALLED, CREDENTIALS):
                whole = f"a folder in which {path.removeprefix(f'{unit}/')} is {why}"
                reasons[unit] = Uncarried(whole) if why in _BY_DESIGN else whole
        reasons |= {unit: _BY_DESIGN[UNIT_TOO_LARGE] for unit, size in sizes.items() if size > MAX_UNIT_BYTES}
        if self._source.kind == "skills" and "synced" in sizes and "synced/SKILL.md" not in outside.sizes:
            reasons["synced"] = _ACCOUNTS
        return reasons | apart

    def _apart(self, outside: Scan) -> dict[str, str]:
        """What is no part of any unit."""
        source, present, found = self._source, [*outside.paths, *outside.unread], dict[str, str]()
        if self._kind.has_programs:
            gitignores = gitignores_in(outside)
            folders = {f"{path}/" for path in outside.unread if os.path.isdir(outside.locate(path))}
            found |= {path.rstrip("/"): IGNORED for path in ignored([*present, *folders], gitignores)}
            for path in (path for path in present if posixpath.basename(path) == GITIGNORE):
                if path not in gitignores and path not in found:  # What it would keep here is unknown.
                    found[posixpath.dirname(path)] = f"a folder whose {GITIGNORE} is a link, unreadable or over 32 KB"
        if source.kind == FILES:
            chosen, offered = set(source.chosen), set(source.offered)
            on_the_way = {folder for path in chosen for folder in ancestors(path)}
            for path in (path for path in present if path and path not in on_the_way and not is_among(path, chosen)):
                found[path] = ALSO_ELSEWHERE if path in offered else UNCHOSEN
        found |= {path: LITTER for path in present if path and self._never_carried(path)}
        skipped = (*source.skipped, *(path for path in found if is_among(path, source.skipped)))
        return found | dict.fromkeys(skipped, SKIPPED)

    def _whose(self) -> str | None:
        """Why the whole folder is to be left."""
        source = self._source
        if "" in source.skipped:
            return SKIPPED
        for path in source.holders:
            if os.path.islink(path):
                return _BY_DESIGN[SYMLINK]
            if os.path.lexists(os.path.join(path, ".git")):
                return _BY_DESIGN[REPOSITORY]
        return _NOT_AN_AGENT if source.kind == AGENT_MEMORY and os.path.isfile(source.outside) else None
