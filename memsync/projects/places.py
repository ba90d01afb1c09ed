"""A project as it is on this device: what is seen there, what is remembered of it, and how far this round has got."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from memsync.checkouts.repository import origin_of
from memsync.checkouts.roots import is_checkout
from memsync.claude.settings import POINTER, doubtful_part, local_settings, pointed_folder, read_settings
from memsync.device.device import Device
from memsync.device.state import Remembered
from memsync.errors import describe
from memsync.keys.matching import Checkout
from memsync.keys.names import natural_key
from memsync.keys.origins import repository_name
from memsync.keys.rules import Match
from memsync.projects.scope import Exclusion
from memsync.store.layout import MARKER
from memsync.store.trees import PROJECTS


class Pointer(NamedTuple):
    """What one settings file says."""

    file: str
    target: str | None = None  # The folder that it names.
    broken: str | None = None  # Why Claude Code would drop the file.
    doubt: str | None = None  # A digest of whatever else in it might make Claude Code drop it.


def read_pointer(device: Device, file: str) -> Pointer:
    """The pointer in a settings file."""

    def parse(path: str) -> tuple[object, str | None, str | None]:
        try:
            settings = read_settings(path)
        except ValueError as error:
            return None, str(error), None
        return settings.get(POINTER), None, doubtful_part(settings)

    try:
        value, broken, doubt = device.cache.of_file("pointers", file, parse) or (None, None, None)
    except OSError as error:
        value, broken, doubt = None, f"cannot be read ({describe(error)})", None
    return Pointer(file, pointed_folder({POINTER: value}, device.layout.home), broken, doubt)


class Sighting(NamedTuple):
    """What was at a directory when the round began."""

    exists: bool
    is_checkout: bool
    any_origin: str | None
    pointer: Pointer
    points_at: str | None  # The folder of this store that its pointer names.
    in_another_store: bool  # Its pointer names a folder of another memsync on this machine.
    # The rules that cover it, and the one that counts. Unless it is `private`, it goes on syncing all the same.
    matches: Sequence[Match] = ()
    exclusion: Exclusion | None = None
    private: bool = False  # Unlike a project that was only uninstalled, it must send nothing more.
    excluded: bool = False  # It is kept off the store, for any reason.

    @property
    def origin(self) -> str | None:
        """Its origin, if the store may know it."""
        return None if self.excluded else self.any_origin


def look_at(device: Device, directory: str) -> Sighting:
    """See what is at a directory, before any rule is applied."""
    has_git = bool(directory) and is_checkout(directory)
    exists = has_git or (bool(directory) and os.path.isdir(directory))
    pointer = read_pointer(device, local_settings(directory)) if exists else Pointer("")
    points_at, in_another_store = None, False
    if pointer.target:
        projects, (parent, name) = device.layout.in_store(PROJECTS), os.path.split(pointer.target)
        if parent == projects or os.path.realpath(parent) == projects:
            points_at = f"{PROJECTS}/{name}"
        elif os.path.basename(parent) == PROJECTS and os.path.exists(os.path.join(parent, os.pardir, MARKER)):
            in_another_store = True
    origin = origin_of(directory, device.cache) if exists else None
    return Sighting(exists, has_git, origin, pointer, points_at, in_another_store)


class Place:
    """A directory that is or was a project. An orphan's is gone, and "" if its path is not even known."""

    def __init__(self, id: str, directory: str, seen: Sighting, kept: Remembered) -> None:
        self.id, self.directory, self.seen, self.kept = id, directory, seen, kept
        # What the survey found.
        self.natives: list[str] = []
        self.tainted: str | None = None  # A native folder that it shares with an ignored directory.
        self.wanted = False  # Whether to adopt it though it has no memory yet.
        # What the round has made of it.
        self.points_at = seen.points_at  # None also for a pointer that is not believed.
        self.blocked = self.adopted = False
        self.uses_native = False  # Whether conversations may load its native folder, which must then have the notes.

    @property
    def key(self) -> str | None:
        """Its project's key, once it has one."""
        return self.kept.key

    @property
    def exists(self) -> bool:
        """Whether its directory is there."""
        return self.seen.exists

    @property
    def excluded(self) -> bool:
        """Whether it is kept off the store."""
        return self.seen.excluded

    @property
    def natural(self) -> Checkout:
        """The key that its path gives it, with its origin."""
        origin = self.seen.origin
        return Checkout(natural_key(self.id.removeprefix("?"), origin and repository_name(origin)), origin)

    def remember(self, **changes: Any) -> None:
        """Change what is remembered of it. `Survey.save` writes that."""
        self.kept = self.kept._replace(**changes)


def attached(places: Iterable[Place]) -> list[tuple[Place, str]]:
    """The places that sync, each with its key."""
    return [(place, place.key) for place in places if place.key and not place.excluded]
