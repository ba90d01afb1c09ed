"""Turning a Brain's `projects/` from a one-way mirror into two-way pairs, and back."""

from memsync.brain.mirror import look_at_everything, names_in
from memsync.brain.place import Brain
from memsync.notes.blob import Files
from memsync.pairs.base import BaseFile
from memsync.pairs.plan import Base
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.store.trees import PROJECTS, ROOT, join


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
    old, there = BaseFile(device, one_way), device.disk.scan(one_way.outside).files
    killed = old.proposed(there, dict)
    known = [old.load(there).files, killed[1].files if killed else {}]
    ours = {path: blob for path, blob in there.items() if any(path in files for files in known)}
    _save(brain, name, {p: blob for p, blob in ours.items() if all(files.get(p) != blob for files in known)})
    BaseFile(device, brain.two_way_pair(name, folder)).save(Base(ours))
    brain.state.update(paired={**brain.state.value.paired, name: folder})
    old.forget()
    look_at_everything(device)


def _save(brain: Brain, name: str, edited: Files) -> None:
    if edited:
        backup = brain.device.back_up(f"brain/{join(PROJECTS, name)}", edited)
        for path in edited:
            cause = f"it was edited while it did not sync back, and is replaced; your version is in {backup}"
            subject = brain.shown(join(join(PROJECTS, name), path))
            brain.device.findings.notice(Problem("replaced", subject, cause, "Edits from now on do sync back."))


def _unpair(brain: Brain, name: str, folder: str) -> None:
    device, two_way = brain.device, brain.two_way_pair(name, folder)
    old, there = BaseFile(device, two_way), device.disk.scan(two_way.outside).files
    BaseFile(device, brain.one_way_pair(name)).save(Base(old.load(there).files))
    brain.state.update(paired={other: f for other, f in brain.state.value.paired.items() if other != name})
    old.forget()
    look_at_everything(device)
