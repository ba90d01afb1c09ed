"""Which checkouts, on which devices, are one project."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, count
from typing import NamedTuple

from memsync.keys.meta import APART, JOINED, Meta, Records
from memsync.keys.names import fold, with_repository
from memsync.keys.origins import Repository, different_repositories, repository_name, usual


class Checkout(NamedTuple):
    """A directory's key and repository."""

    key: str
    repository: Repository = Repository()

    @property
    def origins(self) -> set[str]:
        """Its origin's spellings, as they compare."""
        return usual(self.repository.origins)


def projects_by_origin(meta: Meta) -> dict[str, set[str]]:
    """For each origin, as it compares, the folded keys whose folders hold a project of it."""
    projects = defaultdict(set)
    for key in meta.keys:
        for origin in usual(meta.origins(key)):
            projects[origin].add(meta.owner(key))
    return dict(projects)


def _holdings(meta: Meta, but: str | None = None) -> list[set[str]]:
    """Each device's folded keys. A key that no device lists came from an ephemeral machine, and stands for it."""
    unlisted = meta.keys.keys() - set().union(*meta.devices.values())
    return [keys for device, keys in meta.devices.items() if device != but] + [{key} for key in unlisted]


def _keys_for(checkout: Checkout) -> Iterator[str]:
    """A checkout's natural key, and then that with each suffix which may tell it from another repository there."""
    key, (origins, _, roots) = checkout
    names = [*map(repository_name, origins[:1]), *("-".join(origin.split("/")[-2:]) for origin in origins[:1])]
    yield key
    yield from (with_repository(key, name) for name in (*names, *(root[:8] for root in roots[:1])))
    yield from (with_repository(key, str(number)) for number in count(2))


def own_key(checkout: Checkout, meta: Meta) -> str:
    """A checkout's natural key, with a suffix if another repository already has it."""
    return next(
        meta.spelling(key) for key in _keys_for(checkout) if not meta.is_another_repository(key, checkout.repository)
    )


def assign_keys(new: Sequence[Checkout], present: Collection[Checkout], meta: Meta, device: str) -> list[str]:
    """The keys of a device's new checkouts, given the ones it already has."""
    by_origin = projects_by_origin(meta)
    elsewhere = {meta.owner(key) for keys in _holdings(meta, but=device) for key in keys}
    copies = Counter(origin for checkout in (*new, *present) for origin in checkout.origins)
    keys, first = [], dict[str, Repository]()
    for checkout in new:
        key = own_key(checkout, meta)
        # Two directories whose names differ only in case have one key.
        if different_repositories(first.setdefault(fold(key), checkout.repository), checkout.repository):
            key = _next_key(Checkout(key, checkout.repository), meta)
        keys.append(key)
    taken = {meta.owner(key) for key in (*keys, *(checkout.key for checkout in present))}
    for position, checkout in enumerate(new):
        if all(copies[origin] == 1 for origin in checkout.origins) and fold(keys[position]) not in meta.keys:
            matches = {key for origin in checkout.origins for key in by_origin.get(origin, ())} & elsewhere
            if len(matches) == 1 and not matches & taken:
                keys[position] = meta.spelling(min(matches))
                taken |= matches
    return keys


def _next_key(checkout: Checkout, meta: Meta) -> str:
    others = (key for key in _keys_for(checkout) if key != checkout.key)
    return next(key for key in others if not meta.is_another_repository(key, checkout.repository))


def unmatched(checkout: Checkout, meta: Meta, device: str) -> list[str]:
    """The projects of other devices that have the origin of a checkout which starts a new project."""
    if not checkout.origins or fold(checkout.key) in meta.keys:
        return []
    keys = {key for keys in _holdings(meta, but=device) for key in keys}
    return sorted({meta.spelling(meta.owner(key)) for key in keys if checkout.origins & usual(meta.origins(key))})


def automatic_links(meta: Meta) -> Records:
    """Links for each repository that devices adopted under different keys before they met."""
    links: Records = {}
    for _, owners in sorted(projects_by_origin(meta).items()):
        if len(owners) == 1:
            continue
        used = [owners & {meta.owner(key) for key in keys} for keys in _holdings(meta)]
        single = set().union(*used) - set().union(*(projects for projects in used if len(projects) > 1))
        for one, other in combinations(sorted(single), 2):
            both = meta.group(one) | meta.group(other)
            parted = any(link.state == APART and {link.first, link.second} <= both for link in meta.links)
            if meta.owner(one) != meta.owner(other) and not parted:
                link = meta.with_link(one, other, JOINED)
                links.update(link)
                meta = meta.updated(link)
    return links


def late_clashes(base: Meta, ours: Meta, theirs: Meta) -> dict[str, str]:
    """New keys for our unsent projects whose key the remote has for a different repository."""
    return {
        key: _next_key(Checkout(ours.spelling(key), ours.repository(*ours.group(key))), theirs)
        for key in (ours.keys.keys() & theirs.keys.keys()) - base.keys.keys()
        if theirs.is_another_repository(key, ours.repository(*ours.group(key)))
    }


def parting_links(key: str, others: Collection[str], meta: Meta) -> Records:
    """The links that part a key from other keys, and keep those together."""
    rest = sorted(set(others) - {fold(key)})
    links: Records = {}
    for other in rest:
        links.update(meta.with_link(key, other, APART))
    for other in rest[1:]:
        links.update(meta.with_link(rest[0], other, JOINED))
    return links
