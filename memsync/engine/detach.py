"""Detaching, the reverse of adoption: copy the notes back, record the base, remove the pointer."""

import os

from memsync.engine import pointers
from memsync.engine.adopt import holding_back_only
from memsync.engine.bases import Base
from memsync.engine.checkout import disk_base
from memsync.engine.commit import publish
from memsync.engine.places import Place, attached
from memsync.engine.rekey import reverted
from memsync.engine.session import Session
from memsync.engine.survey import Survey
from memsync.engine.sweep import drain, fill_native, native_folders
from memsync.keys.meta import folder_record
from memsync.keys.names import fold
from memsync.notes.blob import differing
from memsync.store.commits import Commit
from memsync.store.trees import META


def detach_excluded(session: Session, survey: Survey) -> None:
    """Detach what is now kept off the store, and send back what open conversations still write to it."""
    meta = session.meta
    leaving = {
        place: place.points_at or meta.folder(place.key or "")
        for place in survey.places
        if place.excluded and (place.key or place.points_at)
    }
    if not leaving:
        return
    in_use = {meta.folder(key) for place, key in attached(survey.places) if place.exists}
    emptied = []
    for place, folder in leaving.items():
        if folder not in in_use:
            session.detached[folder] = place.key or place.natural.key
        with holding_back_only(session, place):
            if place.points_at or (place.pointed and not place.detached):
                _detach(session, place, folder)
            elif folder not in session.snapshot.folders:
                emptied.append(place)
            place.detached = not place.blocked
    for folder in sorted(session.detached):
        users = [place for place, used in leaving.items() if used == folder and place.directory]
        if users and all(place.detached for place in users):
            with holding_back_only(session, users[0]):
                natives = {n: Base(session, n, p.recipient) for p in users for n in native_folders(session, p)}
                drain(session, folder, natives)
    for place in emptied:  # So all of it will be new, if it comes back.
        with holding_back_only(session, place):
            for base in _bases(session, place):
                base.forget()
    survey.save()


def _bases(session: Session, place: Place) -> list[Base]:
    natives = {*(native_folders(session, place) if place.directory else ()), *filter(None, [place.tainted])}
    return [Base(session, native, place.recipient) for native in sorted(natives)]


def _detach(session: Session, place: Place, folder: str) -> None:
    natives = native_folders(session, place)
    for native in natives:
        if os.path.islink(native) and os.path.realpath(native) == session.layout.in_store(folder) and session.writable:
            os.unlink(native)
    if not all(fill_native(session, place, folder, native) for native in natives):
        place.blocked = True
        return
    if folder in session.detached:  # What is not committed is about to leave the store's folder.
        for native in natives:
            Base(session, native, place.recipient).save(disk_base(session, folder))
    if place.points_at:
        pointers.remove_pointer(session, place)
    place.pointed, place.adopted = None, True


def _unsent_and_ignored(session: Session, survey: Survey, sent: str | None) -> list[tuple[Place, str]]:
    if session.head is None or session.head == sent:
        return []
    store, meta = session.store, session.meta
    in_use = {meta.folder(place.key) for place in survey.places if place.key and place.exists and not place.private}
    unsent, found = store.commits.since(session.head, [sent]), []
    for place in (place for place in survey.places if place.private):
        key = place.key or place.natural.key
        # If local/ was lost, only its record in an unsent commit says that it was ever adopted.
        forgotten = not place.key and fold(key) in meta.keys.keys() - store.meta(store.commits.snapshot(sent)).keys
        ours = (place.key or forgotten) and meta.folder(key) not in in_use
        if ours and any(_adds_to(session, commit, meta.folder(key), key) for commit in unsent):
            found.append((place, key))
    return found


def may_withdraw(session: Session, survey: Survey, sent: str | None) -> bool:
    """Whether `withdraw` has anything to do."""
    return bool(_unsent_and_ignored(session, survey, sent))


def withdraw(session: Session, survey: Survey, sent: str | None) -> None:
    """Take back what this device has committed of its ignored projects since `sent`, the last commit to leave.

    Their native folders have it. Where a detach is blocked, it stays on disk instead, uncommitted.
    The next push sends the unsent commits as one.
    """
    then = session.store.commits.snapshot(sent)
    for place, key in _unsent_and_ignored(session, survey, sent):
        session.store.state.set(withdrawn=True)
        folder = session.meta.folder(key)
        target = reverted(session, session.meta.group(key), then)
        committed, left = session.files(folder), session.store.trees.files(target, folder)
        blocked = any(p.blocked and p.key and session.meta.folder(p.key) == folder for p in survey.places)
        for base in _bases(session, place) if committed != left and not blocked else ():
            if base.load(committed) == committed:
                base.save(left)
            else:
                base.forget()
        untouched = {folder: {path: left.get(path) for path in differing(committed, left)}} if blocked else None
        publish(session, target, "withdraw", staged=untouched)


def _adds_to(session: Session, commit: Commit, folder: str, key: str) -> bool:
    commits = session.store.commits

    def version(id: str) -> tuple[object, object]:
        snapshot = commits.snapshot(id)
        return snapshot.folders.get(folder), commits.trees.files(snapshot, META).get(folder_record(key))

    before = [version(parent) for parent in commit.parents]
    return any(part and all(part != old[n] for old in before) for n, part in enumerate(version(commit.id)))
