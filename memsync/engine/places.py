"""A project as it is on this device, and what the device remembers of it."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from memsync.checkouts.repository import origin_of
from memsync.checkouts.roots import is_checkout
from memsync.claude.settings import POINTER, local_settings, parse_settings, pointed_folder
from memsync.disk import atomic
from memsync.engine.session import Session
from memsync.errors import describe
from memsync.keys.matching import Checkout
from memsync.keys.names import fold, natural_key
from memsync.keys.origins import repository_name
from memsync.store.layout import MARKER
from memsync.store.trees import PROJECTS


class Pointer(NamedTuple):
    """What one settings file says: the folder that it names, or why Claude Code would drop the file."""

    file: str
    target: str | None = None
    broken: str | None = None


def read_pointer(session: Session, file: str) -> Pointer:
    """The pointer in a settings file."""

    def parse(path: str) -> tuple[object, str | None]:
        try:
            return parse_settings(atomic.read(path)).get(POINTER), None
        except ValueError as error:
            return None, str(error)

    try:
        value, broken = session.cache.of_file("pointers", file, parse) or (None, None)
    except OSError as error:
        value, broken = None, f"cannot be read ({describe(error)})"
    return Pointer(file, pointed_folder({POINTER: value}, session.layout.home), broken)


class Scope:
    """Which directories this device syncs. Case is folded, so that a disk which ignores it cannot leak."""

    def __init__(self, session: Session) -> None:
        self.ignore, self.only = (
            [session.layout.expand(path) for path in paths] for paths in (session.config.ignore, session.config.only)
        )
        self._ignore, self._only = (tuple(map(_prefix, paths)) for paths in (self.ignore, self.only))
        self.nothing = session.config.uninstalled

    def is_ignored(self, directory: str) -> bool:
        """Whether a directory is at or below one that was named to `ignore`."""
        return bool(self._ignore) and _prefix(directory).startswith(self._ignore)

    def is_private(self, directory: str) -> bool:
        """Whether `ignore` or `--only` keeps a project on this machine."""
        return self.is_ignored(directory) or (bool(self._only) and not _prefix(directory).startswith(self._only))

    def excludes(self, directory: str) -> bool:
        """Whether a project is kept off the store, for any reason."""
        return self.nothing or self.is_private(directory)


def _prefix(directory: str) -> str:
    return fold(directory).rstrip(os.sep) + os.sep


class Place:
    """A directory that is or was a project. An orphan's is gone, and "" if its path is not even known."""

    def __init__(self, session: Session, id: str, directory: str, record: dict[str, Any], private: bool) -> None:
        self.id, self.directory = id, directory
        self.key: str | None = record.get("key")
        self.pointed: str | None = record.get("pointed")  # The folder of the store last written to its pointer.
        self.detached: bool = record.get("detached", False)
        self.imports: list[str] = record.get("imports", [])  # Another tool's folders, being taken over.
        self.was_checkout: bool = record.get("checkout", False)
        self.natives: list[str] = []
        self.wanted = False  # Whether to adopt it though it has no memory yet.
        self.tainted: str | None = None  # A native folder that it shares with an ignored directory.
        self.blocked = self.adopted = False
        self.exists = bool(directory) and os.path.isdir(directory)
        self.is_checkout = self.exists and is_checkout(directory)
        self.private = private  # Unlike a project that was only uninstalled, it must send nothing more.
        self.excluded = private or session.config.uninstalled
        self.origin = origin_of(directory, session.cache) if self.exists and not self.excluded else None
        self.pointer = read_pointer(session, local_settings(directory)) if self.exists else Pointer("")
        self.points_at: str | None = None  # The folder of this store that its pointer names.
        if target := self.pointer.target:
            projects = session.layout.in_store(PROJECTS)
            parent, name = os.path.split(target)
            if parent == projects or os.path.realpath(parent) == projects:
                self.points_at = f"{PROJECTS}/{name}"
            elif os.path.basename(parent) == PROJECTS and os.path.exists(os.path.join(parent, os.pardir, MARKER)):
                self.excluded = self.private = True  # It belongs to another memsync on this machine.

    @property
    def natural(self) -> Checkout:
        """The key that its path gives it, with its origin."""
        return Checkout(
            natural_key(self.id.removeprefix("?"), self.origin and repository_name(self.origin)), self.origin
        )

    @property
    def recipient(self) -> str:
        """Whose bases are its own. A base says what a project has been given, so a new key starts afresh."""
        return f"{self.id}\0{fold(self.key or '')}"

    def record(self) -> dict[str, Any]:
        """What to remember."""
        values = {
            "key": self.key,
            "pointed": self.pointed,
            "detached": self.detached,
            "imports": self.imports,
            "checkout": self.was_checkout,
        }
        return {name: value for name, value in values.items() if value}


def attached(places: Iterable[Place]) -> list[tuple[Place, str]]:
    """The places that sync, each with its key."""
    return [(place, place.key) for place in places if place.key and not place.excluded]
