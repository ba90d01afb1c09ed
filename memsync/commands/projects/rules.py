"""What a person gives a rule for, and what to tell them of the projects that it covers."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import NamedTuple

from memsync.checkouts.roots import is_checkout
from memsync.config import Machine, StrPath
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.device.stores import stores
from memsync.errors import MemsyncError
from memsync.keys.matching import own_key
from memsync.keys.meta import Meta
from memsync.keys.names import fold
from memsync.keys.origins import Repository, origin_prefix, redact, spellings, usual
from memsync.keys.rules import DIRECTORY, ORIGIN, Match, Rule
from memsync.layout import Layout, is_within
from memsync.projects.places import Place
from memsync.projects.rules import Rulebook
from memsync.projects.scope import Scope
from memsync.projects.sighting import look_at
from memsync.projects.survey import Survey, directories_below
from memsync.reports import Problem
from memsync.store.remote.gitconfig import real_host
from memsync.store.repository import Store
from memsync.wording import quote

_AN_ORIGIN = "Give a host and the start of a path, such as github.com/acme, or a repository's address."


class Target(NamedTuple):
    """A directory, by its shortened path, or the start of some origins."""

    kind: str
    name: str
    directory: str = ""
    aliases: tuple[str, ...] = ()

    @property
    def argument(self) -> str:
        """As a command takes it."""
        return f"{'--origin ' * (self.kind == ORIGIN)}{quote(self.name)}"

    @property
    def names(self) -> list[str]:
        """Its name, and the same behind an ssh alias or through a link."""
        return [self.name, *self.aliases]

    def covers(self, name: str | None) -> bool:
        """Whether a path, key or origin is at or below it."""
        names = [] if name is None else spellings(name) if self.kind == ORIGIN else [name]
        return any(f"{fold(one)}/".startswith(f"{fold(own).rstrip('/')}/") for one in names for own in self.names)

    def covers_any(self, repository: Repository) -> bool:
        """Whether it covers one of a repository's remotes."""
        return any(map(self.covers, (*repository.origins, *repository.remotes)))

    def matches(self, scope: Scope) -> list[Match]:
        """The rules that cover all of it."""
        return scope.covering(self.kind, self.names)

    def rule(self, device: Device, store: Store, effect: str) -> Rule:
        """A rule for it, which covers other copies of the checkouts that are there now."""
        rule = Rulebook.of(device, store.meta.records).new_rule(effect, self.kind, self.names)
        for checkout in filter(is_checkout, directories_below([self.directory] if self.directory else [])):
            rule = rule.implying_copies(look_at(device, checkout).repository or Repository())
        return rule


def target_of(machine: Machine, directory: StrPath | None, origin: str | None) -> Target:
    """Check what a person named."""
    if directory is not None and origin is None:
        return _directory(machine, os.fspath(directory))
    if origin is None or directory is not None:
        raise MemsyncError("usage", "a rule", "it takes either a directory or an origin", "Name one of them.")
    if re.search(r"[*?]", origin):
        raise MemsyncError("usage", redact(origin), "it is a pattern, and a rule covers all below it", _AN_ORIGIN)
    if prefix := origin_prefix(origin, any_host=True):
        host, slash, path = prefix.partition("/")
        real = real_host(machine, host) or host
        target = Target(ORIGIN, prefix, aliases=(f"{real}{slash}{path}",) if real != host else ())
        if origin_prefix(origin) or target.aliases or _is_a_known_host(machine, host):
            return target
    raise MemsyncError("usage", repr(redact(origin)), "it is not an origin", _AN_ORIGIN)


def _is_a_known_host(machine: Machine, host: str) -> bool:
    """Whether a word with no dot is the host of an origin that memsync may have printed."""
    for each in (machine, *stores(machine).values()):
        with suppress(MemsyncError), opened(each, dry_run=True, migrated=False) as (device, store):
            if any(origin.startswith(f"{host}/") for origin in _origins(_survey(device, store), store.meta)):
                return True
    return False


def _origins(survey: Survey, meta: Meta) -> set[str]:
    here = (place.repository for place in survey.places)
    return {name for each in (meta.repository(*meta.keys), *here) for name in (*each.origins, *each.remotes)}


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
    typed = layout.shorten(os.path.abspath(given))  # Where it is a link here, it may be the real path elsewhere.
    return Target(DIRECTORY, short, real, aliases=(typed,) if typed != short and typed[0] == "~" else ())


def covered_places(survey: Survey, target: Target) -> list[Place]:
    """The projects on this device that a target covers, by path, key or origin."""
    if target.kind == ORIGIN:
        return [place for place in survey.places if target.covers_any(place.repository)]
    inside = [p for p in survey.places if target.covers(p.seen.path) or target.covers(p.key)]
    origins = {origin for place in inside for origin in place.repository.origins}
    return [p for p in survey.places if p in inside or (p.is_private and origins & set(p.repository.origins))]


def say_if_nothing_is_covered(device: Device, store: Store, target: Target) -> None:
    """A rule may be meant for projects to come, but a slip looks the same."""
    if target.kind == DIRECTORY and not os.path.isdir(target.directory):
        return
    survey = _survey(device, store)
    if target.kind == DIRECTORY:
        is_covered = covered_places(survey, target) or any(map(target.covers, store.meta.keys))
        if not (is_covered or any(map(is_checkout, directories_below([target.directory])))):
            device.findings.notice(Problem("covers-nothing", target.name, "there is no project at or below it yet"))
        return
    origins = _origins(survey, store.meta)
    if not any(map(target.covers, origins)):
        starts = {origin.rsplit("/", cut)[0] for origin in origins for cut in range(origin.count("/"))}
        near = get_close_matches(target.name, sorted(starts), 1, 0.5)
        remedy = f"Check the spelling: the nearest is {near[0]}." if near else "Check the spelling."
        cause = "no project here has such an origin, so the rule covers nothing yet"
        device.findings.notice(Problem("covers-nothing", target.name, cause, remedy))


def _survey(device: Device, store: Store) -> Survey:
    """Also before `migrate`, which is what records Claude Code's config directory."""
    if not device.config.migrated:
        device = Device(device.machine, dry_run=True)
        device.cover_claude_dir()
    return Survey(device, store)


def sent_key(survey: Survey, place: Place) -> str | None:
    """The key under which the remote has a project that is kept out here, if it has."""
    sent, origins = survey.placer.sent(), usual(place.repository.origins)
    if key := sent.keys.get(fold(place.key or own_key(place.natural, sent))):
        return key
    return next((key for key in sent.keys.values() if origins & usual(sent.origins(key))), None) if origins else None


def sent_before(
    survey: Survey, places: Iterable[Place], targets: Sequence[Target], when: str = "it was ignored"
) -> list[Problem]:
    """A notice for each project that had been sent: of some that are kept out here, and of all that targets cover."""
    sent = survey.placer.sent()
    keys = {key for place in places if place.is_private and (key := sent_key(survey, place))}
    for target in targets:
        for key in sent.keys.values():
            if any(map(target.covers, sent.origins(key) if target.kind == ORIGIN else [key])):
                keys.add(key)
    cause = f"it was sent before {when}, so the remote and its history keep its name, address and notes"
    return [
        Problem("history", key, cause, f"To remove them everywhere: `memsync purge {quote(key)}`.")
        for key in sorted(keys)
    ]
