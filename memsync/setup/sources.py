"""Where each part of a set-up is on this device and in the store, and what the device remembers of it."""

import os
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from memsync.device.device import Device
from memsync.device.names import DEFAULT, is_named
from memsync.device.stores import covering_stores, covers, other_configs, other_stores
from memsync.disk import atomic
from memsync.disk.names import is_accepted
from memsync.disk.scan import Scan
from memsync.disk.state import NOTHING, StateFile
from memsync.history.commit import store_folders
from memsync.keys.names import fold
from memsync.layout import is_within
from memsync.notes.folder import without_others
from memsync.notes.kinds import FolderKind
from memsync.pairs.pair import Kind, Pair
from memsync.projects.places import attached
from memsync.projects.survey import Survey
from memsync.setup.leaving import is_private
from memsync.store.repository import Store
from memsync.store.trees import AGENT_MEMORY, SETUP, is_below, is_setup, join, kind_of, setup_of

INSTRUCTIONS, SETTINGS, FILES = "instructions", "settings", "files"
LOCAL_INSTRUCTIONS, LOCAL_AGENT_MEMORY = "CLAUDE.local.md", ".claude/agent-memory-local"
_FILES = {INSTRUCTIONS: "CLAUDE.md", SETTINGS: "settings.json"}
_FOLDERS = {"rules": "rules", "skills": "skills", "agents": "agents", "commands": "commands"}
_FOLDERS |= {"styles": "output-styles", "hooks": "hooks"}
KINDS = (INSTRUCTIONS, *_FOLDERS, AGENT_MEMORY, SETTINGS)
NO_MCP = "MCP servers are not carried: add them on each machine"
# Any other file of the config directory goes with the kinds that can run or import one, or by `carry PATH`.
_WITH_FILES = {FILES, INSTRUCTIONS, "rules", SETTINGS}
NAMES_OF_THE_KINDS = (*_FILES.values(), *_FOLDERS.values(), AGENT_MEMORY)
_OF_THE_KINDS = frozenset(map(fold, NAMES_OF_THE_KINDS))


class Source(NamedTuple):
    """A folder of the store and its outside: a folder, or the one `file` in it. `project` is a checkout's path."""

    kind: str
    folder: str
    outside: str
    file: str = ""
    project: str = ""
    # The paths in it that stay as this device has them. "" is all of it.
    skipped: tuple[str, ...] = ()
    # For `FILES`: the paths that this device sends, and those that the store has and that may be written here.
    chosen: tuple[str, ...] = ()
    offered: tuple[str, ...] = ()

    @property
    def outside_kind(self) -> FolderKind:
        """Most of a config directory is Claude Code's own, and is never looked at."""
        tops = sorted({path.partition("/")[0] for path in (*self.chosen, *self.offered)})
        return kind_of(self.folder)._replace(within=tuple(tops)) if self.kind == FILES else kind_of(self.folder)

    @property
    def holders(self) -> tuple[str, ...]:
        """The folders that make it another tool's, if one is a link or a git repository."""
        if self.kind == AGENT_MEMORY:
            return self.outside, os.path.dirname(self.outside)
        return () if self.file or self.kind == FILES else (self.outside,)

    def pair(self, device: Device) -> Pair:
        """Its pair, as far as that names the base. `views.pair_of` has the rest."""
        kind = Kind(is_one_of_many=self.kind == AGENT_MEMORY, folder=self.outside_kind)
        return Pair(self.folder, self.outside, device.layout.in_store(self.folder), kind=kind)

    def scan(self, device: Device) -> Scan:
        """Its outside, for a stamp."""
        return device.disk.scan(self.outside, kind=self.outside_kind, only=self.file)

    def locate(self, path: str = "") -> str:
        """Where one of its files is outside. A setting is `settings.json#key`."""
        if self.kind == SETTINGS and path:
            return f"{self.locate()}#{path.removesuffix('.json')}"
        return os.path.join(self.outside, *filter(None, (self.file or path).split("/")))

    def path_of(self, location: str) -> str | None:
        """The reverse of `locate`. None for what is not in it."""
        whole = self.locate()
        if self.kind == SETTINGS and location.startswith(f"{whole}#"):
            return f"{location[len(whole) + 1 :]}.json"
        return relative(location, whole)


