"""Giving a project another key: when it parts from a group, or its key turns out to be another repository's."""

from memsync.history.commit import publish
from memsync.keys.matching import late_clashes
from memsync.keys.meta import Records
from memsync.keys.names import fold, folder_of
from memsync.keys.origins import Repository
from memsync.notes.folder import merge_folder
from memsync.notes.index import reconcile_index
from memsync.pairs.bases import hand_over
from memsync.projects.adopt import Projects
from memsync.projects.detach import reverted
from memsync.projects.folders import bring_uncommitted, drain, native_pair
from memsync.projects.places import Place
from memsync.store.layout import with_records
from memsync.store.trees import EMPTY, Snapshot


def split_off(projects: Projects, places: list[Place], old: str, new: str, links: Records) -> None:
    """Move some places from one key to another. Every key of the old group keeps a copy of its notes."""
    device, store, trees = projects.device, projects.store, projects.store.trees
    source, meta = store.meta.folder(old), store.meta.updated(links)
    notes, target = store.files(source), meta.folder(new)
    checkouts = [(new, place.repository) for place in places] or [(new, Repository())]
    records = {**links, **meta.with_checkouts(device.recorded_id, device.machine.name, checkouts)}
    folders = {meta.folder(key) for key in (new, *store.meta.group(old))}
    copies = {folder: reconcile_index(merge_folder({}, store.files(folder), notes).files) for folder in folders}
    publish(device, store, trees.with_files(with_records(trees, store.snapshot, records), copies), "split off")
    if target != source and any(place.natives and not place.points_at for place in places):
        bring_uncommitted(device, store, source, target)  # With a pointer, that is done as it moves.
    for place in places:
        given = [native_pair(device, place, native, target) for native in place.natives]
        place.remember(key=new)
        for pair in given:  # The copy has all that they gave.
            hand_over(device, pair, native_pair(device, place, pair.outside, target))
    projects.survey.save()
    projects.point(places)
    projects.survey.save()


def step_aside(projects: Projects, base: Snapshot, theirs: Snapshot) -> None:
    """Before a merge, give a suffixed key to each unsent project whose key the remote has for another repository."""
    device, store = projects.device, projects.store
    for old, new in late_clashes(store.meta_of(base), store.meta, store.meta_of(theirs)).items():
        places = [place for place in projects.survey.places if place.key and fold(place.key) == old]
        split_off(projects, places, old, new, {})
        drain(device, store, folder_of(old), {device.layout.in_store(folder_of(new)): None})
        publish(device, store, reverted(store, [old], EMPTY), "hand over")
