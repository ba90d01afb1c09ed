"""Finding this device's projects. It only reads."""

import os
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter

from memsync.checkouts.roots import is_checkout
from memsync.claude import paths
from memsync.claude.settings import local_settings
from memsync.device.device import Device
from memsync.device.state import Places, Remembered
from memsync.keys.meta import Meta
from memsync.keys.names import fold, folder_of
from memsync.keys.origins import different_repositories
from memsync.keys.rules import Match
from memsync.projects.evidence import is_copied_pointer
from memsync.projects.natives import Natives
from memsync.projects.places import Place, Sighting, attached, look_at
from memsync.projects.rulebook import Rulebook, given_file
from memsync.projects.scope import Exclusion, Scope, Why
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.wording import quote

_SEARCH_DEPTH, _SEARCH_FOLDERS = 4, 2000


class _Closed(set[str]):
    """Some folders, and any that has been purged. Those cannot be listed: only their digests are known."""

    def __init__(self, folders: Iterable[str], scope: Scope) -> None:
        super().__init__(folders)
        self._scope = scope

    def __contains__(self, folder: object) -> bool:
        return super().__contains__(folder) or self._scope.is_purged(str(folder))


class Survey:
    """Every place on the device, with its native folders and, if it has one yet, its key."""

    def __init__(self, device: Device, store: Store, wanted: Iterable[str] = (), starting: str | None = None) -> None:
        self._device, self._store, self._state = device, store, device.state_file("projects", Places)
        self.scope = Scope(device.layout, device.config, Rulebook.of(device, store.meta.records))
        self._meta = store.meta
        # Most projects are under no rule, and remembering that spares a round their digests.
        rules, uncovered = (self.scope.digests and device.cache.get("rules", "uncovered")) or (None, ())
        self._was_uncovered = uncovered if rules == self.scope.digests else ()
        self._uncovered: set[tuple[str | None, ...]] = set()
        self._sent: dict[str | None, Meta] = {}
        self._places: dict[str, Place] = {}
        self._records = {**device.sync.value.private, **self._state.value.places}
        # For each native folder, the places that it belongs to.
        self.owners: dict[str, list[Place]] = {}
        known = [device.layout.expand(id) for id in self._records if id and id[0] != "?"]
        wanted = [os.path.realpath(path) for path in (*wanted, *filter(None, [starting]))]
        self.natives = Natives(device, known + wanted)
        for directory in known:
            self._sight(directory)
        for path in wanted:
            self._sight(self.natives.project_of(path) or path).wanted = True
        self._find_natives()
        self._find_used(set(known))
        self._find_moved()
        for place in self.places:
            self.recognise(place)
        self.starting = self.place(starting) if starting else None
        # The folder that each place which is kept off the store has, or last had.
        meta, kept_off = store.meta, [place for place in self.places if place.excluded]
        self.leaving = {p: p.points_at or meta.folder(p.key or "") for p in kept_off if p.key or p.points_at}
        in_use = {meta.folder(key) for place, key in attached(self.places) if place.exists} if self.leaving else ()
        # Those of the folders that no other place here uses, each with its key.
        self.detached = {folder: p.key or p.natural.key for p, folder in self.leaving.items() if folder not in in_use}

    @property
    def closed(self) -> Collection[str]:
        """The folders whose changes this device may not commit."""
        return _Closed(self.detached, self.scope)

    def is_current(self) -> bool:
        """Whether the rules are still those that it went by. If so, it takes note of which are recorded by now."""
        given, meta = given_file(self._device).value, self._store.meta
        if meta is self._meta and given == self.scope.book.given:
            return True
        book = Rulebook(given, meta.records)
        if book.rules != self.scope.book.rules:
            return False
        self.scope.book, self._meta = book, meta
        return True

    def is_anothers(self, place: Place) -> bool:
        """Whether another store on this machine answers for a project. The default one does for what none takes."""
        exclusion, scope = place.seen.exclusion, self.scope
        if exclusion is None or not place.seen.private:
            return False
        if scope.has_a_default_beside and scope.is_limited and not scope.claims(place.seen.matches):
            return True
        return place.seen.in_another_store or bool(exclusion.store and exclusion.why is Why.ELSEWHERE)

    def again(self) -> "Survey":
        """The survey after the rules have changed in the middle of a round."""
        self.save()
        wanted = [place.directory for place in self.places if place.wanted]
        survey = Survey(self._device, self._store, wanted, self.starting.directory if self.starting else None)
        for place in survey.places:
            place.adopted = any(
                known.adopted for key in (place.directory, place.id) if (known := self._places.get(key))
            )
        return survey

    @property
    def sent(self) -> Meta:
        """`meta/` as far as it is known to have left this device."""
        synced, store = self._device.sync.value.synced, self._store
        if synced not in self._sent:
            is_there = synced and store.objects.find(synced)
            self._sent[synced] = store.meta_of(store.commits.snapshot(synced if is_there else None))
        return self._sent[synced]

    @property
    def places(self) -> list[Place]:
        """The places, in order."""
        return sorted(self._places.values(), key=attrgetter("id"))

    def save(self) -> None:
        """Remember each place's key. Those that must send nothing more are in `.git` too, in case `local/` is lost."""
        keyed = [place for place in self.places if place.key]
        if self.scope.digests:
            self._device.cache.put("rules", "uncovered", (self.scope.digests, frozenset(self._uncovered)))
        self._state.update(places={place.id: place.kept for place in keyed})
        self._device.sync.update(private={place.id: place.kept for place in keyed if place.seen.private})

    def place(self, directory: str) -> Place:
        """The place of a project's directory."""
        if directory not in self._places:
            self.recognise(self._sight(directory))
        return self._places[directory]

    def _sight(self, directory: str) -> Place:
        if directory not in self._places:
            id = self._device.layout.shorten(directory)
            self._places[directory] = self._new_place(id, directory)
        return self._places[directory]

    def _new_place(self, id: str, directory: str, alike: Sequence[Match] = ()) -> Place:
        device, scope = self._device, self.scope
        seen, kept = look_at(device, directory), self._records.get(id, Remembered())
        matches = [*alike, *self._matches(id.removeprefix("?"), seen, kept.key)] if scope.digests else []
        if not directory:  # Its path is a guess, which may keep it off a store but not put it in one.
            matches = [match for match in matches if match not in scope.claims(matches)]
        exclusion = scope.exclusion(matches)
        if matches or exclusion or seen.in_another_store or device.config.uninstalled:
            private = seen.in_another_store or bool(
                exclusion and (exclusion.binds or not self._is_under_way(seen, kept, exclusion))
            )
            exclusion = exclusion or (Exclusion(Why.ELSEWHERE, True) if private else None)
            excluded = private or device.config.uninstalled
            seen = seen._replace(matches=matches, exclusion=exclusion, private=private, excluded=excluded)
        return Place(id, directory, seen, kept)

    def _matches(self, path: str, seen: Sighting, key: str | None) -> list[Match]:
        """A rule covers a project by its path, by its origin, and by the key that it has kept through a move."""
        names, matches = (path, seen.any_origin, key, seen.points_at), []
        if names not in self._was_uncovered:
            matches = self.scope.matches(path, seen.any_origin, (folder_of(key or path), seen.points_at))
            matches = matches + (self.scope.matches(key) if key and key != path else [])
        if not matches:
            self._uncovered.add(names)
        return matches

    def _is_under_way(self, seen: Sighting, kept: Remembered, exclusion: Exclusion) -> bool:
        """Whether this device has sent a project, and has not stopped since."""
        if self._device.config.ephemeral:  # It has no record, and the pointer may be its host's.
            return bool(seen.points_at and (exclusion.why is Why.UNTAKEN or self.sent.key_of(seen.points_at)))
        if kept.key is None or kept.detached:
            return False
        return not self._device.config.remote or fold(kept.key) in self.sent.devices.get(self._device.id, ())

    def recognise(self, place: Place) -> None:
        """Let a pointer into this store, or a different repository at the path, overrule what is remembered."""
        meta, origin, is_guest = self._store.meta, place.seen.origin, self._device.config.ephemeral
        if is_guest and not self._device.state.value.has_met_remote:
            return
        if place.points_at and place.points_at != place.kept.pointed:
            own = [key for key in (place.key, place.natural.key) if key]
            matching = next((key for key in own if place.points_at in (meta.folder(key), folder_of(key))), None)
            key = matching or meta.key_of(place.points_at)
            if key and not matching and is_copied_pointer(self._device.layout, place, meta.origins(key), self._records):
                if not is_guest:  # Or else it is the host's pointer, and for the host to judge.
                    self._disbelieve(place, key)
            else:
                place.remember(key=key and meta.spelling(key), pointed=key and place.points_at)
        elif place.key and origin and different_repositories(meta.origins(place.key), [origin]):
            if place.points_at and (is_guest or not self._has_another_checkout(place)):
                return  # The repository was renamed.
            if place.points_at:  # A copy of a checkout has become a project of its own.
                self._disbelieve(place, place.key)
            place.remember(key=None, pointed=None)

    def _has_another_checkout(self, place: Place) -> bool:
        """Whether a directory that shares this one's memory still has an origin that the project is known by."""
        origins = self._store.meta.origins(place.key or "")
        others = (other for other in self._places.values() if other is not place and other.points_at == place.points_at)
        return any(other.seen.origin in origins for other in others)

    def _disbelieve(self, place: Place, key: str) -> None:
        place.points_at = None
        cause = f"its pointer led to the memory of {key}, which seems to be another project, so it has its own"
        remedy = f"If they are one, run `memsync link {quote(place.id)} {quote(key)}`."
        self._device.findings.notice(Problem("copied-pointer", place.id, cause, remedy))

    def _find_natives(self) -> None:
        for folder, name in self.natives.folders:
            native = f"{folder}{os.sep}memory"
            if not os.path.isdir(native):
                continue
            named = self.natives.paths_named(folder, name)
            owners = list(map(self._sight, self.directories_of(name, named))) or [self._unplaced(name)]
            if any(owner.excluded for owner in owners) or self._may_be_ignored(name, named, owners):
                for owner in owners:
                    owner.tainted = native
                continue
            self.owners[native] = owners
            for owner in owners:
                owner.natives.append(native)

    def directories_of(self, name: str, named: list[str]) -> list[str]:
        """The projects that a folder of Claude Code's is for, given its name and the paths that have that name."""
        projects = sorted(set(filter(None, map(self.natives.project_of, named))))
        if not projects and (main := self.natives.main_checkout(name, named)):
            projects = [main]
        return projects or named[:1]

    def _unplaced(self, name: str) -> Place:
        home = paths.sanitize(self._device.layout.home)
        id = "?~/" + (name[len(home) + 1 :] if paths.starts_like(name, self._device.layout.home) else name)
        return self._places.setdefault(id, self._new_place(id, "", self.scope.resembling(name)))

    def _may_be_ignored(self, name: str, named: list[str], owners: list[Place]) -> bool:
        """Whether a native folder may also be that of some other directory, which a rule keeps off the store."""
        scope = self.scope
        judged = {match.rule for owner in owners for match in owner.seen.matches}
        alike = [match for match in scope.resembling(name) if match.rule not in judged and not scope.claims([match])]
        if not (alike and scope.exclusion(alike)):
            return False
        candidates = named + paths.walk_to(name, self._device.layout.home)
        return any(match.distance == 0 for match in alike) or any(map(scope.is_ignored, candidates))

    def _find_used(self, known: set[str]) -> None:
        used = [path for path in self.natives.listed if path not in known]
        names = self._device.cache.memo("claude", "names", sorted(known), lambda: frozenset(map(paths.sanitize, known)))
        for folder, name in self.natives.folders:
            if name not in names:
                used += self.natives.started_in(folder)
        for directory in filter(None, map(self.natives.project_of, used)):
            self._sight(directory)

    def find_checkouts(self) -> None:
        """Add the git checkouts that lie where the store's keys say, though Claude Code has not run there."""
        layout = self._device.layout
        seen: set[tuple[int, int]] | None = None
        for folded, key in self._store.meta.keys.items():
            if key.startswith(("//", "/\\")):  # To look would be to connect to a host that the remote chose.
                continue
            for spelling in {key, folded, key.rpartition("#")[0] or key}:
                directory = layout.expand(spelling)
                if directory in self._places or not os.path.isabs(directory) or not is_checkout(directory):
                    continue
                if seen is None:  # A disk that ignores case has each directory under many spellings.
                    seen = {_identity(place.directory) for place in self._places.values() if place.exists}
                if self.natives.project_of(directory) == directory and _identity(directory) not in seen:
                    seen.add(_identity(directory))
                    self.place(directory)

    def _find_moved(self) -> None:
        """When a project's directory goes, look once for it below the ignored directories."""
        gone = [place.id for place in self.places if place.kept.pointed and not place.exists]
        if gone and (tops := self.scope.ignored_directories):

            def with_settings() -> list[str]:
                return [path for path in directories_below(tops) if os.path.exists(local_settings(path))]

            found = self._device.cache.memo("claude", "moved", (gone, tops), with_settings)
            for directory in filter(os.path.isdir, found):
                self._sight(directory)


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