def relative(path: str, folder: str) -> str | None:
    """A full path as it is below a folder, with "/". None if it is elsewhere."""
    below = path[len(folder) + 1 :].replace(os.sep, "/")
    return unicodedata.normalize("NFC", below) if is_within(path, folder) else None


def can_be_added(device: Device, path: str) -> bool:
    """Whether a path in the config directory may be carried among its other files."""
    parts, top = path.split("/"), config_dir(device)
    if fold(parts[0]) in _OF_THE_KINDS or is_private(path) or not all(is_accepted(part, True) for part in parts):
        return False
    nested = (relative(folder, top) for folder in (device.layout.root, *device.claude_dirs))
    return fold(parts[0]) not in (fold(folder.partition("/")[0]) for folder in nested if folder)


def config_dir(device: Device) -> str:
    """The config directory whose set-up this device carries."""
    return device.layout.expand(device.config.carry_from or "~/.claude")


def setup_owner(device: Device, claude_dir: str) -> str | None:
    """The other store to which a config directory's set-up belongs, if it is not this one.

    It is the default store's if that syncs the directory's projects, and otherwise that of the store which does.
    """
    layout, others = device.layout, other_configs(device.layout)
    if not is_named(layout) and covers(layout, device.config, claude_dir):
        return None
    for name in other_stores(layout):
        config = others.get(name)
        if name == DEFAULT and (config is None or covers(layout, config, claude_dir)):
            return name
        if config and config.carry and not config.carry_only_projects:
            is_same = os.path.realpath(layout.expand(config.carry_from or "~/.claude")) == os.path.realpath(claude_dir)
            if is_same and not device.config.carry:
                return name
    return None if covers(layout, device.config, claude_dir) else next(iter(covering_stores(layout, claude_dir)), None)


def yield_to_owner(device: Device) -> None:
    """Stop carrying a config directory that has become another store's, for good: that store may be deleted."""
    if device.config.carry and setup_owner(device, config_dir(device)):
        device.configure(carry_only_projects=True)


def sources(device: Device, store: Store, survey: Survey) -> list[Source]:
    """Each part of the kinds that this device carries."""
    kinds, top = device.config.carry, config_dir(device)
    if not kinds or device.config.uninstalled:
        return []
    stored = set(filter(is_setup, store_folders(device, store)))
    found = [Source(kind, join(SETUP, kind), top, name) for kind, name in _FILES.items()]
    found += [Source(kind, join(SETUP, kind), os.path.join(top, name)) for kind, name in _FOLDERS.items()]
    found += _agents(device, join(SETUP, AGENT_MEMORY), os.path.join(top, AGENT_MEMORY), stored)
    chosen, offered = (
        tuple(path for path in paths if can_be_added(device, path))
        for paths in (device.config.carry_paths, without_others(store.files(join(SETUP, FILES))))
    )
    found.append(Source(FILES, join(SETUP, FILES), top, chosen=chosen, offered=offered))
    if device.config.carry_only_projects or setup_owner(device, top):
        found = []
    for directory, folder in _projects(device, store, survey):
        own = join(setup_of(folder), INSTRUCTIONS)
        if own in stored or os.access(f"{directory}/{LOCAL_INSTRUCTIONS}", os.F_OK):
            found.append(Source(INSTRUCTIONS, own, directory, LOCAL_INSTRUCTIONS, directory))
        shelf, outside = join(setup_of(folder), AGENT_MEMORY), f"{directory}/{LOCAL_AGENT_MEMORY}"
        if os.access(outside, os.F_OK) or any(name.startswith(shelf) for name in stored):
            found += _agents(device, shelf, os.path.normpath(outside), stored, directory)
    kinds += (FILES,) if _WITH_FILES.intersection(kinds) else ()
    skips = [device.layout.expand(path) for path in device.config.carry_skip]
    return [_skipping(source, skips) for source in found if source.kind in kinds]


