"""Where each part of a set-up is on this device and in the store, and what the device remembers of it."""

import os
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
from memsync.pairs.pair import Kind, Pair
from memsync.projects.places import attached
from memsync.projects.survey import Survey
from memsync.store.repository import Store
from memsync.store.trees import AGENT_MEMORY, SETUP, is_below, is_setup, join, kind_of, setup_of

INSTRUCTIONS, SETTINGS = "instructions", "settings"
LOCAL_INSTRUCTIONS, LOCAL_AGENT_MEMORY = "CLAUDE.local.md", ".claude/agent-memory-local"
_FILES = {INSTRUCTIONS: "CLAUDE.md", SETTINGS: "settings.json"}
_FOLDERS = {"rules": "rules", "skills": "skills", "agents": "agents", "commands": "commands"}
_FOLDERS |= {"styles": "output-styles", "hooks": "hooks"}
KINDS = (INSTRUCTIONS, *_FOLDERS, AGENT_MEMORY, SETTINGS)


class Source(NamedTuple):
    """A folder of the store and its outside: a folder, or the one `file` in it. `project` is a checkout's path."""

    kind: str
    folder: str
    outside: str
    file: str = ""
    project: str = ""

    def pair(self, device: Device) -> Pair:
        """Its pair, as far as that names the base. `views.pair_of` has the rest."""
        inside, kind = (
            device.layout.in_store(self.folder),
            Kind(is_one_of_many=self.kind == AGENT_MEMORY, folder=kind_of(self.folder)),
        )
        return Pair(self.folder, self.outside, inside, kind=kind)

    def scan(self, device: Device) -> Scan:
        """Its outside, for a stamp."""
        return device.disk.scan(self.outside, kind=kind_of(self.folder), only=self.file)

    def locate(self, path: str = "") -> str:
        """Where one of its files is outside. A setting is `settings.json#key`."""
        if self.kind == SETTINGS and path:
            return f"{self.locate()}#{path.removesuffix('.json')}"
        return os.path.join(self.outside, *filter(None, (self.file or path).split("/")))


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
    if device.config.carry_only_projects or setup_owner(device, top):
        found = []
    for directory, folder in _projects(device, store, survey):
        own = join(setup_of(folder), INSTRUCTIONS)
        if own in stored or os.access(f"{directory}/{LOCAL_INSTRUCTIONS}", os.F_OK):
            found.append(Source(INSTRUCTIONS, own, directory, LOCAL_INSTRUCTIONS, directory))
        shelf, outside = join(setup_of(folder), AGENT_MEMORY), f"{directory}/{LOCAL_AGENT_MEMORY}"
        if os.access(outside, os.F_OK) or any(name.startswith(shelf) for name in stored):
            found += _agents(device, shelf, os.path.normpath(outside), stored, directory)
    return [source for source in found if source.kind in kinds]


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
        if is_below(source.folder, top) or is_below(top, source.folder):
            yield device.layout.shorten(source.locate(top[len(source.folder) + 1 :]))


def path_in_store(device: Device, store: Store, survey: Survey, path: str) -> str | None:
    """The store's path for a file or folder of the set-up, which need not exist. None for any other path."""
    parent, name = os.path.split(os.path.abspath(path))
    real, top = os.path.join(os.path.realpath(parent), name), os.path.realpath(config_dir(device))
    shelves = {top: SETUP, os.path.join(top, AGENT_MEMORY): join(SETUP, AGENT_MEMORY)}
    for source in sources(device, store, survey):
        whole = os.path.join(os.path.realpath(source.outside), source.file).rstrip(os.sep)
        if source.kind == SETTINGS and real.startswith(f"{whole}#"):
            return join(source.folder, f"{real[len(whole) + 1 :]}.json")
        if source.kind == INSTRUCTIONS and real == whole:
            return join(source.folder, source.file)
        if is_within(real, whole):
            return join(source.folder, real[len(whole) + 1 :].replace(os.sep, "/"))
        if source.kind == AGENT_MEMORY:
            shelves[os.path.dirname(whole)] = source.folder.rpartition("/")[0]
    return shelves.get(os.path.realpath(path))


class SetupState(NamedTuple):
    """What a device remembers of the set-up that it carries."""

    # By a unit's path outside, the digest of the content that may replace it, once.
    approved: Mapping[str, str] = NOTHING
    # What was last said to belong to another tool, by folder of the store.
    told: Mapping[str, tuple[str, ...]] = NOTHING
    # The projects' pairs, also while a project is away: each one's outside, and its folder of the store.
    of_projects: tuple[tuple[str, str], ...] = ()


def setup_state(device: Device) -> StateFile[SetupState]:
    """The file. Change it through one of these at a time."""
    return device.state_file("setup", SetupState)
