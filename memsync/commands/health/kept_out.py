"""For `status` and `doctor`: what the rules keep off a store, and where they fall short."""

from collections.abc import Iterator

from memsync.commands.projects.rules import sent_key
from memsync.commands.reports import Check, KeptOut
from memsync.device.device import Device
from memsync.device.names import DEFAULT
from memsync.device.stores import stores
from memsync.history.commit import store_folders
from memsync.keys.rules import DIRECTORY, ELSEWHERE, IGNORE, ORIGIN, TAKE
from memsync.notes.blob import differing
from memsync.projects.placement import Why
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.wording import quote, some


def local_only_projects(survey: Survey) -> list[str]:
    """The directories that are kept off the store and have memory."""
    return [p.id.removeprefix("?") for p in survey.places if p.has_unsent_notes and not survey.is_anothers(p)]


def kept_out(survey: Survey) -> list[KeptOut]:
    """The projects that a rule keeps out. Those of the machine's other stores count only if this one was sent them."""
    found = []
    for place in survey.places:
        if place.is_private and (exclusion := place.exclusion):
            is_project = place.has_unsent_notes or (place.seen.is_checkout and exclusion.why is not Why.UNTAKEN)
            if (key := sent_key(survey, place)) or (is_project and not survey.is_anothers(place)):
                found.append(KeptOut(place.id.removeprefix("?"), exclusion.rule, key, exclusion.why is Why.PURGED))
    return found


def going_on(survey: Survey) -> Iterator[Problem]:
    """The projects that another store's directory covers, and that this device was syncing before it heard of that."""
    for place in survey.places:
        if (spared := place.placement.spared) and spared.match and place.exists:
            cause = f"it still syncs from here, though on another machine {spared.rule}"
            remedy = f"To move it, run `memsync --store {spared.store or 'NAME'} migrate --remote URL`. "
            yield Problem(
                "still-syncs", place.id, cause, f"{remedy}To keep it, run `memsync unignore {quote(place.id)}`."
            )


def waiting(survey: Survey) -> Iterator[Problem]:
    """What a rule would give this store, once the person has said yes on this device."""
    book, remedy = survey.placer.book, "To see what it would send, and agree, run `memsync migrate`."
    places = [place.id for place in survey.places if place.exclusion and place.exclusion.why is Why.WAITS]
    if places:
        yield Problem("rule-waits", some(places), "a rule gives it to this store, and it waits for your yes", remedy)
    elif any(rule.id not in book.own for rule in book.in_force(TAKE)):
        yield Problem("rule-waits", "this store", "another machine gave it a rule, which waits for your yes", remedy)


def unsent_edits(device: Device, store: Store, survey: Survey) -> Iterator[Problem]:
    """The edits in the store's folders of projects that a rule keeps out, and that have no directory here."""
    for folder in filter(survey.is_closed, store_folders(device, store)):
        if folder not in survey.detached and (paths := differing(store.files(folder), device.scan(folder).files)):
            cause = f"a rule keeps this project out, so what was changed here is not sent: {some(paths)}"
            yield Problem("kept-home", device.shown(folder), cause)


def unshared_rules(device: Device, survey: Survey) -> Iterator[Check]:
    """The entries of `config.toml` that no other device knows of."""
    book, config = survey.placer.book, device.config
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
