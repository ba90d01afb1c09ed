"""Pure: where a project's notes belong. Whatever puts text in a commit asks `placement`.

A project is sent to a store unless one of these keeps it out. `_exclusions` gives them in this order.

1. A rule covers it: an `ignore`, a purge, or another store's claim that is more exact than this store's.
2. Its pointer leads to another store.
3. The store takes only some projects, and no rule that was accepted on this device gives it this one.
4. It has not been sent yet, and what would decide cannot be told.
5. memsync is uninstalled.

A rule also covers copies of the repositories found under it (`Rule.implying_copies`). A fork counts if one of its
remotes is covered, or if it has the same first commit and name. To have no origin is known, so it is no case of 4.
"""

from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import chain
from typing import NamedTuple

from memsync.device.names import DEFAULT
from memsync.device.state import Remembered
from memsync.keys.matching import Checkout
from memsync.keys.meta import Meta
from memsync.keys.names import fold, folder_of, natural_key
from memsync.keys.origins import Repository, repository_name, usual
from memsync.keys.rules import (
    DIRECTORY,
    ELSEWHERE,
    FLAT,
    IGNORE,
    MOVED,
    ORIGIN,
    PROJECT,
    ROOT,
    Evidence,
    Match,
    root_names,
)
from memsync.projects.scope import Scope
from memsync.projects.sighting import Sighting


class Policy(NamedTuple):
    """All that `placement` knows of the device."""

    device: str = ""  # Its id.
    takes_projects: bool = True  # Not after `uninstall`.
    # A guest is a machine that may vanish. It has no record in the store, and its pointers may be its host's.
    is_guest: bool = False
    has_remote: bool = False
    has_met_remote: bool = False
    is_migrating: bool = False  # The person is running `migrate`, which is their yes to what a rule would take.
    sent: Meta = Meta({})  # As far as it is known to have left this device.


class Why(Enum):
    """Why a project is kept off a store."""

    HERE = "here"  # An entry in `config.toml`.
    IGNORED = "ignored"
    PURGED = "purged"
    ELSEWHERE = "elsewhere"  # Another store takes it.
    UNTAKEN = "untaken"  # This store takes only some projects.
    WAITS = "waits"  # A rule gives it to this store, once `migrate` is run here.
    UNKNOWN = "unknown"
    UNINSTALLED = "uninstalled"


class Exclusion(NamedTuple):
    """What keeps a project off a store. Unless it `binds`, a project that this device already sends goes on."""

    why: Why
    binds: bool = True
    match: Match | None = None
    store: str | None = None  # The other store whose rule it is, if that store is on this machine.
    unknown: str = ""  # What could not be told.

    @property
    def rule(self) -> str:
        """The rule in words. Only its digest is stored, so this is the name that it was found to cover."""
        match, store = self.match, f"the store {self.store}" if self.store else "a named store not on this machine"
        if match is None:
            return _WITHOUT_A_RULE.get(self.why, self.unknown)
        if match.kind == ROOT:
            return "it has the first commit of a repository that is kept out"
        if match.rule.kind == PROJECT:
            return f"it has the origin of a purged project, {match.name}" if match.kind == ORIGIN else "purge"
        if match.kind == MOVED:
            return f"it has moved to {store}"
        if match.kind == DIRECTORY and not match.is_direct:
            return "it was cloned from a directory that is kept out"
        name = {ORIGIN: f"--origin {match.name}", FLAT: match.name.replace("~-", "~/", 1)}.get(match.kind, match.name)
        if self.why is Why.ELSEWHERE:
            return f"{name} belongs to {store}"
        if not match.is_direct:
            return f"an ignored checkout has the same origin, {match.name}"
        return f"ignore {'--here ' * (self.why is Why.HERE)}{name}"


