"""Which projects a store takes on this device. Case is folded, so that a disk which ignores it cannot leak."""

import os
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from memsync.checkouts.repository import origin_of
from memsync.claude.paths import flatten
from memsync.config import Config, Machine
from memsync.device.names import DEFAULT, name_of
from memsync.device.settings import load_config
from memsync.device.stores import stores
from memsync.disk.cache import Cache
from memsync.errors import MemsyncError
from memsync.keys.rules import DIRECTORY, ELSEWHERE, FLAT, IGNORE, ORIGIN, PROJECT, TAKE, Match, Matcher, Rule
from memsync.layout import Layout
from memsync.projects.rulebook import Rulebook, rule_for


class Why(Enum):
    """Why a project is kept off a store."""

    HERE = "here"  # An entry in `config.toml`.
    IGNORED = "ignored"
    PURGED = "purged"
    ELSEWHERE = "elsewhere"  # Another store takes it.
    UNTAKEN = "untaken"  # This store takes only some projects.


class Exclusion(NamedTuple):
    """What keeps a project off a store. Unless it `binds`, a project that this device has already sent goes on."""

    why: Why
    binds: bool
    match: Match | None = None
    store: str | None = None  # The other store whose rule it is, if that store is on this machine.

    @property
    def rule(self) -> str:
        """The rule in words. Only its digest is stored, so this is the name that it was found to cover."""
        match = self.match
        if match is None:
            return "another store has it" if self.why is Why.ELSEWHERE else "no --only or --origin covers it"
        if match.rule.kind == PROJECT:
            return f"it has the origin of a purged project, {match.name}" if match.kind == ORIGIN else "purge"
        if match.kind == DIRECTORY and not match.is_direct:
            return "it was cloned from a directory that is kept out"
        name = {ORIGIN: f"--origin {match.name}", FLAT: match.name.replace("~-", "~/", 1)}.get(match.kind, match.name)
        if self.why is Why.ELSEWHERE:
            return f"{name} belongs to {f'the store {self.store}' if self.store else 'a named store'}"
        if not match.is_direct:
            return f"an ignored checkout has the same origin, {match.name}"
        return f"ignore {'--here ' * (self.why is Why.HERE)}{name}"


class _Source(NamedTuple):
    """Where a rule comes from."""

    store: str | None  # None for this store.
    is_own: bool  # It was given or accepted on this device.
    is_setting: bool = False


