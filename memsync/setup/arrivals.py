"""Which units of the store differ from this device's, and whether each applies now or waits."""

import glob
import hashlib
import json
import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import product
from typing import Any, NamedTuple

from memsync.claude.settings import settings_in_force
from memsync.device.device import Device
from memsync.disk import atomic
from memsync.disk.names import TOO_LARGE, UNIT_TOO_LARGE
from memsync.disk.scan import Scan
from memsync.notes.blob import MAX_FILE_BYTES, Blob, Files, differing
from memsync.notes.kinds import MAX_UNIT_BYTES, FolderKind
from memsync.pairs.bases import base_of
from memsync.pairs.outside import read_outside, scan_outside
from memsync.pairs.pair import Packing, Side
from memsync.projects.survey import Survey
from memsync.setup.imports import File, Imports, as_location, carried_file
from memsync.setup.leaving import GITIGNORE, Uncarried
from memsync.setup.rule import Unit, why_it_waits
from memsync.setup.settings import EXECUTING, names_another_provider
from memsync.setup.sources import FILES, INSTRUCTIONS, SETTINGS, Source, config_dir, setup_state, sources
from memsync.setup.views import MARKER, pair_of
from memsync.store.encrypted.keyring import Encryption
from memsync.store.layout import KEY_FILE, says_encrypted
from memsync.store.repository import Store
from memsync.store.trees import join

# Below the config directory, or a project.
_LOADED = ("CLAUDE*.md", "AGENTS.md", "rules/**/*.md", ".claude/CLAUDE.md", ".claude/rules/**/*.md")


class Arrival(NamedTuple):
    """A unit that is `here` in one form, and `new` in the store. `path` names it as a person would."""

    source: Source
    name: str
    path: str
    here: Files
    new: Files
    # Why it needs a person, if it does.
    reason: str | None = None
    # Whether not even a person can have it applied.
    is_flawed: bool = False
    # Whether it is passed over for now: it is held, unreadable, or edited since it was taken in.
    is_busy: bool = False

    @property
    def stored_at(self) -> str:
        """Its path in the store."""
        return join(self.source.folder, self.name)

    @property
    def digest(self) -> str:
        """What an approval is tied to: every name, byte and executable bit of the unit."""
        rows = [(path, hashlib.sha256(b.data).hexdigest(), bool(b.executable)) for path, b in sorted(self.new.items())]
        return hashlib.sha256(ascii(rows).encode()).hexdigest()


def by_unit(kind: FolderKind, files: Files) -> dict[str, dict[str, Blob]]:
    """A folder's files, by the unit that each is part of."""
    units: dict[str, dict[str, Blob]] = {}
    for path, blob in files.items():
        units.setdefault(kind.unit_of(path), {})[path] = blob
    return units