_NO_ORIGIN = "its origin cannot be told"
_WITHOUT_A_RULE = {
    Why.ELSEWHERE: "another store has it",
    Why.UNTAKEN: "no --only or --origin covers it",
    Why.WAITS: "it waits for `migrate` on this machine",
    Why.UNINSTALLED: "memsync is uninstalled",
}


class Placement(NamedTuple):
    """The answer for one project."""

    exclusion: Exclusion | None  # None means that it syncs with this store.
    remembered: Remembered  # What to remember of it from now on, with its key.
    matches: Sequence[Match] = ()  # Every rule that covers it.
    claims: Sequence[Match] = ()  # Those by which this store takes it.
    spared: Exclusion | None = None  # What would keep it out, if it were new.
    copied_from: str | None = None  # The key of the project that its pointer leads to, if that is another project.


def placement(seen: Sighting, kept: Remembered, scope: Scope, meta: Meta, policy: Policy) -> Placement:
    """Which project a directory is, and whether this store may have its notes."""
    kept, copied_from = _identified(seen, kept, scope, meta, policy)
    seen = seen._replace(points_at=None) if copied_from else seen
    matches = _matches(seen, kept, scope, meta) if scope else []
    claims = [match for match in matches if _takes(match, kept, scope, policy)]
    found = list(_exclusions(seen, kept, matches, claims, scope, meta, policy))
    binding = [each for each in found if each.binds or not _goes_on(each, seen, kept, policy)]
    exclusion = next(iter(binding), None)
    spared = None if exclusion or kept.released else next(iter(found), None)
    return Placement(exclusion, _with_evidence(seen, kept, exclusion), matches, claims, spared, copied_from)


def natural(seen: Sighting) -> Checkout:
    """The key that a directory's path gives it, with its repository."""
    repository = seen.repository or Repository()
    return Checkout(natural_key(seen.path, repository.origin and repository_name(repository.origin)), repository)


def _identified(
    seen: Sighting, kept: Remembered, scope: Scope, meta: Meta, policy: Policy
) -> tuple[Remembered, str | None]:
    """What is remembered, once a new pointer or another repository at the path has overruled it.

    With it comes the key that the pointer leads to, if the pointer is not to be believed.
    """
    folder, repository = seen.points_at, seen.repository or Repository()
    if policy.is_guest and not policy.has_met_remote:
        return kept, None
    if folder and folder != kept.pointed:
        own = filter(None, (kept.key, None if folder == kept.borrowed else natural(seen).key))
        matching = next((key for key in own if folder in (meta.folder(key), folder_of(key))), None)
        key = matching or meta.key_of(folder)
        if key and not matching and (folder == kept.borrowed or _is_copied_pointer(seen, kept, key, scope, meta)):
            return (kept, None) if policy.is_guest else (kept._replace(borrowed=folder), key)  # A host judges its own.
        return kept._replace(key=key and meta.spelling(key), pointed=key and folder), None
    if not folder and _was_replaced(seen, kept):
        return kept._replace(key=None, pointed=None), None
    if not kept.key:
        return kept, None
    # A project with no note has not laid claim to its key, and another device may have taken it since.
    has_claimed = fold(kept.key) in meta.devices.get(policy.device, ())
    is_a_copy = any(not meta.is_another_repository(kept.key, other) for other in seen.sharers if other.origins)
    if folder and (policy.is_guest or (has_claimed and not is_a_copy)):  # At most, the repository was renamed.
        return kept, None
    if not meta.is_another_repository(kept.key, repository):
        return kept, None
    if not folder:
        return kept._replace(key=None, pointed=None), None
    return kept._replace(key=None, pointed=None, borrowed=folder), kept.key


def _was_replaced(seen: Sighting, kept: Remembered) -> bool:
    """Whether a directory has lost both its pointer and all that told its repository from others."""
    last, now = kept.repository, seen.repository
    if not (kept.pointed and last and now and any(last)) or seen.pointer.broken or seen.root_is_pending:
        return False
    return set(chain(*last)).isdisjoint(chain(*now))


