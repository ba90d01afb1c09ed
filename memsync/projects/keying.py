"""Choosing the places to adopt, and the key of each."""

from memsync.device.device import Device
from memsync.history.devices import with_own_record
from memsync.keys.matching import Checkout, assign_keys, unmatched
from memsync.keys.meta import Meta, Records
from memsync.keys.names import fold, folder_of, is_valid
from memsync.projects import pointers
from memsync.projects.places import Place, attached
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.wording import quote


def give_keys(device: Device, store: Store, survey: Survey, *, take_over: bool) -> None:
    """Give a key to each place that is to be adopted."""
    meta = store.meta
    survey.find_checkouts()
    for place in survey.places:
        if place.key is None:
            survey.recognise(place)
    if new := [p for p in survey.places if is_new(device, p) or _is_expected(device, meta, p, take_over)]:
        present = [Checkout(key, place.seen.origin) for place, key in attached(survey.places) if place.exists]
        keys = assign_keys([place.natural for place in new], present, meta, device.id)
        for place, proposed in zip(new, keys, strict=True):
            if not (key := _key_to_take(device, meta, place, proposed)):
                continue
            place.remember(key=key)
            _say_how_matched(device, meta, place, key)
            if place.points_at and place.points_at != meta.folder(key):  # A folder with no record.
                place.remember(imports=(device.shown(place.points_at),), pointed=place.points_at)
    survey.save()


def is_new(device: Device, place: Place) -> bool:
    """Whether a place is to be adopted, even if the store does not have its project yet."""
    if place.key or place.excluded or (place.tainted and not place.points_at):
        return False
    if place.exists and (place.wanted or place.seen.is_checkout or place.seen.pointer.target):
        return True
    return any(scan.paths or scan.unread for scan in map(device.disk.scan, place.natives))


def _is_expected(device: Device, meta: Meta, place: Place, take_over: bool) -> bool:
    """Whether a place with no memory here has some in the store, or in a folder that is being taken over."""
    if not place.exists or place.key or place.excluded or place.tainted:
        return False
    is_taken_over = take_over and pointers.foreign_pointer(device, place)
    return fold(place.natural.key) in meta.keys or bool(is_taken_over)


def _key_to_take(device: Device, meta: Meta, place: Place, proposed: str) -> str | None:
    """The key for a place that has none, given the one that its path and origin suggest. None means not yet.

    A new key rewrites the pointer, which the host of a container reads too. A place that waits loses nothing:
    the folder that its pointer names is committed with or without a record, and a native folder stays where it is.
    """
    is_ephemeral, has_met_remote = device.config.ephemeral, device.state.value.has_met_remote
    if place.points_at and place.points_at != meta.folder(proposed):
        if is_ephemeral or (device.config.remote and not has_met_remote):
            return None  # The folder's record may be on its way.
        return _key_spelled_by(place.points_at, meta) or proposed
    if not is_ephemeral:
        return proposed
    # Without the remote's keys it would start a second project. A folder with no directory here may be the host's.
    if not (has_met_remote and place.exists):
        return None
    has_notes = any(scan.paths or scan.unread for scan in map(device.disk.scan, place.natives))
    return proposed if has_notes or fold(proposed) in meta.keys else None


def _key_spelled_by(folder: str, meta: Meta) -> str | None:
    """The key of a folder with no record, if its name is plain enough to say."""
    key = "~/" + folder.partition("/")[2].replace("+", "/")
    return key if is_valid(key) and folder_of(key) == folder and fold(key) not in meta.keys else None


def _say_how_matched(device: Device, meta: Meta, place: Place, key: str) -> None:
    if place.seen.origin and fold(key) != fold(place.natural.key) and fold(key) in meta.keys:
        remedy = f"If that is wrong, run `memsync unlink {quote(place.id)}`."
        device.findings.notice(Problem("matched", place.id, f"by its origin, it is {key}", remedy))
    elif twins := unmatched(Checkout(key, place.seen.origin), meta, device.id):
        cause = f"it has its own memory, though its origin is also that of {' and '.join(twins)}"
        remedy = f"To share theirs, run `memsync link {quote(place.id)} {quote(twins[0])}`."
        device.findings.notice(Problem("unmatched", place.id, cause, remedy))


def unrecorded_keys(device: Device, store: Store, survey: Survey) -> Records:
    """What `meta/` lacks about this device and its projects."""
    checkouts = [(key, p.seen.origin) for p, key in attached(survey.places) if _is_named(device, store, survey, p, key)]
    meta = store.meta
    return with_own_record(device, meta, meta.with_checkouts(device.recorded_id, device.machine.name, checkouts))


def _is_named(device: Device, store: Store, survey: Survey, place: Place, key: str) -> bool:
    """A conversation can start anywhere, so a plain directory's name is not sent until it has memory."""
    meta = store.meta
    if survey.detached and meta.folder(key) in survey.detached:
        return False
    if place.seen.is_checkout or fold(key) in meta.keys or len(meta.group(key)) > 1:
        return True
    return bool(device.scan(meta.folder(key)).files)
