"""Finding this device's projects. It only reads."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import attrgetter

from memsync.checkouts.roots import is_checkout, submodule_of
from memsync.claude import paths
from memsync.claude.settings import local_settings
from memsync.device.device import Device
from memsync.disk import atomic
from memsync.keys.rules import Evidence
from memsync.projects.natives import Natives
from memsync.projects.placement import Why, excluding_rules
from memsync.projects.places import Place, Placer, attached
from memsync.projects.rules import given_file, ignored_directories
from memsync.projects.scope import Scope
from memsync.store.repository import Store
from memsync.store.trees import PROJECTS

_SEARCH_DEPTH, _SEARCH_FOLDERS = 4, 2000


class Survey:
    """Every place on the device, with its native folders and its placement.

    `wanted` directories are adopted though they have no memory, and so is the one in which a conversation is
    `starting` without a pointer. `migrating` and `hurried` are as for `Placer`.
    """

    def __init__(
        self,
        device: Device,
        store: Store,
        wanted: Iterable[str] = (),
        starting: str | None = None,
        *,
        migrating: bool = False,
        hurried: bool = False,
    ) -> None:
        self._device, self._store, self._manner = device, store, {"migrating": migrating, "hurried": hurried}
        self.placer = Placer(device, store, **self._manner)
        self._places: dict[str, Place] = {}
        self._sought: set[str] = set()
        # For each native folder, the places that it belongs to.
        self.owners: dict[str, list[Place]] = {}
        known = [device.layout.expand(id) for id in self.placer.records if id and id[0] != "?"]
        known = [directory for directory in known if not submodule_of(directory)]
        wanted = [os.path.realpath(path) for path in (*wanted, *filter(None, [starting]))]
        self.natives = Natives(device, known + wanted)
        for directory in known:
            self.place(directory)
        for path in wanted:
            self.place(self.natives.project_of(path) or path).wanted = True
        self._find_natives()
        self._find_used(set(known))
        self._find_moved()
        self.starting = self.place(starting) if starting else None
        # The folder that each place which is kept off the store has, or last had.
        meta, kept_off = store.meta, [place for place in self.places if place.excluded]
        self.leaving = {p: p.points_at or meta.folder(p.key or "") for p in kept_off if p.key or p.points_at}
        in_use = {meta.folder(key) for place, key in attached(self.places) if place.exists} if self.leaving else ()
        # Those of the folders that no other place here uses, each with its key.
        self.detached = {folder: p.key or p.natural.key for p, folder in self.leaving.items() if folder not in in_use}

    @property
    def scope(self) -> Scope:
        """The rules."""
        return self.placer.scope

    @property
    def places(self) -> list[Place]:
        """The places, in order."""
        return sorted(self._places.values(), key=attrgetter("id"))

    @property
    def directories(self) -> set[str]:
        """Every directory that it has looked for, whether or not a project is there."""
        return {*self._sought, *self.natives.listed, *filter(None, (p.directory for p in self._places.values()))}

    def place(self, directory: str) -> Place:
        """The place of a project's directory."""
        if directory not in self._places:
            self._places[directory] = self.placer.place(directory)
        return self._places[directory]

    def is_closed(self, folder: str) -> bool:
        """Whether this device may not commit changes to a folder of the store."""
        return folder in self.detached or self.is_ruled_out(folder)

    def is_ruled_out(self, folder: str) -> bool:
        """Whether a rule for every device covers a folder of the store, and no project here is spared from it."""
        if not (folder.startswith(f"{PROJECTS}/") and self.scope.shared):
            return False
        return self.scope.is_purged(folder) or (self.placer.stored(folder) is not None and not self.uses(folder))

    def uses(self, folder: str) -> bool:
        """Whether a folder of the store is that of a project here which may send."""
        meta, sending = self._store.meta, (place for place in self._places.values() if not place.is_private)
        return any(folder in (place.points_at, place.key and meta.folder(place.key)) for place in sending)

    def is_anothers(self, place: Place) -> bool:
        """Whether another store on this machine answers for a project. The default one does for what none takes."""
        exclusion, scope = place.exclusion, self.scope
        if exclusion is None or not place.is_private:
            return False
        if scope.has_a_default_beside and scope.is_limited and not place.placement.claims:
            return exclusion.why is not Why.WAITS
        match = exclusion.match if exclusion.store and exclusion.why is Why.ELSEWHERE else None
        is_taken = match is not None and match.evidence is Evidence.OWN and scope.sources[match.rule].is_own
        return is_taken or place.remembered.in_another_store

    def renewed(self) -> "Survey":
        """This survey if it still holds, and otherwise a new one: a commit or a fetch may change any placement."""
        device, store, old = self._device, self._store, self.placer
        facts = (store.meta, given_file(device).value, device.state.value.has_met_remote)
        if facts == (old.meta, old.book.given, old.policy.has_met_remote):
            return self
        self.placer = Placer(device, store, **self._manner)
        if self.placer.book.rules == old.book.rules and all(map(self._still_holds, self._places.values())):
            return self
        self.save()
        wanted = [place.directory for place in self.places if place.wanted]
        starting = self.starting.directory if self.starting else None
        survey = Survey(device, store, wanted, starting, **self._manner)
        for place in survey.places:
            if known := self._places.get(place.directory or place.id):
                place.adopted, place.has_setup = known.adopted, known.has_setup
        return survey

    def _still_holds(self, place: Place) -> bool:
        found = self.placer.decide(place.seen, place.remembered)
        is_same = (found.remembered.key, found.exclusion) == (place.key, place.exclusion)
        return is_same and (found.copied_from is None or place.points_at is None)

    def save(self) -> None:
        """Remember the places. Those that must send nothing more are in `.git` too, in case `local/` is lost."""
        kept = [place for place in self.places if place.key or self._is_worth_remembering(place)]
        self._device.places.update(places={place.id: place.remembered for place in kept})
        self._device.sync.update(private={place.id: place.remembered for place in kept if place.is_private})

    def _is_worth_remembering(self, place: Place) -> bool:
        """Whether a place with no key has notes, or may get some, whose fate depends on what is remembered."""
        kept = place.remembered
        is_elsewhere = kept.in_another_store and (place.placement.claims or not self.scope.is_limited)
        matters = kept.kept_out or kept.released or kept.borrowed or kept.was_told or is_elsewhere
        return bool(matters and (place.exists or place.natives or place.unread_native))

    def _find_natives(self) -> None:
        gone = {paths.comparable(paths.sanitize(p.directory)): p for p in self._places.values() if not p.exists}
        for folder, name in self.natives.folders:
            native = f"{folder}{os.sep}memory"
            if not os.path.isdir(native):
                continue
            named = self.natives.paths_named(folder, name)
            owners = list(map(self.place, self.directories_of(name, named))) or [self._orphan(name)]
            predecessor = gone.get(paths.comparable(name))
            suspects = [*owners, predecessor] if predecessor and predecessor.is_private else owners
            if any(place.excluded for place in suspects) or self._may_be_ignored(name, named, owners):
                for place in suspects:
                    place.unread_native = native
                continue
            self.owners[native] = owners
            for owner in owners:
                owner.natives.append(native)
                owner.predecessor = predecessor if predecessor not in owners else None

    def directories_of(self, name: str, named: list[str]) -> list[str]:
        """The projects that a folder of Claude Code's is for, given its name and the paths that have that name."""
        projects = sorted(set(filter(None, map(self.natives.project_of, named))))
        if not projects and (main := self.natives.main_checkout(name, named)):
            projects = [main]
        return projects or named[:1]

    def _orphan(self, name: str) -> Place:
        home = paths.sanitize(self._device.layout.home)
        guess = "~/" + (name[len(home) + 1 :] if paths.starts_like(name, self._device.layout.home) else name)
        return self._places.setdefault(f"?{guess}", self.placer.orphan(name, guess))

    def _may_be_ignored(self, name: str, named: list[str], owners: list[Place]) -> bool:
        """Whether a native folder may also be that of some other directory, which a rule keeps off the store."""
        scope = self.scope
        judged = {match.rule.id for owner in owners for match in owner.placement.matches}
        alike = [match for match in scope.resembling(name) if match.rule.id not in judged]
        if not (alike := [exclusion.match for exclusion in excluding_rules(alike, (), scope) if exclusion.match]):
            return False
        candidates = named + paths.walk_to(name, self._device.layout.home)
        return any(match.distance == 0 for match in alike) or any(map(self.placer.rule_against, candidates))

    def _find_used(self, known: set[str]) -> None:
        used = [path for path in self.natives.listed if path not in known]
        names = self._device.cache.memo("claude", "names", sorted(known), lambda: frozenset(map(paths.sanitize, known)))
        for folder, name in self.natives.folders:
            if name not in names:
                used += self.natives.started_in(folder)
        for directory in filter(None, map(self.natives.project_of, used)):
            self.place(directory)

    def find_checkouts(self) -> None:
        """Add the git checkouts that lie where the store's keys say, though Claude Code has not run there."""
        layout = self._device.layout
        seen: set[tuple[int, int]] | None = None
        for folded, key in self._store.meta.keys.items():
            if key.startswith(("//", "/\\")):  # To look would be to connect to a host that the remote chose.
                continue
            for spelling in {key, folded, key.rpartition("#")[0] or key}:
                directory = layout.expand(spelling)
                if directory in self._places or not os.path.isabs(directory):
                    continue
                self._sought.add(directory)
                if not is_checkout(directory):
                    continue
                if seen is None:  # A disk that ignores case has each directory under many spellings.
                    seen = {_identity(place.directory) for place in self._places.values() if place.exists}
                if self.natives.project_of(directory) == directory and _identity(directory) not in seen:
                    seen.add(_identity(directory))
                    self.place(directory)

    def unused_checkouts(self) -> list[Place]:
        """The checkouts in the directories that were ignored here, in which Claude Code has not run.

        It looks again when one of those directories changes, and for deeper ones once an hour.
        """
        device, tops = self._device, ignored_directories(self._device, self.placer.book)
        if not tops or self._manner["hurried"]:
            return []
        device.disk.files.update(tops)
        version = ([(top, atomic.names_in(top)) for top in tops if os.access(top, os.R_OK)], device.now() // 3600)
        found = device.cache.memo(
            "claude", "unused", version, lambda: list(filter(is_checkout, directories_below(tops)))
        )
        return [self.placer.place(directory) for directory in found if directory not in self._places]

    def _find_moved(self) -> None:
        """When a project's directory goes, look once for it below the ignored directories."""
        gone = [place.id for place in self.places if place.remembered.pointed and not place.exists]
        if gone and (tops := ignored_directories(self._device, self.placer.book)):

            def with_settings() -> list[str]:
                return [path for path in directories_below(tops) if os.path.exists(local_settings(path))]

            found = self._device.cache.memo("claude", "moved", (gone, tops), with_settings)
            for directory in filter(os.path.isdir, found):
                self.place(directory)


def _identity(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def directories_below(tops: list[str]) -> Iterator[str]:
    """Some directories and those near below them, without entering a checkout."""
    queue = deque((top, 0) for top in tops)
    for _ in range(_SEARCH_FOLDERS):
        if not queue:
            return
        directory, depth = queue.popleft()
        yield directory
        if depth < _SEARCH_DEPTH and not (depth and is_checkout(directory)):
            with suppress(OSError), os.scandir(directory) as entries:
                queue += ((e.path, depth + 1) for e in entries if e.name[0] != "." and e.is_dir(follow_symlinks=False))
