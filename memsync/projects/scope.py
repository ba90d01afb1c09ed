"""Pure: every rule that bears on one store of this device, and which of them cover a name.

Case is folded, so that a disk which ignores it cannot leak.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from memsync.claude.paths import flatten
from memsync.keys.origins import spellings
from memsync.keys.rules import DIRECTORY, FLAT, ORIGIN, PROJECT, TAKE, Evidence, Match, Matcher, Rule


class Source(NamedTuple):
    """Where a rule comes from."""

    store: str | None = None  # None for this store.
    is_own: bool = False  # It was given or accepted on this device.
    is_setting: bool = False  # It is an entry in `config.toml`.


class Scope:
    """It has the rules of the machine's other stores too, since the most exact rule wins among them all."""

    def __init__(
        self,
        sources: Mapping[Rule, Source],
        *,
        home: str,
        name: str | None,
        is_limited: bool = False,
        has_a_default_beside: bool = False,
        unreadable: Iterable[str] = (),
    ) -> None:
        self.sources, self._home, self.name = sources, home, name
        self.is_limited = is_limited  # Whether the store takes only what a rule gives it.
        self.has_a_default_beside = has_a_default_beside
        self.unreadable = tuple(unreadable)  # The files that hold more rules, which cannot be read.
        self._matcher = Matcher(sources)

    def __bool__(self) -> bool:
        return bool(self._matcher)

    def is_ours(self, rule: Rule) -> bool:
        """Whether a rule gives projects to this store."""
        return rule.effect == TAKE and self.sources[rule].store is None

    @cached_property
    def keeps_out_an_origin(self) -> bool:
        """Whether a project may be kept out for its origin alone."""
        return any(
            rule.kind == ORIGIN and not rule.lifted and (source.store is not None) == (rule.effect == TAKE)
            for rule, source in self.sources.items()
        )

    @cached_property
    def has_only(self) -> bool:
        """Whether this device's `only` setting names the directories that the store takes."""
        return any(source.is_setting and self.is_ours(rule) for rule, source in self.sources.items())

    @cached_property
    def shared(self) -> "Scope":
        """The rules that the store itself holds against projects, as a device with no others has them."""
        held = [rule for rule, source in self.sources.items() if not (source.store or source.is_setting)]
        return Scope({rule: Source() for rule in held if rule.effect != TAKE}, home=self._home, name=self.name)

    @property
    def takes_of_others(self) -> list[Rule]:
        """The rules by which the machine's other stores take projects. Of two versions, the later comes last."""
        found = [rule for rule, source in self.sources.items() if source.store and not source.is_setting]
        return sorted((rule for rule in found if rule.effect == TAKE), key=lambda rule: not self.sources[rule].is_own)

    def covering(self, kind: str, names: Iterable[str], evidence: Evidence = Evidence.OWN) -> list[Match]:
        """The rules for some names of one kind, and for what is above them."""
        if kind == ORIGIN:
            names = [spelling for name in names for spelling in spellings(name)]
        found = (match for name in dict.fromkeys(names) for match in self._covering(kind, name))
        return [match._replace(evidence=evidence) for match in found] if self else []

    def _covering(self, kind: str, name: str) -> list[Match]:
        found = self._matcher.covering(kind, name)
        if kind == DIRECTORY and name[:1] == "~":
            above_home = (match for match in self._matcher.covering(kind, self._home) if match.is_direct)
            return found + [match._replace(distance=match.distance + name.count("/")) for match in above_home]
        return found

    def resembling(self, native_name: str) -> list[Match]:
        """The rules for each directory that a native folder of this name could be for, or be below."""
        home, name = flatten(self._home), flatten(native_name)
        is_below_home = f"{name}-".lower().startswith(f"{home}-".lower())
        return self.covering(FLAT, [name, f"~{name[len(home) :]}"] if is_below_home else [name])

    def is_purged(self, folder: str) -> bool:
        """Whether a folder of the store is that of a purged project."""
        matches = self.covering(PROJECT, [folder])
        return any(m.rule.purged and m.is_direct and self.sources[m.rule].store is None for m in matches)
