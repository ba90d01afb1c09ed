"""Detaching, the reverse of adoption: give the notes to the native folder, and then remove the pointer."""

import os

from memsync.device.device import Device
from memsync.history.checkout import disk_base
from memsync.notes.folder import common_parts
from memsync.pairs.base import BaseFile
from memsync.pairs.pair import Pair
from memsync.pairs.plan import Base
from memsync.projects import pointers
from memsync.projects.folders import drain, drain_pair, fill_native, native_folders, native_pair
from memsync.projects.places import Place
from memsync.projects.pointers import holding_back_only
from memsync.projects.survey import Survey
from memsync.store.repository import Store


def detach_excluded(device: Device, store: Store, survey: Survey) -> None:
    """Detach what is now kept off the store, and send back what open conversations still write to it."""
    emptied = []
    for place in survey.places:
        if place.excluded and place.seen.points_at and not place.points_at:  # It was copied from another project.
            with holding_back_only(device, place):
                pointers.remove_pointer(device, place)
    for place, folder in survey.leaving.items():
        with holding_back_only(device, place):
            if place.points_at or (place.kept.pointed and not place.kept.detached):
                _detach(device, store, place, folder, is_shared=folder not in survey.detached)
            elif folder not in store.snapshot.folders:
                emptied.append((place, folder))
            place.remember(detached=not place.blocked)
    for folder in sorted(survey.detached):
        users = [place for place, used in survey.leaving.items() if used == folder and place.directory]
        if users and all(place.kept.detached for place in users):
            survey.save()  # From here the folder is put back as committed, which must not be given out.
            with holding_back_only(device, users[0]):
                pairs = [pair for place in users for pair in _own_pairs(device, place, folder)]
                drain(device, store, folder, {pair.outside: pair for pair in pairs})
    for place, folder in emptied:  # So all of it will be new, if it comes back.
        with holding_back_only(device, place):
            for pair in detached_pairs(device, place, folder):
                BaseFile(device, pair).forget()
    if survey.leaving:
        survey.save()


def _own_pairs(device: Device, place: Place, folder: str) -> list[Pair]:
    natives = native_folders(device.claude_dirs, place) if place.directory else []
    return [native_pair(device, place, native, folder) for native in natives]


def detached_pairs(device: Device, place: Place, folder: str) -> list[Pair]:
    """The pairs that a detached place will have again when it comes back."""
    pairs = _own_pairs(device, place, folder)
    if place.tainted and all(pair.outside != place.tainted for pair in pairs):
        pairs.append(native_pair(device, place, place.tainted, folder))
    return pairs


def _detach(device: Device, store: Store, place: Place, folder: str, *, is_shared: bool) -> None:
    pairs = _own_pairs(device, place, folder)
    for pair in pairs:
        if os.path.islink(pair.outside) and os.path.realpath(pair.outside) == pair.inside:
            device.disk.do(os.unlink, pair.outside)
    if not all(fill_native(device, store, pair, folder) for pair in pairs):
        place.blocked = True
        return
    if place.points_at:
        pointers.remove_pointer(device, place)
    if not is_shared:  # What is not committed has been given, and is about to leave the store's folder.
        committed = Base(disk_base(store, device.sync.value.owed, folder))
        for pair in pairs:
            base = BaseFile(device, pair)
            given = base.load(device.disk.scan(pair.outside).files, lambda: device.scan(folder).files)
            BaseFile(device, drain_pair(device, folder, pair.outside)).save(given)
            base.save(committed)
    place.remember(pointed=None)
    place.adopted = True


def reattach(device: Device, store: Store, place: Place, folder: str) -> None:
    """Make a detached place's bases ready for its return."""
    stored = device.scan(folder).files
    for native in place.natives:
        base = BaseFile(device, native_pair(device, place, native, folder))
        BaseFile(device, drain_pair(device, folder, native)).forget()
        # A base goes when its folder is removed whole, or state is lost, but the two copies still have one origin.
        if not base.exists() or folder not in store.snapshot.folders:
            base.save(Base(common_parts(stored, device.disk.scan(native).files)))
    place.remember(detached=False)
