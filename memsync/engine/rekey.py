"""Giving a project another key: when it parts from a group, or its key turns out to be another repository's."""

from collections.abc import Collection

from memsync.engine.adopt import Adoption
from memsync.engine.bases import Base
from memsync.engine.commit import publish
from memsync.engine.places import Place
from memsync.engine.session import Session
from memsync.engine.sweep import drain
from memsync.keys.matching import late_clashes
from memsync.keys.meta import Records
from memsync.keys.names import fold, folder_of
from memsync.notes.folder import merge_folder
from memsync.store.layout import with_records
from memsync.store.trees import EMPTY, Snapshot


def split_off(adoption: Adoption, places: list[Place], old: str, new: str, links: Records) -> None:
    """Move some places from one key to another. Every key of the old group keeps a copy of its notes."""
    from memsync.notes.index import reconcile_index

    session, trees = adoption.session, adoption.session.store.trees
    source = session.meta.folder(old)
    meta, notes = session.meta.updated(links), session.files(source)
    checkouts = [(new, place.origin) for place in places] or [(new, None)]
    records = {**links, **meta.with_checkouts(session.device, session.machine.name, checkouts)}
    folders = {meta.folder(key) for key in (new, *session.meta.group(old))}
    copies = {folder: reconcile_index(merge_folder({}, session.files(folder), notes).files) for folder in folders}
    publish(session, trees.with_files(with_records(trees, session.snapshot, records), copies), "split off")
    if meta.folder(new) != source and any(place.natives and not place.points_at for place in places):
        adoption.bring_uncommitted(source, meta.folder(new))  # With a pointer, that is done as it moves.
    for place in places:
        given = {native: Base(session, native, place.recipient) for native in place.natives}
        place.key = new
        for native, base in given.items():  # The copy has all that they gave.
            Base(session, native, place.recipient).save(base.load(session.scan(native).files))
    adoption.survey.save()
    adoption.point(places)
    adoption.survey.save()


def reverted(session: Session, keys: Collection[str], to: Snapshot) -> Snapshot:
    """What is committed, with some folded keys' folders and records as in another snapshot."""
    store = session.store
    snapshot = with_records(store.trees, session.snapshot, session.meta.reverted(keys, store.meta(to)))
    # A folder that is gone was deleted on purpose, unless a link moved it.
    gone = {folder_of(key) for key in keys if session.meta.folder(key) not in snapshot.folders}
    folders = {folder: store.trees.files(to, folder) for folder in set(map(folder_of, keys)) - gone}
    return store.trees.with_files(snapshot, folders)


def step_aside(adoption: Adoption, base: Snapshot, theirs: Snapshot) -> None:
    """Give a suffixed key to each unsent project whose key the remote has for another repository."""
    session, store = adoption.session, adoption.session.store
    for old, new in late_clashes(store.meta(base), session.meta, store.meta(theirs)).items():
        places = [place for place in adoption.survey.places if place.key and fold(place.key) == old]
        split_off(adoption, places, old, new, {})
        drain(session, folder_of(old), {session.layout.in_store(folder_of(new)): None})
        session.touched.add(folder_of(new))
        publish(session, reverted(session, [old], EMPTY), "hand over")
