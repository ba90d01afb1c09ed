"""Choosing the places to adopt, and the key of each."""

from collections import Counter

from memsync.device.device import Device
from memsync.history.devices import with_own_record
from memsync.keys.matching import Checkout, assign_keys, own_key, projects_by_origin, unmatched
from memsync.keys.meta import Meta, Records
from memsync.keys.names import fold, folder_of, is_valid
from memsync.keys.origins import Repository
from memsync.projects import pointers
from memsync.projects.placement import Policy
from memsync.projects.places import Place, attached, key_spelled_by
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.wording import quote


def give_keys(device: Device, store: Store, survey: Survey, *, take_over: bool) -> None:
    """Give a key to each place that is to be adopted."""
    meta = store.meta
    survey.find_checkouts()
    for place in survey.places:
        _say_what_was_copied(device, place)
    if new := [p for p in survey.places if is_new(device, p) or _is_expected(device, meta, p, take_over)]:
        present = [Checkout(key, place.repository) for place, key in attached(survey.places) if place.exists]
        keys = assign_keys([place.natural for place in new], present, meta, device.id)
        for place, proposed in zip(new, keys, strict=True):
            if survey.placer.stored(meta.folder(proposed)) and fold(proposed) in meta.keys:
                proposed = own_key(place.natural, meta)  # It was let in by itself, and its match is still kept out.
            if not (key := _key_to_take(device, survey.placer.policy, meta, place, proposed)):
                continue
            place.remember(key=key)
            _say_how_matched(device, meta, place, key)
            if place.points_at and place.points_at != meta.folder(key):  # A folder with no record.
                place.remember(imports=(device.shown(place.points_at),), pointed=place.points_at)
    survey.save()


def is_new(device: Device, place: Place) -> bool:
    """Whether a place is to be adopted, even if the store does not have its project yet."""
    if place.key or place.excluded or (place.unread_native and not place.points_at):
        return False
    if place.exists and (place.wanted or place.seen.is_checkout or place.seen.pointer.target):
        return True
    return any(scan.paths or scan.unread for scan in map(device.disk.scan, place.natives))


def _is_expected(device: Device, meta: Meta, place: Place, take_over: bool) -> bool:
    """Whether a place with no memory here has some in the store, or in a folder that is being taken over."""
    if not place.exists or place.key or place.excluded or place.unread_native:
        return False
    is_taken_over = take_over and pointers.foreign_pointer(device, place)
    return fold(place.natural.key) in meta.keys or bool(is_taken_over)


def _key_to_take(device: Device, policy: Policy, meta: Meta, place: Place, proposed: str) -> str | None:
    """The key for a place that has none, given the one that its path and origin suggest. None means not yet.

    A new key rewrites the pointer, which the host of a container reads too. A place that waits loses nothing:
    the folder that its pointer names is committed with or without a record, and a native folder stays where it is.
    """
    if place.points_at and place.points_at != meta.folder(proposed):
        if policy.is_guest or (policy.has_remote and not policy.has_met_remote):
            return None  # The folder's record may be on its way.
        return _plain_key(place.points_at, meta) or proposed
    if not policy.is_guest:
        return proposed
    # Without the remote's keys it would start a second project. A folder with no directory here may be the host's.
    if not (policy.has_met_remote and place.exists):
        return None
    has_notes = any(scan.paths or scan.unread for scan in map(device.disk.scan, place.natives))
    return proposed if has_notes or fold(proposed) in meta.keys else None


def _plain_key(folder: str, meta: Meta) -> str | None:
    """The key of a folder with no record, if its name is plain enough to say."""
    key = key_spelled_by(folder)
    return key if is_valid(key) and folder_of(key) == folder and fold(key) not in meta.keys else None


def _say_what_was_copied(device: Device, place: Place) -> None:
    """Say so, if a place's pointer was not believed."""
    if (key := place.placement.copied_from) and not place.excluded:
        cause = f"its settings led to the memory of {key}, which seems to be another project, so it has its own"
        remedy = f"If they are one, run `memsync link {quote(place.id)} {quote(key)}`."
        device.findings.notice(Problem("copied-pointer", place.id, cause, remedy))


def _say_how_matched(device: Device, meta: Meta, place: Place, key: str) -> None:
    if place.placement.copied_from:
        return
    rival = place.natural.key
    if meta.is_another_repository(rival, place.repository) and fold(key) not in meta.keys:
        cause = f"the store's {rival} seems to be another repository, so this one has its own memory"
        remedy = f"If they are one, run `memsync link {quote(place.id)} {quote(rival)}`."
        device.findings.notice(Problem("unmatched", place.id, cause, remedy))
    elif place.repository.origins and fold(key) != fold(own_key(place.natural, meta)) and fold(key) in meta.keys:
        cause = f"it is the same repository as {key}, and shares its memory"
        device.findings.notice(Problem("matched", place.id, cause))
    elif twins := unmatched(Checkout(key, place.repository), meta, device.id):
        cause = f"it has its own memory, though its origin is also that of {' and '.join(twins)}"
        remedy = f"To share theirs, run `memsync link {quote(place.id)} {quote(twins[0])}`."
        device.findings.notice(Problem("unmatched", place.id, cause, remedy))


def unrecorded_keys(device: Device, store: Store, survey: Survey) -> Records:
    """What `meta/` lacks about this device and its projects."""
    meta, places = store.meta, attached(survey.places)
    places = [(place, key) for place, key in places if not survey.detached or meta.folder(key) not in survey.detached]
    named = {place for place, key in places if _has_something_to_send(device, meta, place, key)}
    if unnamed := [place for place, _ in places if place not in named and place.repository.origins]:
        # One that was keyed before another device sent its project needs a record, for a link to join the two.
        known, here = projects_by_origin(meta), Counter(o for place, _ in places for o in place.natural.origins)
        named.update(p for p in unnamed if any(o in known and here[o] == 1 for o in p.natural.origins))
    checkouts = [(key, place.seen.repository or Repository()) for place, key in places if place in named]
    return with_own_record(device, meta, meta.with_checkouts(device.recorded_id, device.machine.name, checkouts))


def _has_something_to_send(device: Device, meta: Meta, place: Place, key: str) -> bool:
    """A conversation can start anywhere, so a project's name is not sent until it has memory."""
    if fold(key) in meta.keys or len(meta.group(key)) > 1 or place.has_setup:
        return True
    scan = device.scan(meta.folder(key))
    return bool(scan.paths or scan.files)  # The paths take no reading, but lack what a dry run would have written.
