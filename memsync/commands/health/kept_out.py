"""For `status` and `doctor`: what the rules keep off a store, and where they fall short."""

from collections.abc import Iterator
from contextlib import suppress

from memsync.commands.projects.rules import sent_key
from memsync.device.device import Device
from memsync.device.names import DEFAULT
from memsync.device.stores import stores
from memsync.disk import atomic
from memsync.keys.rules import DIRECTORY, ELSEWHERE, IGNORE, ORIGIN
from memsync.projects.places import Place
from memsync.projects.scope import Why
from memsync.projects.survey import Survey
from memsync.reports import Check, KeptOut, Problem
from memsync.wording import quote


def _has_native_notes(place: Place) -> bool:
    with suppress(OSError):
        return bool(place.excluded and place.tainted and atomic.names_in(place.tainted))
    return False


def local_only_projects(survey: Survey) -> list[str]:
    """The directories that are kept off the store and have memory."""
    return [p.id.removeprefix("?") for p in survey.places if _has_native_notes(p) and not survey.is_anothers(p)]


def kept_out(survey: Survey) -> list[KeptOut]:
    """The projects that a rule keeps out. Those of the machine's other stores count only if this one was sent them."""
    found = []
    for place in survey.places:
        if place.seen.private and (exclusion := place.seen.exclusion):
            is_project = _has_native_notes(place) or (place.seen.is_checkout and exclusion.why is not Why.UNTAKEN)
            if (key := sent_key(survey, place)) or (is_project and not survey.is_anothers(place)):
                found.append(KeptOut(place.id.removeprefix("?"), exclusion.rule, key, exclusion.why is Why.PURGED))
    return found


def going_on(survey: Survey) -> Iterator[Problem]:
    """The projects that a rule covers, and that this device was syncing before it heard of the rule."""
    for place in survey.places:
        exclusion = place.seen.exclusion
        if exclusion and exclusion.match and place.exists and not place.excluded:
            cause = f"it still syncs from here, since it did before this rule came: {exclusion.rule}"
            remedy = f"To stop that, run `memsync ignore {quote(place.id)}`."
            if exclusion.why is Why.ELSEWHERE and exclusion.match.is_direct:
                remedy = f"To move it, run `memsync --store {exclusion.store or 'NAME'} migrate --remote URL`."
            yield Problem("still-syncs", place.id, cause, remedy)


def unshared_rules(device: Device, survey: Survey) -> Iterator[Check]:
    """The entries of `config.toml` that no other device knows of."""
    book, config = survey.scope.book, device.config
    shared = [*book.in_force(IGNORE), *book.in_force(ELSEWHERE)]
    # Unless it is named, the command would go to the store that takes the directory, and stop that one.
    program = (
        f"memsync --store {DEFAULT}"
        if survey.scope.name == DEFAULT and stores(device.machine).keys() - {DEFAULT}
        else "memsync"
    )
    entries = [(DIRECTORY, device.layout.shorten(device.layout.expand(path))) for path in config.ignore]
    for kind, name in (*entries, *((ORIGIN, origin) for origin in config.ignore_origins)):
        if not any(rule.has(kind, name) for rule in shared):
            command = f"{program} ignore {'--origin ' * (kind == ORIGIN)}{quote(name)}"
            detail = f"only this machine ignores {name}, so another would send it"
            yield Check("rules", "warning", detail, f"To share the rule with every device, run `{command}`.")
    for notice in going_on(survey):
        yield Check("rules", "warning", f"{notice.subject}: {notice.cause}", notice.remedy)