class Arrivals:
    """It judges what is committed, so it is the same however that got there: by a merge, `undo` or plain git."""

    def __init__(self, device: Device, store: Store, survey: Survey) -> None:
        self._device, self._store, self._survey = device, store, survey
        self._imports = self._current_imports()

    def of(self, source: Source) -> list[Arrival]:
        """The units of one source that have changed in the store."""
        if source.kind == FILES:  # The kinds come first, and what they have just applied may have ended an import.
            self._imports = self._current_imports()
        device, pair = self._device, pair_of(self._device, source)
        outside, kind = read_outside(pair, scan := scan_outside(device, pair)), pair.kind.folder
        base = _carried_of(base_of(device, pair, outside.files).files, outside)
        committed, on_disk = (
            _carried_of(pair.view.show(files), outside)
            for files in (self._store.files(source.folder), device.scan(source.folder).files)
        )
        held = set(map(kind.unit_of, differing(committed, on_disk)))
        was, now, stored = (by_unit(kind, files) for files in (base, outside.files, committed))
        approved, found = setup_state(device).value.approved, []
        for name in sorted(set(map(kind.unit_of, differing(base, committed)))):
            here, new = now.get(name, {}), stored.get(name, {})
            arrival = Arrival(source, name, device.layout.shorten(source.locate(name)), here, new)
            if name in held or any(map(outside.hidden, (name, *new))) or here not in (was.get(name, {}), new):
                found.append(arrival._replace(is_busy=True))
            elif here == new:
                continue
            elif flaw := _flaw_in(arrival, pair.packing, scan):
                found.append(arrival._replace(reason=flaw, is_flawed=True))
            elif self._is_trusting or (arrival.path in approved and approved[arrival.path] == arrival.digest):
                found.append(arrival)
            else:
                found.append(arrival._replace(reason=why_it_waits(self._unit(arrival), self._imports)))
        return found

    def _unit(self, arrival: Arrival) -> Unit:
        source, lost = arrival.source, arrival.here.keys() - arrival.new.keys()
        folder = "" if source.kind == FILES else os.path.basename(source.outside)  # A variable may stand for it.
        run = {path for path in differing(arrival.here, arrival.new) if f"{folder}/{path}" in self._commands}
        stays = bool(arrival.new) or source.kind != "skills"
        return Unit(
            source.kind,
            arrival.name,
            as_location(source.outside),
            arrival.new,
            breaks_a_hook=not run.isdisjoint(lost),
            loses_a_gitignore=stays and GITIGNORE in map(posixpath.basename, lost),
            is_run=bool(run),
            has_another_provider=names_another_provider(self._settings.get("env", {})),
        )

    @cached_property
    def _is_trusting(self) -> bool:
        return self._device.config.carry_trust and takes_only_ciphertext(self._device, self._store)

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return settings_in_force(os.path.join(config_dir(self._device), "settings.json"))

    @cached_property
    def _commands(self) -> str:
        """The text of this device's settings that run programs."""
        return json.dumps([self._settings.get(key) for key in EXECUTING], ensure_ascii=False).replace("\\\\", "/")

    def _current_imports(self) -> Imports:
        here, arriving = (partial(self._carried, arriving=arriving) for arriving in (False, True))
        return Imports(here, arriving, as_location(self._device.layout.home), self._loaded, cache(_read))

    def _loaded(self) -> Iterator[str]:
        tops = {config_dir(self._device), *(place.directory for place in self._survey.places if place.exists)}
        for top, pattern in product(tops, _LOADED):
            yield from map(as_location, glob.glob(os.path.join(glob.escape(top), pattern), recursive=True))

    def _carried(self, *, arriving: bool) -> Iterator[File]:
        device = self._device
        for source in sources(device, self._store, self._survey):
            if source.kind == SETTINGS:  # The file has keys that are not carried.
                continue
            pair = pair_of(device, source)
            outside = read_outside(pair, scan_outside(device, pair))
            for path, blob in (pair.view.show(self._store.files(source.folder)) if arriving else outside.files).items():
                # On a disk that ignores case, a name that arrives may be that of a file which is not carried.
                if path in outside.files or not (outside.hidden(path) or os.path.lexists(source.locate(path))):
                    yield carried_file(source.kind, as_location(source.outside), path, blob)


def takes_only_ciphertext(device: Device, store: Store) -> bool:
    """Whether all that arrives was written by a holder of the key. `encrypt` merges the plain remote a last time."""
    has_key = device.disk.read(os.path.join(device.layout.local, KEY_FILE)) is not None
    is_converting = bool(device.state_file("encryption", Encryption).value.converting)
    return (has_key or says_encrypted(store.marker(store.snapshot))) and not is_converting


def _carried_of(files: Files, outside: Side) -> Files:
    """Some files, less those that stay as this device has them."""
    return {path: blob for path, blob in files.items() if not isinstance(outside.hidden(path), Uncarried)}


def _read(path: str) -> set[File]:
    with suppress(OSError, ValueError):
        if data := atomic.read_limited(path):
            return {File(INSTRUCTIONS, path, Blob.of(data))}
    return set()


def _flaw_in(arrival: Arrival, packing: Packing | None, outside: Scan) -> str | None:
    """Why a unit cannot be written here, if it cannot."""
    contents = [blob.data for blob in arrival.new.values()]
    if sum(map(len, contents)) > (MAX_FILE_BYTES if packing else MAX_UNIT_BYTES):
        return f"it is {TOO_LARGE if packing else UNIT_TOO_LARGE}"
    if arrival.source.kind == INSTRUCTIONS and any(map(MARKER.search, contents)):
        return "it has one of the markers of memsync's own block"
    if packing:
        whole = outside.files.get(packing.name)
        try:
            packing.pack(whole.data if whole else None, arrival.new)
        except ValueError as error:
            return str(error)
    return None
