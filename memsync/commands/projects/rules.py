"""What a person gives a rule for, and what to tell them of the projects that it covers."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from memsync.checkouts.repository import origin_of
from memsync.checkouts.roots import is_checkout
from memsync.config import Machine
from memsync.device.device import Device
from memsync.device.stores import stores
from memsync.errors import MemsyncError
from memsync.keys.names import fold
from memsync.keys.origins import origin_prefix, redact
from memsync.keys.rules import DIRECTORY, ORIGIN, Match, Rule
from memsync.layout import Layout, is_within
from memsync.projects.places import Place
from memsync.projects.rulebook import Rulebook
from memsync.projects.scope import Scope
from memsync.projects.survey import Survey, directories_below
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.surroundings import StrPath
from memsync.wording import quote

_AN_ORIGIN = "Give a host and the start of a path, such as github.com/acme, or a repository's address."


class Target(NamedTuple):
    """A directory, by its shortened path, or the start of some origins."""

    kind: str
    name: str
    directory: str = ""

    @property
    def argument(self) -> str:
        """As a command takes it."""
        return f"{'--origin ' * (self.kind == ORIGIN)}{quote(self.name)}"

    def covers(self, name: str | None) -> bool:
        """Whether a path, key or origin is at or below it."""
        return name is not None and f"{fold(name)}/".startswith(f"{fold(self.name).rstrip('/')}/")

    def matches(self, scope: Scope) -> list[Match]:
        """The rules that cover all of it."""
        return scope.matches(self.name) if self.kind == DIRECTORY else scope.matches("", self.name)

    def rule(self, device: Device, store: Store, effect: str) -> Rule:
        """A rule for it, which covers the origins of the checkouts that are there now."""
        rule = Rulebook.of(device, store.meta.records).new_rule(effect, self.kind, [self.name])
        checkouts = filter(is_checkout, directories_below([self.directory] if self.directory else []))
        return rule.implying(ORIGIN, filter(None, (origin_of(path, device.cache) for path in checkouts)))


def target_of(machine: Machine, directory: StrPath | None, origin: str | None) -> Target:
    """Check what a person named."""
    if directory is not None and origin is None:
        return _directory(machine, os.fspath(directory))
    if origin is None or directory is not None:
        raise MemsyncError("usage", "a rule", "it takes either a directory or an origin", "Name one of them.")
    if re.search(r"[*?]", origin):
        raise MemsyncError("usage", redact(origin), "it is a pattern, and a rule covers all below it", _AN_ORIGIN)
    if (prefix := origin_prefix(origin)) is None:
        raise MemsyncError("usage", repr(redact(origin)), "it is not an origin", _AN_ORIGIN)
    return Target(ORIGIN, prefix)


def _directory(machine: Machine, given: str) -> Target:
    layout = Layout(machine)
    if not given:
        raise MemsyncError("usage", "''", "it is not a directory", "Check the path.")
    if not os.path.lexists(given):
        if given.partition("/")[0] == "~":  # A key, in quotes.
            given = layout.expand(given)
        elif "://" in given or re.match(r"[^/\\]+@[^/\\]+:|[\w-]+(\.[\w-]+)*\.[a-z]{2,}/", given):
            remedy = f"For a repository's address, use --origin {quote(origin_prefix(given) or 'HOST/PATH')}."
            raise MemsyncError("usage", redact(given), "there is no such directory", remedy)
    real = os.path.realpath(given)
    short = layout.shorten(real)
    if any(is_within(real, Layout(each).store) for each in (machine, *stores(machine).values())):
        raise MemsyncError("usage", short, "it is in the store", "Name the project's own directory.")
    if "*" in short and not os.path.isdir(real):
        raise MemsyncError("usage", short, "it is a pattern", "Name the directory, which covers all that is below it.")
    return Target(DIRECTORY, short, real)


def covered_places(survey: Survey, target: Target) -> list[Place]:
    """The projects on this device that a target covers, by path, key or origin."""
    if target.kind == ORIGIN:
        return [place for place in survey.places if target.covers(place.seen.any_origin)]
    inside = [p for p in survey.places if target.covers(p.id.removeprefix("?")) or target.covers(p.key)]
    origins = {place.seen.any_origin for place in inside} - {None}
    return [p for p in survey.places if p in inside or (p.seen.private and p.seen.any_origin in origins)]


def say_if_nothing_is_covered(device: Device, store: Store, target: Target) -> None:
    """A rule may be meant for projects to come, but a slip looks the same."""
    if target.kind == DIRECTORY and not os.path.isdir(target.directory):
        return
    survey = Survey(device, store) if device.config.migrated else _first_survey(device, store)
    if target.kind == DIRECTORY:
        is_covered = covered_places(survey, target) or any(map(target.covers, store.meta.keys))
        if not (is_covered or any(map(is_checkout, directories_below([target.directory])))):
            device.findings.notice(Problem("covers-nothing", target.name, "there is no project at or below it yet"))
        return
    origins = {origin for key in store.meta.keys for origin in store.meta.origins(key)}
    origins.update(filter(None, (place.seen.any_origin for place in survey.places)))
    if not any(map(target.covers, origins)):
        from difflib import get_close_matches

        starts = {origin.rsplit("/", cut)[0] for origin in origins for cut in range(origin.count("/"))}
        near = get_close_matches(target.name, sorted(starts), 1, 0.5)
        remedy = f"Check the spelling: the nearest is {near[0]}." if near else "Check the spelling."
        cause = "no project here has such an origin, so the rule covers nothing yet"
        device.findings.notice(Problem("covers-nothing", target.name, cause, remedy))


def _first_survey(device: Device, store: Store) -> Survey:
    """Before `migrate`, which is what records Claude Code's config directory."""
    preview = Device(device.machine, dry_run=True)
    preview.note_claude_dir()
    return Survey(preview, store)


def sent_key(survey: Survey, place: Place) -> str | None:
    """The key under which the remote has a project that is kept out here, if it has."""
    sent = survey.sent
    if key := sent.keys.get(fold(place.key or place.natural.key)):
        return key
    origin = place.seen.any_origin
    return next((key for key in sent.keys.values() if origin in sent.origins(key)), None) if origin else None


def sent_before(
    survey: Survey, places: Iterable[Place], targets: Sequence[Target], when: str = "it was ignored"
) -> list[Problem]:
    """A notice for each project that had been sent: of some that are kept out here, and of all that targets cover."""
    sent = survey.sent
    keys = {key for place in places if place.seen.private and (key := sent_key(survey, place))}
    for target in targets:
        for key in sent.keys.values():
            if any(map(target.covers, sent.origins(key) if target.kind == ORIGIN else [key])):
                keys.add(key)
    cause = f"it was sent before {when}, so the remote and its history keep its key, origin and notes"
    return [
        Problem("history", key, cause, f"To remove them everywhere: `memsync purge {quote(key)}`.")
        for key in sorted(keys)
    ]
