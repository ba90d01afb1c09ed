"""Finding this device's projects. It only reads."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

from memsync.checkouts.roots import is_checkout
from memsync.claude import paths
from memsync.claude.settings import local_settings
from memsync.engine.natives import Natives
from memsync.engine.places import Place, Scope
from memsync.engine.session import Session
from memsync.keys.names import folder_of
from memsync.keys.origins import different_repositories

_SEARCH_DEPTH, _SEARCH_FOLDERS = 4, 2000


class Survey:
    """Every place on the device, with its native folders and, if it has one yet, its key."""

    def __init__(self, session: Session, wanted: Iterable[str] = ()) -> None:
        self._session, self._state = session, session.local("projects")
        self.scope = Scope(session)
        self._places: dict[str, Place] = {}
        self._records = {**session.store.state.get("private", {}), **self._state.get("places", {})}
        # For each native folder, the places that it belongs to.
        self.owners: dict[str, list[Place]] = {}
        known = [session.layout.expand(id) for id in self._records if id[0] != "?"]
        wanted = [os.path.realpath(path) for path in wanted]
        self.natives = Natives(session, known + wanted)
        for directory in known:
            self.place(directory)
        for path in wanted:
            self.place(self.natives.project_of(path) or path).wanted = True
        self._find_natives()
        self._find_used(set(known))
        self._find_moved()

    @property
    def places(self) -> list[Place]:
        """The places, in order."""
        return sorted(self._places.values(), key=lambda place: place.id)

    def save(self) -> None:
        """Remember each place's key. Those that must send nothing more are in `.git` too, in case `local/` is lost."""
        keyed = [place for place in self.places if place.key]
        self._state.set(places={place.id: place.record() for place in keyed})
        self._session.store.state.set(private={place.id: place.record() for place in keyed if place.private})

    def place(self, directory: str) -> Place:
        """The place of a project's directory."""
        if directory not in self._places:
            id = self._session.layout.shorten(directory)
            place = Place(self._session, id, directory, self._records.get(id, {}), self.scope.is_private(directory))
            self._places[directory] = place
            self.recognise(place)
        return self._places[directory]

    def recognise(self, place: Place) -> None:
        """Let a pointer into this store, or a different repository at the path, overrule what is remembered."""
        meta = self._session.meta
        if place.points_at and place.points_at != place.pointed:
            own = [key for key in (place.key, place.natural.key) if key]
            matching = (key for key in own if place.points_at in (meta.folder(key), folder_of(key)))
            place.key = next(matching, None) or meta.key_of(place.points_at)
            place.key = place.key and meta.spelling(place.key)
            place.pointed = place.key and place.points_at
        elif place.key and place.origin and not place.points_at:
            replaced = different_repositories(meta.origins(place.key), [place.origin])
            place.key, place.pointed = (None, None) if replaced else (place.key, place.pointed)

    def _find_natives(self) -> None:
        for folder, name in self.natives.folders:
            native = f"{folder}{os.sep}memory"
            if not os.path.isdir(native):
                continue
            named = self.natives.paths_named(folder, name)
            projects = sorted(set(filter(None, map(self.natives.project_of, named))))
            if not projects and (main := self.natives.main_checkout(name, named)):
                projects = [main]
            owners = [self.place(directory) for directory in projects or named[:1]] or [self._unplaced(name)]
            if any(owner.excluded for owner in owners) or self._may_be_ignored(name, named):
                for owner in owners:
                    owner.tainted = native
                continue
            self.owners[native] = owners
            for owner in owners:
                owner.natives.append(native)

    def _unplaced(self, name: str) -> Place:
        home = paths.sanitize(self._session.layout.home)
        id = "?~/" + (name[len(home) + 1 :] if paths.starts_like(name, self._session.layout.home) else name)
        private = bool(self.scope.only) or any(paths.starts_like(name, directory) for directory in self.scope.ignore)
        return self._places.setdefault(id, Place(self._session, id, "", self._records.get(id, {}), private))

    def _may_be_ignored(self, name: str, named: list[str]) -> bool:
        alike = [directory for directory in self.scope.ignore if paths.starts_like(name, directory)]
        if not alike:
            return False
        candidates = named + paths.walk_to(name, self._session.layout.home)
        return any(map(self.scope.is_ignored, candidates)) or any(paths.names_path(name, d) for d in alike)

    def _find_used(self, known: set[str]) -> None:
        used = [path for path in self.natives.listed if path not in known]
        names = self._session.cache.memo(
            "claude", "names", sorted(known), lambda: frozenset(map(paths.sanitize, known))
        )
        for folder, name in self.natives.folders:
            if name not in names:
                used += self.natives.started_in(folder)
        for directory in filter(None, map(self.natives.project_of, used)):
            self.place(directory)

    def find_checkouts(self) -> None:
        """Add the git checkouts that lie where the store's keys say, though Claude Code has not run there."""
        layout = self._session.layout
        seen: set[tuple[int, int]] | None = None
        for folded, key in self._session.meta.keys.items():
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
        gone = [place.id for place in self.places if place.pointed and not place.exists]
        if gone and self.scope.ignore:
            search = (gone, self.scope.ignore)
            found = self._session.cache.memo("claude", "moved", search, lambda: list(_with_settings(self.scope.ignore)))
            for directory in filter(os.path.isdir, found):
                self.place(directory)


def _identity(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _with_settings(tops: list[str]) -> Iterator[str]:
    queue = deque((top, 0) for top in tops)
    for _ in range(_SEARCH_FOLDERS):
        if not queue:
            return
        directory, depth = queue.popleft()
        if os.path.exists(local_settings(directory)):
            yield directory
        if depth < _SEARCH_DEPTH and not (depth and is_checkout(directory)):
            with suppress(OSError), os.scandir(directory) as entries:
                queue += ((e.path, depth + 1) for e in entries if e.name[0] != "." and e.is_dir(follow_symlinks=False))