def _is_copied_pointer(seen: Sighting, kept: Remembered, key: str, scope: Scope, meta: Meta) -> bool:
    """Whether a pointer that memsync did not write came from another project, and not with this one's own move."""
    repository, origins = seen.repository or Repository(), meta.origins(key)
    if usual(repository.origins) & usual(origins):
        return False
    if meta.is_another_repository(key, repository):
        return True
    own, its = ({match.rule.id for match in scope.covering(DIRECTORY, [path])} for path in (seen.path, key))
    return seen.pointer_has_stayed and bool(repository.origins or origins or kept.key or seen.has_native or own != its)


def _matches(seen: Sighting, kept: Remembered, scope: Scope, meta: Meta) -> list[Match]:
    """Every rule for a project: by its path, its key, its folder in the store, and its repository now and before."""
    key, last = kept.key, kept.repository or Repository()
    present = seen.repository or (Repository() if kept.kept_out else last)
    folders = list(filter(None, (folder_of(key or seen.path), seen.points_at)))
    found = scope.covering(DIRECTORY, filter(None, (seen.path, key))) + scope.covering(PROJECT, folders)
    found += scope.covering(DIRECTORY, seen.other_paths, Evidence.REMOTE)
    found += scope.covering(ORIGIN, present.origins) + scope.covering(ORIGIN, present.remotes, Evidence.REMOTE)
    if not kept.released:
        past = meta.repository(key) if key else Repository()
        past = past.united(last) if kept.kept_out else past
        found += scope.covering(ORIGIN, (*past.origins, *past.remotes), Evidence.LIKELY)
        found += scope.covering(ROOT, (*root_names(present), *root_names(past)), Evidence.LIKELY)
        found += scope.covering(MOVED, (*folders, *usual((*present.origins, *past.origins))), Evidence.LIKELY)
    if seen.native_name:  # Its path is a guess, which may keep it off a store but not put it in one.
        return [match for match in (*scope.resembling(seen.native_name), *found) if not scope.is_ours(match.rule)]
    return found


def _takes(match: Match, kept: Remembered, scope: Scope, policy: Policy) -> bool:
    """Whether a rule brings a project into this store. That needs the person's yes on this device."""
    if not (scope.is_ours(match.rule) and scope.sources[match.rule].is_own):
        return False
    was_agreed = policy.is_migrating or _syncs(kept)
    return match.evidence is Evidence.OWN or (match.evidence is Evidence.REMOTE and was_agreed)


def _exclusions(
    seen: Sighting,
    kept: Remembered,
    matches: Sequence[Match],
    claims: Sequence[Match],
    scope: Scope,
    meta: Meta,
    policy: Policy,
) -> Iterator[Exclusion]:
    yield from excluding_rules(matches, claims, scope)
    if _is_in_another_store(seen, kept):
        yield Exclusion(Why.ELSEWHERE)
    if scope.is_limited and not claims:
        waits = any(scope.is_ours(match.rule) and match.evidence is not Evidence.LIKELY for match in matches)
        yield Exclusion(Why.WAITS if waits else Why.UNTAKEN, binds=scope.has_only and not waits)
    if not kept.released and (unknown := _unknown(seen, kept, scope, meta, policy)):
        yield Exclusion(Why.UNKNOWN, unknown=unknown)
    if not policy.takes_projects:
        yield Exclusion(Why.UNINSTALLED)