def _skipping(source: Source, skips: list[str]) -> Source:
    paths = ("" if is_within(source.locate(), skip) else source.path_of(skip) for skip in skips)
    return source._replace(skipped=tuple(path for path in paths if path is not None))


def _projects(device: Device, store: Store, survey: Survey) -> Iterator[tuple[str, str]]:
    """Each project's directory and folder. One that is not sent yet may still get another key, or be withdrawn."""
    sent = store.meta_of(store.commits.snapshot(device.sync.value.synced)) if device.config.remote else store.meta
    for place, key in attached(survey.places):
        if place.exists and fold(key) in sent.keys:
            yield place.directory, store.meta.folder(key)


def has_own_files(device: Device, directory: str) -> bool:
    """Whether a project has files of the kinds that this device carries."""
    own = {INSTRUCTIONS: LOCAL_INSTRUCTIONS, AGENT_MEMORY: LOCAL_AGENT_MEMORY}
    paths = [f"{directory}/{own[kind]}" for kind in own.keys() & device.config.carry]
    device.disk.files.update(paths)
    return any(os.access(path, os.F_OK) for path in paths)


def _agents(device: Device, shelf: str, outside: str, stored: Collection[str], project: str = "") -> list[Source]:
    device.disk.folders.add(outside)
    names = {folder.removeprefix(f"{shelf}/") for folder in stored if folder.startswith(f"{shelf}/")}
    try:
        names.update(name for name in atomic.names_in(outside) if is_accepted(name))
    except OSError:  # `status` names it as memory that is not covered.
        return []
    return [Source(AGENT_MEMORY, join(shelf, name), os.path.join(outside, name), "", project) for name in sorted(names)]


def shown_outside(device: Device, store: Store, survey: Survey, top: str) -> Iterator[str]:
    """The reverse of `path_in_store`, as a person would type it. A shelf has many places outside."""
    for source in sources(device, store, survey):
        if source.kind == FILES and is_below(source.folder, top):
            yield from (device.layout.shorten(source.locate(path)) for path in source.chosen)
        elif is_below(source.folder, top) or is_below(top, source.folder):
            yield device.layout.shorten(source.locate(top[len(source.folder) + 1 :]))


def path_in_store(device: Device, store: Store, survey: Survey, path: str) -> str | None:
    """The store's path for a file or folder of the set-up, which need not exist. None for any other path."""
    parent, name = os.path.split(os.path.abspath(path))
    real, top = os.path.join(os.path.realpath(parent), name), os.path.realpath(config_dir(device))
    shelves = {top: SETUP, os.path.join(top, AGENT_MEMORY): join(SETUP, AGENT_MEMORY)}
    for source in sources(device, store, survey):
        source = source._replace(outside=os.path.realpath(source.outside))
        path_in_it = source.path_of(real)
        if source.kind == INSTRUCTIONS and path_in_it == "":
            return join(source.folder, source.file)
        if source.kind == FILES and (path_in_it or "").partition("/")[0] not in (source.outside_kind.within or ()):
            continue
        if path_in_it is not None:
            return join(source.folder, path_in_it)
        if source.kind == AGENT_MEMORY:
            shelves[os.path.dirname(source.outside)] = source.folder.rpartition("/")[0]
    return shelves.get(os.path.realpath(path))


class SetupState(NamedTuple):
    """What a device remembers of the set-up that it carries."""

    # By a unit's path outside, the digest of the content that may replace it, once.
    approved: Mapping[str, str] = NOTHING
    # By folder of the store or other topic, the paths that notices have named.
    told: Mapping[str, tuple[str, ...]] = NOTHING
    # The projects' pairs, also while a project is away: each one's outside, and its folder of the store.
    of_projects: tuple[tuple[str, str], ...] = ()


def setup_state(device: Device) -> StateFile[SetupState]:
    """The file. Change it through one of these at a time."""
    return device.state_file("setup", SetupState)
