"""A project as it is on this device: what is seen there, its placement, and how far this round has got with it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from memsync.checkouts.roots import project_of
from memsync.claude.paths import native_folder
from memsync.device.device import Device
from memsync.device.state import Remembered
from memsync.device.stores import other_configs, other_stores
from memsync.disk import atomic
from memsync.keys.matching import Checkout
from memsync.keys.meta import Meta
from memsync.keys.origins import Repository
from memsync.keys.rules import DIRECTORY
from memsync.layout import is_within
from memsync.projects.placement import Exclusion, Placement, Policy, Why, excluding_rules, natural, placement
from memsync.projects.rules import Rulebook, read_scope
from memsync.projects.sighting import Sighting, look_at
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.wording import quote


class Place:
    """A directory that is or was a project. An orphan's is gone, and "" if its path is not even known."""

    def __init__(self, id: str, directory: str, seen: Sighting, placement: Placement) -> None:
        self.id, self.directory, self.seen, self.placement = id, directory, seen, placement
        self.remembered = placement.remembered
        # What the survey found.
        self.natives: list[str] = []  # The native folders that it is swept from.
        self.unread_native: str | None = None  # One that is left alone, since it may hold notes that are kept out.
        self.predecessor: Place | None = None  # A deleted project that had the same native folder.
        self.wanted = False  # Whether to adopt it though it has no memory yet.
        # What the round has made of it.
        self.points_at = None if placement.copied_from else seen.points_at
        self.blocked = self.adopted = False
        self.uses_native = False  # Whether conversations may load its native folder, which must then have the notes.
        self.has_setup = False  # Whether it has files of the set-up to send.

    @property
    def key(self) -> str | None:
        """Its project's key, once it has one."""
        return self.remembered.key

    @property
    def exists(self) -> bool:
        """Whether its directory is there."""
        return self.seen.exists

    @property
    def exclusion(self) -> Exclusion | None:
        """What keeps it off the store."""
        return self.placement.exclusion

    @property
    def excluded(self) -> bool:
        """Whether it is kept off the store, for any reason."""
        return self.exclusion is not None

    @property
    def is_private(self) -> bool:
        """Whether it must send nothing more. What a project committed before `uninstall` may still go."""
        return self.exclusion is not None and self.exclusion.why is not Why.UNINSTALLED

    @property
    def has_unsent_notes(self) -> bool:
        """Whether it is kept off the store, and its native folder is not empty."""
        with suppress(OSError):
            return bool(self.excluded and self.unread_native and atomic.names_in(self.unread_native))
        return False

    @property
    def repository(self) -> Repository:
        """Its repository, as it is or was last seen."""
        return self.seen.repository or self.remembered.repository or Repository()

    @property
    def natural(self) -> Checkout:
        """The key that its path gives it, with its repository."""
        return natural(self.seen)

    def remember(self, **changes: Any) -> None:
        """Change what is remembered of it. `Survey.save` writes that."""
        self.remembered = self.remembered._replace(**changes)

    def note_pointer(self, folder: str | None) -> None:
        """Take note that its pointer has been written or removed."""
        self.points_at, self.seen = folder, self.seen._replace(points_at=folder)


def attached(places: Iterable[Place]) -> list[tuple[Place, str]]:
    """The places that sync, each with its key."""
    return [(place, key) for place in places if (key := place.remembered.key) and place.placement.exclusion is None]


