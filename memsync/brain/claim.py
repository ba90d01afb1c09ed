"""Giving a Brain's folders their bases: when this device begins to write it, and when `projects/` changes its way."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from memsync.brain.front import is_generated
from memsync.brain.mirror import TOP_FILES, backed_up_commit, look_at_everything
from memsync.brain.names import names_in
from memsync.brain.place import Brain
from memsync.disk import atomic, state
from memsync.disk.state import NOTHING, ObjectId
from memsync.notes.blob import Blob, Files
from memsync.pairs.bases import base_of, find_again, forget, hand_over, start_from, unconfirmed
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.store.trees import PROJECTS, ROOT, join


class Ledger(NamedTuple):
    """How the first release recorded a mirrored folder: for each path, the versions that may be there."""

    folder: str = ROOT
    files: Mapping[str, tuple[ObjectId, ...]] = NOTHING


def claim(brain: Brain, store: Store) -> None:
    """Killed at any point, the marker and the state disagree, and the next run comes here again."""
    device = brain.device
    was_anothers = brain.marker.device not in ("", device.id)
    claimed = brain.mark()
    mirrors = map(brain.one_way_pair, {*brain.state.value.mirrored, *names_in(device, store, store.snapshot).values()})
    paired = (brain.two_way_pair(*item) for item in brain.state.value.paired.items())
    forget(device, (brain.global_pair, brain.front_pair, *mirrors, *paired))
    for path in _ledgers(brain):
        device.disk.remove(path)
    commit = backed_up_commit(brain)
    mirrored = _inherit(brain, store, commit) if commit or was_anothers else ()
    brain.state.update(claim=claimed, device=device.id, mirrored=mirrored, paired={}, shown=commit, held=())


def _inherit(brain: Brain, store: Store, commit: str | None) -> tuple[str, ...]:
    """Work out which files are memsync's. Returns the names that are mirrored.

    The mirror is a function of the commit that `last-backup.txt` names. Where that commit is not to be had, the
    present one says which paths are memsync's: such a file is saved before it is replaced, and no other is touched.
    """
    device = brain.device
    is_exact = commit and store.objects.find(commit)
    snapshot = store.commits.snapshot(commit if is_exact else store.head)
    names = names_in(device, store, snapshot)
    for folder, name in names.items():
        pair = brain.one_way_pair(name, folder)
        start_from(device, pair, pair.view.show(store.trees.files(snapshot, folder)))
    top = device.disk.scan(brain.path, deep=False).files
    ours = {name: top[name] for name in TOP_FILES if name in top and is_generated(top[name].data)}
    device.back_up("brain", ours)  # There is no telling whether these were edited.
    start_from(device, brain.front_pair, ours)
    find_again(device, [brain.global_pair], commit)
    return tuple(sorted(names.values()))


def _ledgers(brain: Brain) -> list[str]:
    folder = os.path.join(brain.device.layout.local, "brain")
    return [os.path.join(folder, name) for name in atomic.names_in(folder) if name.startswith("folder-")]


def upgrade(brain: Brain) -> None:
    """Turn what the first release recorded of the Brain into bases."""
    device = brain.device
    for path in _ledgers(brain):
        ledger = state.parse(device.disk.read(path), Ledger)
        if ledger.files:
            name = ledger.folder.removeprefix(f"{PROJECTS}/")
            pair = brain.one_way_pair(name) if name else brain.front_pair
            start_from(device, pair, {file: Blob(ids[0], b"") for file, ids in ledger.files.items() if ids})
            brain.state.update(mirrored=tuple(sorted({*brain.state.value.mirrored, name} - {ROOT})))
        device.disk.remove(path)
    if held := brain.state.value.held:
        start_from(device, brain.global_pair, base_of(device, brain.global_pair).files, held)
        brain.state.update(held=())


def follow_setting(brain: Brain, store: Store) -> None:
    """Give each folder the kind of base that the setting asks for. It can be killed, and done again."""
    state = brain.state
    if brain.is_two_way:
        names = [name for name in state.value.mirrored if name not in state.value.paired]
        folders = {name: f for f, name in names_in(brain.device, store, store.snapshot).items()} if names else {}
        for name in names:
            _pair(brain, name, folders.get(name, ROOT))
    else:
        for name, folder in state.value.paired.items():
            _unpair(brain, name, folder)


def _pair(brain: Brain, name: str, folder: str) -> None:
    """What was done to the mirror until now does not go back: an edit is saved and replaced, and a deletion undone."""
    device, one_way = brain.device, brain.one_way_pair(name)
    there = device.disk.scan(one_way.outside).files
    known = [base_of(device, one_way).files, unconfirmed(device, one_way)]
    ours = {path: blob for path, blob in there.items() if any(path in files for files in known)}
    _save(brain, name, {p: blob for p, blob in ours.items() if all(files.get(p) != blob for files in known)})
    start_from(device, brain.two_way_pair(name, folder), ours)
    brain.state.update(paired={**brain.state.value.paired, name: folder})
    forget(device, [one_way])
    look_at_everything(device)


def _save(brain: Brain, name: str, edited: Files) -> None:
    if edited:
        backup = brain.device.back_up(f"brain/{join(PROJECTS, name)}", edited)
        for path in edited:
            cause = f"it was edited while it did not sync back, and is replaced; your version is in {backup}"
            subject = brain.shown(join(join(PROJECTS, name), path))
            brain.device.findings.notice(
                Problem("replaced", subject, cause, "Edits from now on do sync back."), backup=backup
            )


def _unpair(brain: Brain, name: str, folder: str) -> None:
    device, two_way = brain.device, brain.two_way_pair(name, folder)
    hand_over(device, two_way, brain.one_way_pair(name))
    brain.state.update(paired={other: f for other, f in brain.state.value.paired.items() if other != name})
    forget(device, [two_way])
    look_at_everything(device)
