"""What `meta/rules/` lacks: the rules given here, what has been found under each, and other stores' claims."""

from collections.abc import Iterator

from memsync.device.device import Device
from memsync.history.commit import publish
from memsync.keys.matching import own_key
from memsync.keys.meta import Meta
from memsync.keys.names import fold, folder_of
from memsync.keys.origins import usual
from memsync.keys.rules import DIRECTORY, ELSEWHERE, IGNORE, MOVED, ORIGIN, PROJECT, TAKE, Evidence, Rule, united
from memsync.projects.places import Place
from memsync.projects.scope import Scope
from memsync.projects.survey import Survey
from memsync.store.layout import RULES_FORMAT, raised, with_marker, with_records
from memsync.store.repository import Store
from memsync.store.trees import META


def record_new_rules(device: Device, store: Store, survey: Survey) -> bool:
    """Commit what the rules lack, and say whether there was anything.

    A store with a rule raises its format, so that a release which would not obey stops sending.
    """
    book = survey.placer.book
    rules = united(book.rules, _guards(survey))
    if not rules:
        return False
    for id, digests in _found_in_the_store(store, survey).items():
        rules[id] = rules[id]._replace(implied=rules[id].implied | digests)
    for place in (*survey.places, *survey.unused_checkouts()):
        for grown in _found_here(survey, place, store.meta):
            if grown.id in rules:
                rules[grown.id] = rules[grown.id]._replace(implied=rules[grown.id].implied | grown.implied)
    changed = [rule for id, rule in rules.items() if rule != book.recorded.get(id)]
    records = {rule.path: {**store.meta.records.get(rule.path, {}), **rule.record} for rule in changed}
    snapshot, marker = with_records(store.trees, store.snapshot, records), store.marker(store.snapshot) or {}
    if any(not rule.lifted for rule in rules.values()) and raised(marker, RULES_FORMAT) != marker:
        snapshot = with_marker(store.trees, snapshot, raised(marker, RULES_FORMAT))
    return snapshot is not store.snapshot and publish(device, store, snapshot, "set rules")


def _guards(survey: Survey) -> dict[str, Rule]:
    """Copies of the rules of the machine's other stores, for the devices that have only this one.

    A store that takes only some projects is told of no more than it must be, as it may be an employer's.
    """
    scope, takes = survey.scope, survey.scope.takes_of_others
    if takes and scope.is_limited:
        contested = [place.placement for place in survey.places if place.placement.claims and place.is_private]
        winners = {match.rule.id for placement in contested for match in placement.matches}
        takes = [rule for rule in takes if rule.id in winners]
    return {rule.id: rule._replace(effect=ELSEWHERE) for rule in takes}


def _found_in_the_store(store: Store, survey: Survey) -> dict[str, frozenset[str]]:
    """By `ignore` rule, the digests of the repositories of the store's projects that it names."""
    scope, meta = survey.scope.shared, store.meta

    def find() -> dict[str, frozenset[str]]:
        found: dict[str, Rule] = {}
        for key in meta.keys:
            for match in scope.covering(DIRECTORY, [key]) + scope.covering(PROJECT, [folder_of(key)]):
                if match.is_direct and match.rule.effect == IGNORE:
                    rule = found.get(match.rule.id, match.rule)
                    found[rule.id] = rule.implying_copies(meta.repository(*meta.group(key)))
        return {id: rule.implied for id, rule in found.items()}

    version = (store.snapshot.folders.get(META), sorted(rule.id for rule in scope.sources if not rule.lifted))
    return store.cache.memo("meta", "copies", version, find)


def _found_here(survey: Survey, place: Place, meta: Meta) -> Iterator[Rule]:
    """Each rule that covers a place, grown to cover the same project wherever else it is."""
    scope, repository = survey.scope, place.repository
    for match in place.placement.matches:
        rule = match.rule
        if not match.is_direct or match.evidence is Evidence.LIKELY or not _speaks_for_here(rule, scope):
            continue
        yield rule.implying_copies(repository)
        if match.kind == PROJECT and _has_its_path_alone(place, meta):  # Its key may be lost, but not its path.
            yield rule.implying(DIRECTORY, [place.id])
        if rule.kind == DIRECTORY and rule.effect == TAKE and not scope.is_ours(rule) and place.is_private:
            key = place.key or own_key(place.natural, meta)
            folders = [folder_of(key)] if fold(key) in meta.keys else []
            yield rule.implying(MOVED, (*folders, *usual(repository.origins)))
    if (source := place.seen.cloned_from) and not repository.origins:
        covering = {match.rule.id for match in place.placement.matches if match.evidence is not Evidence.LIKELY}
        for match in survey.placer.place(source).placement.matches:
            if match.rule.id not in covering and not scope.is_ours(match.rule):
                yield match.rule.implying(DIRECTORY, [place.id])


def _has_its_path_alone(place: Place, meta: Meta) -> bool:
    """Whether no other project of the store is at a place's path, on another device."""
    path, own = fold(place.id), meta.group(place.key or place.id)
    return bool(place.directory) and all(key in own for key in meta.keys if key.partition("#")[0] == path)


def _speaks_for_here(rule: Rule, scope: Scope) -> bool:
    """A named store's directory says nothing of what is in that directory on a device that has not accepted it."""
    return rule.effect == IGNORE or rule.kind == ORIGIN or (rule.effect == TAKE and scope.sources[rule].is_own)
