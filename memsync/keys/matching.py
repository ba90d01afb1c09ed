"""Which checkouts, on which devices, are one project."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import combinations
from typing import NamedTuple

from memsync.keys.meta import APART, JOINED, Meta, Records
from memsync.keys.names import fold, with_repository
from memsync.keys.origins import different_repositories, repository_name


class Checkout(NamedTuple):
    """A directory's key and normalized origin."""

    key: str
    origin: str | None


def _projects_by_origin(meta: Meta) -> dict[str, set[str]]:
    projects = defaultdict(set)
    for key in meta.keys:
        for origin in meta.origins(key):
            projects[origin].add(meta.owner(key))
    return projects


def _holdings(meta: Meta, but: str | None = None) -> list[set[str]]:
    """Each device's folded keys. A key that no device lists came from an ephemeral machine, and stands for it."""
    unlisted = meta.keys.keys() - set().union(*meta.devices.values())
    return [keys for device, keys in meta.devices.items() if device != but] + [{key} for key in unlisted]


def own_key(checkout: Checkout, meta: Meta) -> str:
    """A checkout's natural key, with a suffix if another repository already has it."""
    key, origin = checkout
    if origin and different_repositories(meta.origins(key), [origin]):
        key = with_repository(key, repository_name(origin))
    return meta.spelling(key)


def assign_keys(new: Sequence[Checkout], present: Collection[Checkout], meta: Meta, device: str) -> list[str]:
    """The keys of a device's new checkouts, given the ones it already has."""
    by_origin = _projects_by_origin(meta)
    elsewhere = {meta.owner(key) for keys in _holdings(meta, but=device) for key in keys}
    copies = Counter(checkout.origin for checkout in (*new, *present))
    keys, first_origins = [], dict[str, str]()
    for checkout in new:
        key, origin = own_key(checkout, meta), checkout.origin
        # Two directories whose names differ only in case have one key.
        if origin and different_repositories([first_origins.setdefault(fold(key), origin)], [origin]):
            key = with_repository(key, repository_name(origin))
        keys.append(key)
    taken = {meta.owner(key) for key in (*keys, *(checkout.key for checkout in present))}
    for position, (_, origin) in enumerate(new):
        if origin and copies[origin] == 1 and fold(keys[position]) not in meta.keys:
            matches = by_origin.get(origin, set()) & elsewhere
            if len(matches) == 1 and not matches & taken:
                keys[position] = meta.spelling(min(matches))
                taken |= matches
    return keys


def unmatched(checkout: Checkout, meta: Meta, device: str) -> list[str]:
    """The projects of other devices that have the origin of a checkout which starts a new project."""
    if not checkout.origin or fold(checkout.key) in meta.keys:
        return []
    keys = {key for keys in _holdings(meta, but=device) for key in keys}
    return sorted({meta.spelling(meta.owner(key)) for key in keys if checkout.origin in meta.origins(key)})


def automatic_links(meta: Meta) -> Records:
    """Links for each repository that devices adopted under different keys before they met."""
    links: Records = {}
    for _, owners in sorted(_projects_by_origin(meta).items()):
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
        key: with_repository(ours.spelling(key), repository_name(min(ours.origins(key))))
        for key in (ours.keys.keys() & theirs.keys.keys()) - base.keys.keys()
        if different_repositories(ours.origins(key), theirs.origins(key))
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
