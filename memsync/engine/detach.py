"""Detaching, the reverse of adoption: copy the notes back, record the base, remove the pointer."""

import os

from memsync.engine import pointers
from memsync.engine.adopt import holding_back_only
from memsync.engine.bases import Base
from memsync.engine.checkout import disk_base
from memsync.engine.places import Place, attached
from memsync.engine.session import Session
from memsync.engine.survey import Survey
from memsync.engine.sweep import drain, fill_native, native_folders


def detach_excluded(session: Session, survey: Survey) -> None:
    """Detach what is now kept off the store, and send back what open conversations still write to it."""
    leaving = [(place, place.key) for place in survey.places if place.excluded and place.key and place.exists]
    if not leaving:
        return
    meta = session.meta
    in_use = {meta.folder(key) for place, key in attached(survey.places) if place.exists}
    for place, key in leaving:
        folder = place.points_at or meta.folder(key)
        if folder not in in_use:
            session.detached[folder] = key
        with holding_back_only(session, place):
            natives = native_folders(session, place)
            if place.points_at:
                _detach(session, place, folder, natives)
            place.detached = not place.points_at
    for folder in sorted(session.detached):
        users = [place for place, key in leaving if meta.folder(key) == folder]
        if users and not any(place.points_at for place in users):
            with holding_back_only(session, users[0]):
                drain(session, folder, [native for place in users for native in native_folders(session, place)])
    survey.save()


def _detach(session: Session, place: Place, folder: str, natives: list[str]) -> None:
    for native in natives:
        if os.path.islink(native) and os.path.realpath(native) == session.layout.in_store(folder) and session.writable:
            os.unlink(native)
    if not all(fill_native(session, place, folder, native) for native in natives):
        place.blocked = True
        return
    if folder in session.detached:  # What is not committed is about to leave the store's folder.
        for native in natives:
            Base(session, native, place.id).save(disk_base(session, folder))
    pointers.remove_pointer(session, place)
    place.adopted = True
