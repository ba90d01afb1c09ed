"""`ignore` and `unignore`: choosing what syncs."""

import os
from collections.abc import Callable
from dataclasses import replace

from memsync.checkouts.roots import project_of
from memsync.commands.projects.rules import Target, covered_places, say_if_nothing_is_covered, sent_before, target_of
from memsync.config import Machine, StrPath
from memsync.device.device import Device
from memsync.device.names import DEFAULT
from memsync.device.opening import opened
from memsync.device.settings import load_config
from memsync.device.stores import other_stores
from memsync.errors import MemsyncError
from memsync.keys.meta import Meta
from memsync.keys.names import fold, folder_of
from memsync.keys.origins import spellings, usual
from memsync.keys.rules import DIRECTORY, ELSEWHERE, IGNORE, MOVED, ORIGIN, PROJECT, Match, Rule
from memsync.layout import Layout, is_within
from memsync.projects.placement import Why, excluding_rules
from memsync.projects.rules import Rulebook, give, given_file, read_scope
from memsync.projects.scope import Scope
from memsync.projects.survey import Survey
from memsync.reports import Problem, SyncReport
from memsync.round.options import Options
from memsync.round.steps import Round, run_round
from memsync.store.repository import Store
from memsync.wording import quote

_Change = Callable[[Device, Store], None]


def _with_scope(machine: Machine, change: _Change, options: Options, act: Callable[[Round], None]) -> SyncReport:
    """Change what syncs and, unless `migrate` is still to come, act on it."""
    if load_config(Layout(machine)).migrated:
        return run_round(machine, options, act, before=change)
    with opened(machine, migrated=False) as (device, store):
        change(device, store)
        return SyncReport(notices=device.findings.notices)


def ignore(
    machine: Machine,
    directory: StrPath | None = None,
    *,
    origin: str | None = None,
    here: bool = False,
    offline: bool = False,
) -> SyncReport:
    """Keep every project at or below a directory, or an origin, off the store. Adopted ones get their notes back.

    The rule is sent to every device, unless it is only for `here`. `offline` leaves that to the next round.
    """
    target = target_of(machine, directory, origin)

    def add(device: Device, store: Store) -> None:
        say_if_nothing_is_covered(device, store, target)
        if here and target.kind == ORIGIN:
            device.configure(ignore_origins=tuple(dict.fromkeys((*device.config.ignore_origins, *target.names))))
        elif here:
            device.configure(ignore=tuple(dict.fromkeys((*device.config.ignore, target.name))))
        else:
            rule = target.rule(device, store, IGNORE)
            give(device, [rule], directories={rule.id: target.name} if target.directory else {})
        device.findings.notice(_ignored(device, target, here=here))

    def say_what_was_sent(round: Round) -> None:
        for notice in sent_before(round.projects.survey, covered_places(round.projects.survey, target), [target]):
            round.device.findings.notice(notice)

    report = _with_scope(machine, add, Options(fetch=not (here or offline)), say_what_was_sent)
    # The rule holds here already, so a remote that is away leaves nothing undone.
    later = "The rule holds here, and the next sync that works takes it to the other devices."
    away = [problem for problem in report.problems if problem.stops == "remote"]
    return replace(
        report,
        problems=tuple(problem for problem in report.problems if problem not in away),
        notices=(*report.notices, *(replace(problem, remedy=later) for problem in away)),
    )


def _ignored(device: Device, target: Target, *, here: bool) -> Problem:
    layout, name = device.layout, device.machine.store
    if name not in (None, DEFAULT) and not device.config.migrated:
        cause = f"the rule is only for the store {name}, which is not set up here, and the other stores go on syncing"
        return Problem("ignored", target.name, cause, "Check the store's name, or leave out --store.")
    store = f"the {name or DEFAULT} store" if other_stores(layout) else "this store"
    cause = f"no project at or below it will be synced to {store} from {'this machine' if here else 'any machine'}"
    remedy = ""
    if target.directory and not os.path.isdir(target.directory):
        remedy = "There is no such directory now: check the path."
    elif target.directory and not is_within(project := project_of(target.directory), target.directory):
        outer = layout.shorten(project)
        remedy = f"Claude Code keeps its memory with {outer}, which still syncs: `memsync ignore {quote(outer)}`."
    return Problem("ignored", target.name, cause, remedy)


