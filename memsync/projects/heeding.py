"""What `meta/rules/` lacks: the rules given here, the origins found under each, and other stores' claims."""

from collections import defaultdict
from collections.abc import Iterator

from memsync.checkouts.clones import cloned_from
from memsync.checkouts.repository import origin_of
from memsync.device.device import Device
from memsync.keys.meta import Records
from memsync.keys.names import folder_of
from memsync.keys.rules import DIRECTORY, ELSEWHERE, ORIGIN, PROJECT, TAKE, Rule, united
from memsync.projects.survey import Survey
from memsync.store.repository import Store
from memsync.store.trees import META


def unrecorded_rules(device: Device, store: Store, survey: Survey) -> Records:
    """The records to write."""
    book = survey.scope.book
    rules = united(book.rules, _guards(survey))
    if not rules:
        return {}
    for id, digests in _implied(store, survey).items():
        if id in rules and not digests <= rules[id].implied:
            rules[id] = rules[id]._replace(implied=rules[id].implied | digests)
    for id, clone in _local_clones(device, survey):
        if id in rules and rules[id].effect != TAKE:  # The next project at that path must not be sent to this store.
            rules[id] = rules[id].implying(DIRECTORY, [clone])
    changed = [rule for id, rule in rules.items() if rule != book.recorded.get(id)]
    return {rule.path: {**store.meta.records.get(rule.path, {}), **rule.record} for rule in changed}


def _guards(survey: Survey) -> dict[str, Rule]:
    """Copies of the rules of the machine's other stores, for the devices that have only this one.

    A store that takes only some projects is told of no more than it must be, as it may be an employer's.
    """
    scope, takes = survey.scope, survey.scope.takes_of_others
    if takes and scope.is_limited:
        contested = [place for place in survey.places if scope.claims(place.seen.matches)]
        winners = {match.rule for place in contested if place.seen.exclusion for match in place.seen.matches}
        takes = [rule for rule in takes if rule in winners]
    return {rule.id: rule._replace(effect=ELSEWHERE) for rule in takes}


def _implied(store: Store, survey: Survey) -> dict[str, set[str]]:
    """By rule, the digests of what it covers through a project here or in the store."""
    scope, meta = survey.scope, store.meta

    def through_the_store() -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for key in meta.keys:
            for match in scope.matches(key, None, [folder_of(key)]):
                if match.is_direct:
                    found.setdefault(match.rule.id, set()).update(
                        match.rule.digest(ORIGIN, o) for o in meta.origins(key)
                    )
        return found

    version = (store.snapshot.folders.get(META), scope.digests, sorted(scope.book.rules))
    implied = defaultdict(set, store.cache.memo("meta", "implied", version, through_the_store))
    for place in survey.places:
        for match in place.seen.matches:
            rule = match.rule
            if match.is_direct and match.kind != ORIGIN and place.seen.any_origin:
                implied[rule.id] = implied[rule.id] | {rule.digest(ORIGIN, place.seen.any_origin)}
            if match.is_direct and match.kind == PROJECT and place.directory:  # Its key may be lost, but not its path.
                implied[rule.id] = implied[rule.id] | {rule.digest(DIRECTORY, place.id)}
    return implied


def _local_clones(device: Device, survey: Survey) -> Iterator[tuple[str, str]]:
    """Each rule that covers the directory that a checkout was cloned from and not the checkout, with its path."""
    for place in survey.places:
        seen = place.seen
        if seen.is_checkout and not seen.any_origin and (source := cloned_from(place.directory, device.cache)):
            matches = survey.scope.matches(device.layout.shorten(source), origin_of(source, device.cache))
            for id in {match.rule.id for match in matches} - {match.rule.id for match in seen.matches}:
                yield id, place.id
