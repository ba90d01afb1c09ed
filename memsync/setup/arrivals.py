"""Which units of the store differ from this device's, and whether each applies now or waits."""

import glob
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

from memsync.claude.settings import read_settings
from memsync.device.device import Device
from memsync.disk import atomic
from memsync.disk.names import TOO_LARGE
from memsync.disk.scan import Scan
from memsync.notes.blob import MAX_FILE_BYTES, Blob, Files, differing
from memsync.notes.kinds import FolderKind
from memsync.pairs.bases import base_of
from memsync.pairs.outside import read_outside, scan_outside
from memsync.pairs.pair import Packing
from memsync.projects.survey import Survey
from memsync.setup.imports import File, Imports, as_location
from memsync.setup.rule import Unit, why_it_waits
from memsync.setup.settings import EXECUTING
from memsync.setup.sources import INSTRUCTIONS, SETTINGS, Source, config_dir, setup_state, sources
from memsync.setup.views import MARKER, pair_of
from memsync.store.repository import Store
from memsync.store.trees import join

# Below the config directory, or a project.
_LOADED = ("CLAUDE*.md", "rules/**/*.md", ".claude/CLAUDE.md", ".claude/rules/**/*.md")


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
    # Whether it is passed over for now: it is held, another tool's, or edited since it was taken in.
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

    def waiting(self) -> list[Arrival]:
        """Every unit that waits for a person."""
        found = sources(self._device, self._store, self._survey)
        return [arrival for source in found for arrival in self.of(source) if arrival.reason]

    def of(self, source: Source) -> list[Arrival]:
        """The units of one source that have changed in the store."""
        device, pair = self._device, pair_of(self._device, source)
        committed, kind = pair.view.show(self._store.files(source.folder)), pair.kind.folder
        outside = read_outside(pair, scan := scan_outside(device, pair))
        base = base_of(device, pair, outside.files).files
        held = set(map(kind.unit_of, differing(committed, pair.view.show(device.scan(source.folder).files))))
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
            elif arrival.path in approved and approved[arrival.path] == arrival.digest:
                found.append(arrival)
            else:
                unit = Unit(source.kind, name, as_location(source.outside), new, self._breaks_a_hook(arrival))
                found.append(arrival._replace(reason=why_it_waits(unit, self._imports)))
        return found

    def _breaks_a_hook(self, arrival: Arrival) -> bool:
        folder = os.path.basename(arrival.source.outside)
        return any(f"{folder}/{path}" in self._commands for path in arrival.here.keys() - arrival.new.keys())

    @cached_property
    def _commands(self) -> str:
        """The text of this device's settings that run programs."""
        with suppress(ValueError):
            settings = read_settings(os.path.join(config_dir(self._device), "settings.json"))
            return json.dumps([settings.get(key) for key in EXECUTING], ensure_ascii=False).replace("\\\\", "/")
        return ""

    @cached_property
    def _imports(self) -> Imports:
        home, projects = self._device.layout.home, [place.directory for place in self._survey.places if place.exists]
        directories = [as_location(path) for path in (home, config_dir(self._device), *projects)]
        return Imports(
            self._carried, as_location(home), directories, cache(os.path.lexists), self._loaded, cache(_read)
        )

    def _loaded(self) -> Iterator[str]:
        tops = {config_dir(self._device), *(place.directory for place in self._survey.places if place.exists)}
        for top, pattern in product(tops, _LOADED):
            yield from map(as_location, glob.glob(os.path.join(glob.escape(top), pattern), recursive=True))

    def _carried(self) -> Iterator[File]:
        device = self._device
        for source in sources(device, self._store, self._survey):
            if source.kind == SETTINGS:  # The file has keys that are not carried.
                continue
            pair = pair_of(device, source)
            outside = read_outside(pair, scan_outside(device, pair))
            for path, blob in (*outside.files.items(), *pair.view.show(self._store.files(source.folder)).items()):
                if not outside.hidden(path):
                    yield File(source.kind, as_location(source.locate(path)), blob)


def _read(path: str) -> set[File]:
    with suppress(OSError, ValueError):
        if data := atomic.read_limited(path):
            return {File(INSTRUCTIONS, path, Blob.of(data))}
    return set()


def _flaw_in(arrival: Arrival, packing: Packing | None, outside: Scan) -> str | None:
    """Why a unit cannot be written here, if it cannot."""
    contents = [blob.data for blob in arrival.new.values()]
    if sum(map(len, contents)) > MAX_FILE_BYTES:
        return f"it is {TOO_LARGE}"
    if arrival.source.kind == INSTRUCTIONS and any(map(MARKER.search, contents)):
        return "it has one of the markers of memsync's own block"
    if packing:
        whole = outside.files.get(packing.name)
        try:
            packing.pack(whole.data if whole else None, arrival.new)
        except ValueError as error:
            return str(error)
    return None