def unignore(
    machine: Machine, directory: StrPath | None = None, *, origin: str | None = None, here: bool = False
) -> SyncReport:
    """Let the projects at or below a directory or an origin sync, with whatever they learnt meanwhile.

    It lifts the rule on every device. With `here`, it removes only this device's own entry.
    """
    target = target_of(machine, directory, origin)
    lifted: list[bool] = []

    def lift(device: Device, store: Store) -> None:
        rules = [] if here else _lifted(Survey(device, store), store.meta, target)
        config = device.config
        ignored = tuple(path for path in config.ignore if fold(_short(device, path)) != fold(target.name))
        origins = tuple(name for name in config.ignore_origins if name not in target.names)
        after = Rulebook(given_file(device).value, {**store.meta.records, **{rule.path: rule.record for rule in rules}})
        scope = read_scope(device.layout, config._replace(ignore=ignored, ignore_origins=origins), after)
        is_lifted = bool(rules) or (ignored, origins) != (config.ignore, config.ignore_origins)
        _refuse_if_inside_another(scope, target, here=here, is_lifted=is_lifted or any(lifted))
        device.configure(ignore=ignored, ignore_origins=origins)
        give(device, rules)
        if config.only and target.directory and not _claims(scope, target):
            device.configure(only=(*config.only, target.name))
        is_released = target.kind == DIRECTORY and _release(device, store, target)
        lifted.append(is_released or bool(rules) or device.config != config)

    def say(device: Device, store: Store) -> None:
        cause = "the projects at or below it may sync" if any(lifted) else "it was not ignored"
        survey = Survey(device, store)
        places = [place for place in covered_places(survey, target) if not survey.is_anothers(place)]
        left = {place.exclusion.rule for place in places if place.exclusion}
        remedy = f"Still kept out, until each rule is lifted: {'; '.join(sorted(left))}." if left else ""
        device.findings.notice(Problem("unignored", target.name, cause, remedy))

    def before(device: Device, store: Store) -> None:
        lift(device, store)
        if not device.config.migrated:
            say(device, store)

    def with_the_news(round: Round) -> None:
        """The rule may be one that has only now been fetched."""
        lift(round.device, round.store)
        say(round.device, round.store)

    return _with_scope(machine, before, Options(), with_the_news)


def _claims(scope: Scope, target: Target) -> list[Match]:
    return [match for match in target.matches(scope) if scope.is_ours(match.rule)]


def _release(device: Device, store: Store, target: Target) -> bool:
    """Let the project in just that directory sync, if all that keeps it here is what is unknown or only likely."""
    survey, released = Survey(device, store), False
    if os.path.isdir(target.directory):
        survey.place(project_of(target.directory))
    for place in (place for place in survey.places if fold(place.seen.path) == fold(target.name)):
        freed = survey.placer.decide(place.seen, place.remembered._replace(released=True))
        if (place.is_private or place.placement.spared) and not freed.exclusion:
            place.remembered, released = freed.remembered, True
    if released:
        survey.save()
    return released


def _short(device: Device, path: str) -> str:
    return device.layout.shorten(device.layout.expand(path))


def _lifted(survey: Survey, meta: Meta, target: Target) -> list[Rule]:
    """The rules that were given for a target, lifted, and those that only imply it, sparing it."""
    book, taken_here = survey.placer.book, {rule.id for rule in survey.scope.takes_of_others}
    folders = [folder_of(target.name)] if target.kind == DIRECTORY else []
    if target.directory and (key := survey.place(target.directory).key):
        folders.append(folder_of(key))
    known = [*(place.repository for place in survey.places), *map(meta.repository, meta.keys)]
    repositories = [each for each in known if target.kind == ORIGIN and any(map(target.covers, each.origins))]
    changed = []
    for rule in (*book.in_force(IGNORE), *book.in_force(ELSEWHERE)):
        names = [name for each in target.names for name in (spellings(each) if target.kind == ORIGIN else [each])]
        digests = {rule.digest(target.kind, name) for name in names}
        is_named = digests & rule.names or any(rule.has(PROJECT, folder) for folder in folders)
        if is_named and rule.id not in taken_here:
            changed.append(rule._replace(lifted=True))
        elif implied := digests & rule.implied - rule.spared:
            copies = Rule(rule.id, rule.effect, rule.kind, rule.salt, frozenset())
            for repository in repositories:
                copies = copies.implying_copies(repository).implying(MOVED, usual(repository.origins))
            changed.append(rule._replace(spared=rule.spared | implied | copies.implied & rule.implied))
    return changed


def _refuse_if_inside_another(scope: Scope, target: Target, *, here: bool, is_lifted: bool) -> None:
    binding = (each for each in excluding_rules(target.matches(scope), _claims(scope, target), scope) if each.binds)
    exclusion = next(binding, None)
    if not (exclusion and (match := exclusion.match) and match.is_direct):
        return
    if exclusion.why is Why.ELSEWHERE and exclusion.store:
        if is_lifted:
            return
        remedy = f"To keep it off that store too, run `memsync ignore {target.argument}`."
        raise MemsyncError("usage", target.name, exclusion.rule, remedy)
    if here and exclusion.why is not Why.HERE:  # The entry can go, though a rule for every device stays.
        return
    outer = Target(match.kind, match.name).argument
    remedy = f"Run `memsync unignore {outer}`, after ignoring whatever else in it must stay here."
    raise MemsyncError("usage", target.name, f"it is inside {match.name}, which is ignored", remedy)