class Placer:
    """Gathers what `placement` needs, and asks it. A `hurried` one serves a conversation's start."""

    def __init__(self, device: Device, store: Store, *, migrating: bool = False, hurried: bool = False) -> None:
        self._device, self._store, self.meta, self._hurried = device, store, store.meta, hurried
        self.book = Rulebook.of(device, store.meta.records)
        self.scope = read_scope(device.layout, device.config, self.book)
        self.policy = Policy(
            device=device.id,
            takes_projects=not device.config.uninstalled,
            is_guest=device.config.ephemeral,
            has_remote=bool(device.config.remote),
            has_met_remote=device.state.value.has_met_remote,
            is_migrating=migrating,
            sent=self.sent() if self.scope or self.scope.is_limited else Meta({}),
        )
        self.records = {**device.sync.value.private, **device.places.value.places}
        self._pointed: dict[str | None, list[str]] = defaultdict(list)
        for id, kept in self.records.items():
            self._pointed[kept.pointed].append(id)

    @cached_property
    def _links(self) -> list[tuple[str, str]]:
        """Each link in the home with its real path. A rule for `~/clients` holds where that leads to another disk."""
        with suppress(OSError), os.scandir(self._device.layout.home) as entries:
            return [(entry.path, os.path.realpath(entry)) for entry in entries if self.scope and entry.is_symlink()]
        return []

    @cached_property
    def _others_folders(self) -> list[str]:
        """Where the machine's other stores keep their notes and their Brains."""
        layout = self._device.layout
        brains = [layout.expand(config.brain) for config in other_configs(layout).values() if config.brain]
        return [*map(os.path.realpath, brains), *(theirs.root for theirs in other_stores(layout).values())]

    def sent(self) -> Meta:
        """`meta/` as far as it is known to have left this device."""
        store, synced = self._store, self._device.sync.value.synced
        return store.meta_of(store.commits.snapshot(synced if synced and store.objects.find(synced) else None))

    def decide(self, seen: Sighting, kept: Remembered) -> Placement:
        """`placement`, by this device's rules."""
        return placement(seen, kept, self.scope, self.meta, self.policy)

    def place(self, directory: str) -> Place:
        """The place of a project's directory."""
        device, seen = self._device, look_at(self._device, directory, hurried=self._hurried)
        kept = self.records.get(seen.path, Remembered())
        if linked := [f"{link}{directory[len(real) :]}" for link, real in self._links if is_within(directory, real)]:
            seen = seen._replace(other_paths=tuple(map(device.layout.shorten, linked)))
        others = [id for id in self._pointed.get(seen.points_at, ()) if id != seen.path] if seen.points_at else []
        if others:
            present = [self.records[id] for id in others if os.path.isdir(device.layout.expand(id))]
            seen = seen._replace(
                has_native=any(os.path.isdir(native_folder(top, directory)) for top in device.claude_dirs),
                pointer_has_stayed=len(present) == len(others),
                sharers=tuple(other.repository or Repository() for other in present),
            )
        return Place(seen.path, directory, seen, self.decide(seen, kept))

    def orphan(self, native_name: str, guess: str) -> Place:
        """The place of a native folder whose directory is not known."""
        id, seen = f"?{guess}", Sighting(guess, native_name=native_name)
        return Place(id, "", seen, self.decide(seen, self.records.get(id, Remembered())))

    def rule_against(self, directory: str) -> Exclusion | None:
        """A rule that covers a path, which need not be a project's."""
        matches = self.scope.covering(DIRECTORY, [self._device.layout.shorten(directory)])
        claims = [match for match in matches if self.scope.is_ours(match.rule)]
        return next(excluding_rules(matches, claims, self.scope), None)

    def against_conversation(self, path: str, starts: Callable[[], Iterable[str]]) -> Exclusion | None:
        """What keeps home whatever was said in a directory. A worktree goes with its project.

        A directory that has gone cannot show that it was one, so it may lie below one of the conversations' `starts`.
        """
        if (rule := self.rule_against(directory := os.path.realpath(path))) and rule.binds:
            return rule
        if any(is_within(directory, folder) for folder in self._others_folders):
            return Exclusion(Why.ELSEWHERE)
        exclusion = self.place(project_of(directory)).exclusion
        if os.path.isdir(directory):
            return exclusion
        own = self.place(directory).exclusion
        if named := [each for each in (own, exclusion) if each and each.why not in (Why.UNTAKEN, Why.UNKNOWN)]:
            return named[0]
        return None if any(is_within(directory, os.path.realpath(start)) for start in starts()) else exclusion

    def stored(self, folder: str) -> Exclusion | None:
        """What keeps this device from adding to a folder of the store for which it has no place.

        Only a rule for every device does. A folder with no record is of a project whose origin cannot be told.
        """
        if key := self.meta.key_of(folder):
            kept = Remembered(key, repository=self.meta.repository(key))
            policy = Policy()  # As for a device that already sends it.
        else:
            kept, policy = Remembered(), self.policy
        seen = Sighting(key or key_spelled_by(folder), points_at=folder)
        found = placement(seen, kept._replace(pointed=folder), self.scope.shared, self.meta, policy).exclusion
        return found if found and found.why is not Why.UNINSTALLED else None


def key_spelled_by(folder: str) -> str:
    """The key that a folder's name stands for, if the name is a plain one."""
    return "~/" + folder.partition("/")[2].replace("+", "/")


def kept_home(place: Place) -> Problem | None:
    """The notice of a project that has notes, which stay on this device because something cannot be told."""
    exclusion = place.exclusion
    if not (exclusion and exclusion.why is Why.UNKNOWN and place.has_unsent_notes) or place.seen.root_is_pending:
        return None
    path = quote(place.seen.path)
    remedy = f"To send them, run `memsync unignore {path}`. To leave them, run `memsync ignore --here {path}`."
    return Problem("kept-home", place.seen.path, f"its notes stay on this machine, since {exclusion.rule}", remedy)
