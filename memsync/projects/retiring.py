"""Retiring: moving to `backups/` the folders that have been swept and that no conversation uses any more."""

import os
from contextlib import suppress

from memsync.device.activity import conversation_mark
from memsync.device.device import Device
from memsync.disk import atomic
from memsync.history.checkout import vacated_pair
from memsync.keys.meta import Meta
from memsync.keys.names import fold
from memsync.projects.folders import retire
from memsync.projects.places import Place, attached
from memsync.projects.pointers import holding_back_only
from memsync.projects.survey import Survey
from memsync.projects.sweeping import Sweeper
from memsync.reports import Problem
from memsync.store.repository import Store


def retire_replaced(device: Device, store: Store, survey: Survey, sweeper: Sweeper) -> None:
    """Retire native folders, those taken over from another tool, and those that a link has vacated."""
    meta = store.meta
    for native, owners in list(survey.owners.items()):
        if all(not owner.uses_native and _has_moved_on(meta, survey, sweeper, owner) for owner in owners):
            _retire_native(device, survey, sweeper, native, owners)
    for place in survey.places:
        if place.remembered.imports and _has_moved_on(meta, survey, sweeper, place):
            place.remember(imports=())
    for old, folder in meta.vacated().items():
        pair = vacated_pair(device, old, folder)
        if sweeper.swept.get((pair.outside, pair.id)) and os.path.isdir(pair.outside):
            users = [p for p in survey.places if p.exists and p.key and meta.folder(p.key) == folder]
            if all(p.points_at != old and survey.natives.is_quiet(p.directory) for p in users):
                with suppress(OSError):  # It is swept like a native folder until it can be moved.
                    device.disk.do(retire, device, pair.outside, [pair])


def _has_moved_on(meta: Meta, survey: Survey, sweeper: Sweeper, place: Place) -> bool:
    """Whether every conversation in a place now uses its folder in the store."""
    has_arrived = place.key is not None and place.points_at == meta.folder(place.key)
    return has_arrived and sweeper.is_swept(place) and survey.natives.is_quiet(place.directory)


def _retire_native(device: Device, survey: Survey, sweeper: Sweeper, native: str, owners: list[Place]) -> None:
    if os.path.islink(native) and not sweeper.take_over:
        if any(owner.adopted for owner in owners):
            cause = "it is a link that something else made, so it stays and its notes are copied in"
            remedy = "Run `memsync migrate --take-over` to remove the link."
            device.findings.notice(Problem("linked-native", device.layout.shorten(native), cause, remedy))
        return
    with holding_back_only(device, owners[0]):
        pairs = [sweeper.pair(owner, native) for owner, _ in attached(owners)]
        device.disk.do(retire, device, native, [pair for pair in pairs if (native, pair.id) in sweeper.swept])
        for owner in survey.owners.pop(native):
            owner.natives.remove(native)


def clear_away(device: Device, store: Store, survey: Survey) -> None:
    """Leave nothing of a directory that is gone and never had a note, as temporary ones are."""
    in_use = {place.points_at for place in survey.places if place.exists}
    for place, key in attached(survey.places):
        if place.exists or place.natives or (folder := store.meta.folder(key)) in store.snapshot.folders:
            continue
        if folder not in in_use and not atomic.names_in(path := device.layout.in_store(folder)):
            with suppress(OSError):
                device.disk.do(os.rmdir, path)
            if fold(key) not in store.meta.keys:
                device.disk.remove(conversation_mark(device.layout, place.directory))
                place.remember(key=None)