def excluding_rules(matches: Sequence[Match], claims: Sequence[Match], scope: Scope) -> Iterator[Exclusion]:
    """The matches that keep a project out, the most exact first."""
    claim = min(map(_exactness, claims), default=None)
    # A store that ignores a project has given up its claim to it, in its own rules and in our copies of them.
    ignoring = {scope.sources[match.rule].store for match in matches if match.rule.effect == IGNORE} - {None}
    waived = {m.rule.id for m in matches if scope.sources[m.rule].store in ignoring and not scope.is_limited}
    # What a store on this machine says of itself is more to the point than a copy of its rule.
    for match in sorted(matches, key=lambda match: (_exactness(match), match.rule.effect == ELSEWHERE)):
        rule, source = match.rule, scope.sources[match.rule]
        if rule.effect == IGNORE and source.store is None:
            why = Why.HERE if source.is_setting else Why.PURGED if rule.purged else Why.IGNORED
            yield Exclusion(why, match=match)
        elif rule.effect == IGNORE:  # Another store's counts where it carves a part out of what this store takes.
            if claim and rule.kind != PROJECT and match.is_direct and match.distance < claim[0]:
                yield Exclusion(Why.IGNORED, match=match, store=source.store)
        elif not scope.is_ours(rule) and _gives_way(claim, match, scope):
            # `~/code` may be all work on one laptop and not on another.
            binds = (source.is_own or rule.kind == ORIGIN or match.kind == MOVED) and rule.id not in waived
            yield Exclusion(Why.ELSEWHERE, binds, match, source.store)


def _exactness(match: Match) -> tuple[int, bool]:
    """Smaller is more exact. An origin goes with a repository wherever it lies, so it wins a tie."""
    return match.distance, match.kind != ORIGIN


def _gives_way(claim: tuple[int, bool] | None, other: Match, scope: Scope) -> bool:
    """Whether another store's rule beats this store's best. Between equals, the default store gives way."""
    return claim is None or _exactness(other) < claim or (_exactness(other) == claim and scope.name == DEFAULT)


def _is_in_another_store(seen: Sighting, kept: Remembered) -> bool:
    is_unseen = not seen.exists or seen.pointer.broken is not None
    return seen.in_another_store or (is_unseen and kept.in_another_store and not kept.released)


def _syncs(kept: Remembered) -> bool:
    return kept.key is not None and not kept.detached


def _unknown(seen: Sighting, kept: Remembered, scope: Scope, meta: Meta, policy: Policy) -> str:
    """What would have to be known before a project's notes can be sent for the first time, if anything."""
    lacks_origin = scope.keeps_out_an_origin and seen.repository is None and kept.repository is None
    if _syncs(kept):  # It may have been adopted offline, before the rule arrived.
        return _NO_ORIGIN if lacks_origin and fold(kept.key or "") not in policy.sent.keys else ""
    if scope.unreadable:
        return f"the rules in {scope.unreadable[0]} cannot be read"
    if seen.is_refused:
        return "its git settings cannot be read"
    if seen.repository is None:
        return _NO_ORIGIN if lacks_origin else ""
    if seen.root_is_pending:
        origins = usual(seen.repository.origins)
        if not any(origins & usual(meta.origins(key)) for key in meta.keys):
            return "its first commit has not been looked up yet"
    return ""


def _goes_on(exclusion: Exclusion, seen: Sighting, kept: Remembered, policy: Policy) -> bool:
    """Whether a project is spared by what stops only new ones: this device already sends it, or was told to."""
    if exclusion.match and kept.released:
        return True
    if policy.is_guest:  # It has no record, so the pointer speaks for its host.
        return bool(seen.points_at and (not exclusion.match or policy.sent.key_of(seen.points_at)))
    was_sent = not policy.has_remote or fold(kept.key or "") in policy.sent.devices.get(policy.device, ())
    return _syncs(kept) and was_sent


def _with_evidence(seen: Sighting, kept: Remembered, exclusion: Exclusion | None) -> Remembered:
    """Remember what decided, so that the answer outlasts the checkout."""
    is_by_rule = bool(exclusion and exclusion.match)
    repository = seen.repository or (None if kept.released and kept.kept_out else kept.repository)
    if is_by_rule and kept.kept_out and repository and kept.repository:
        repository = repository.united(kept.repository)
    return kept._replace(
        repository=repository,
        kept_out=is_by_rule,
        in_another_store=_is_in_another_store(seen, kept),
        released=kept.released and not is_by_rule,
    )