class Scope:
    """It reads the machine's other stores too, since the most exact rule wins among them all."""

    def __init__(self, layout: Layout, config: Config, book: Rulebook | None = None) -> None:
        self._layout, self._config, self.book = layout, config, book or Rulebook.on_disk(layout)
        self.name = name_of(layout.home, layout.root)
        # Whether the store takes only what a rule gives it.
        self.is_limited = bool(config.only or config.by_rule or self.book.in_force(TAKE))
        self._sources: dict[Rule, _Source] = {}
        self._add(None, config, self.book)
        beside = stores(Machine(layout.home, ""))
        self.has_a_default_beside = self.name != DEFAULT and DEFAULT in beside
        for name, machine in beside.items():
            if (other := Layout(machine)).root != layout.root:
                self._add_other(name, other)
        self._matcher = Matcher(self._sources)
        self.digests = self._matcher.digests
        self.has_purges = any(rule.kind == PROJECT for rule in self.book.rules.values())

    def _add_other(self, name: str, layout: Layout) -> None:
        try:
            config = load_config(layout)
        except MemsyncError:  # Its own commands say so. Its rules still count.
            config = Config()
        self._add(name, config, Rulebook.on_disk(layout))

    def _add(self, store: str | None, config: Config, book: Rulebook) -> None:
        for rule in book.rules.values():
            if store is None or rule.effect != ELSEWHERE:
                is_own = rule.id in book.own and not (store and config.uninstalled)
                self._sources[rule] = _Source(store, is_own)
        # Settings match as rules do. They borrow a salt, which saves a digest of every name.
        salt = min((rule.salt for rule in self._sources), default="")
        settings = [(TAKE, DIRECTORY, path) for path in config.only if not (store and config.uninstalled)]
        if store is None:
            settings += [(IGNORE, DIRECTORY, path) for path in config.ignore]
            settings += [(IGNORE, ORIGIN, origin) for origin in config.ignore_origins]
        for effect, kind, name in settings:
            short = self._layout.shorten(self._layout.expand(name)) if kind == DIRECTORY else name
            self._sources[rule_for(store or "", effect, kind, salt, [short])] = _Source(store, not store, True)

    @cached_property
    def ignored_directories(self) -> list[str]:
        """Those that were named to `ignore` on this device."""
        shared = [self.book.given.directories.get(rule.id) for rule in self.book.in_force(IGNORE)]
        return [self._layout.expand(path) for path in (*self._config.ignore, *filter(None, shared))]

    @property
    def takes_of_others(self) -> list[Rule]:
        """The rules by which the machine's other stores take projects."""
        sources = self._sources.items()
        return [rule for rule, source in sources if rule.effect == TAKE and source.store and not source.is_setting]

    def matches(self, path: str, origin: str | None = None, folders: Iterable[str | None] = ()) -> list[Match]:
        """Every rule for a project: by its shortened path or key, its origin, and its folders in the store."""
        if not self._matcher:
            return []
        found = self._matcher.covering(DIRECTORY, path)
        if path[:1] == "~" and self._above_home:
            depth = path.count("/")
            found = found + [m._replace(distance=m.distance + depth) for m in self._above_home if m.is_direct]
        if origin:
            found = found + self._matcher.covering(ORIGIN, origin)
        if self.has_purges:
            found = found + [match for name in folders if name for match in self._matcher.covering(PROJECT, name)]
        return found

    @cached_property
    def _above_home(self) -> list[Match]:
        return self._matcher.covering(DIRECTORY, self._layout.home.replace(os.sep, "/"))

    def exclusion(self, matches: Sequence[Match]) -> Exclusion | None:
        """What keeps a project with some matches off this store, if anything does."""
        if not matches and not self.is_limited:
            return None
        found = list(self._exclusions(matches))
        return max(found, key=lambda exclusion: exclusion.binds, default=None)

    def claims(self, matches: Sequence[Match]) -> list[Match]:
        """Those of a project's matches by which this store would take it."""
        return [match for match in matches if match.rule.effect == TAKE and self._sources[match.rule].store is None]

    def _exclusions(self, matches: Sequence[Match]) -> Iterator[Exclusion]:
        ours = self.claims(matches)
        claim = min(map(_exactness, ours), default=None)
        # What a store on this machine says of itself is more to the point than a copy of its rule.
        for match in sorted(matches, key=lambda match: (_exactness(match), match.rule.effect == ELSEWHERE)):
            rule, source = match.rule, self._sources[match.rule]
            if rule.effect == IGNORE and source.store is None:
                why = Why.HERE if source.is_setting else Why.PURGED if rule.purged else Why.IGNORED
                yield Exclusion(why, source.is_own or rule.purged, match)
            elif rule.effect == IGNORE:
                if claim and rule.kind != PROJECT and match.is_direct and match.distance < claim[0]:
                    yield Exclusion(Why.IGNORED, False, match, source.store)
            elif match not in ours and self._gives_way(claim, match):
                binds = source.is_own and rule.effect == TAKE and match.is_direct
                yield Exclusion(Why.ELSEWHERE, binds, match, source.store)
        if self.is_limited and claim is None:
            yield Exclusion(Why.UNTAKEN, bool(self._config.only))

    def _gives_way(self, claim: tuple[int, bool] | None, other: Match) -> bool:
        """Whether another store's rule beats this store's best. Between equals, the default store gives way."""
        if claim is None or _exactness(other) < claim:
            return True
        return _exactness(other) == claim and self.name == DEFAULT

    def matches_at(self, directory: str) -> list[Match]:
        """Every rule for a directory, outside a round."""
        origin = origin_of(directory, Cache(self._layout.cache)) if self._matcher else None
        return self.matches(self._layout.shorten(directory), origin)

    def is_ignored(self, directory: str) -> bool:
        """Whether a rule for a directory, or one above it, keeps it off this store."""
        exclusion = self.exclusion(self.matches(self._layout.shorten(directory)))
        return exclusion is not None and exclusion.why is not Why.UNTAKEN

    def excludes(self, directory: str) -> bool:
        """Whether a project is kept off the store, for any reason."""
        return self._config.uninstalled or self.exclusion(self.matches_at(directory)) is not None

    def resembling(self, name: str) -> list[Match]:
        """The rules for each directory that a native folder of this name could be for, or be below."""
        if not self._matcher:
            return []
        home, name = flatten(self._layout.home), flatten(name)
        found = self._matcher.covering(FLAT, name)
        if f"{name}-".lower().startswith(f"{home}-".lower()):
            found = found + self._matcher.covering(FLAT, f"~{name[len(home) :]}")
        return found

    def is_purged(self, folder: str) -> bool:
        """Whether a folder of the store is that of a purged project."""
        matches = self._matcher.covering(PROJECT, folder) if self.has_purges else []
        return any(m.rule.purged and m.is_direct and self._sources[m.rule].store is None for m in matches)


def _exactness(match: Match) -> tuple[int, bool]:
    """Smaller is more exact. An origin goes with a repository wherever it lies, so it wins a tie."""
    return match.distance, match.kind != ORIGIN
