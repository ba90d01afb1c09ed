"""The only writer of a pair's folders. It records each plan first, so that a run which is killed can be resumed."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from memsync.device.device import Device
from memsync.disk import atomic
from memsync.disk.reconcile import Reconciled
from memsync.disk.state import NOTHING
from memsync.notes.blob import Files, differing, overlay
from memsync.notes.folder import MergedFolder, original_of
from memsync.notes.kinds import NOTES
from memsync.notes.renames import keeping_forgotten
from memsync.pairs.base import BaseFile
from memsync.pairs.outside import repack
from memsync.pairs.pair import Outward, Pair, Side
from memsync.pairs.plan import Direction, Plan


class Outcome(NamedTuple):
    """What became of a plan."""

    # Each path that was not carried across, with the reason. "" is the whole folder.
    left: Mapping[str, str] = NOTHING
    # The paths whose deletion is held.
    held: tuple[str, ...] = ()
    # Each file that was saved before it was replaced, with the place in `backups/`.
    saved: Mapping[str, str] = NOTHING


def apply(device: Device, plans: Sequence[Plan], *, again: bool = False) -> list[Outcome]:
    """Carry out some plans. `again` says that a killed run may have begun them.

    Folders that do not exist yet are made together, which is much quicker than one by one.
    """
    journalled = [(plan, BaseFile(device, plan.pair)) for plan in plans]
    with atomic.batch(len(plans)):  # A torn proposal reads as none.
        for plan, base in journalled:
            base.propose(plan.new, plan.direction)
    for plan in plans if again else ():  # A folder that was still being built has copies of notes.
        device.disk.do(shutil.rmtree, atomic.temporary_for(plan.folder), ignore_errors=True)
    absent = [plan for plan in plans if not (plan.before or os.path.lexists(plan.folder))]
    new = [plan for plan in absent if plan.direction is Direction.IN or _is_plain(plan.pair)]
    planted = device.disk.plant({plan.folder: plan.after for plan in new})
    for folder in planted:
        device.note_change(folder, Reconciled([], {}))
    last_for = {plan.folder: plan for plan in new}
    # Planted folders are on the disk already, so their bases need not reach it in order.
    with atomic.batch(len(plans) if len(planted) == len(plans) else 0):
        return [
            _change(device, plan, base, again, is_done=plan.folder in planted and last_for[plan.folder] is plan)
            for plan, base in journalled
        ]


def _is_plain(pair: Pair) -> bool:
    return pair.kind.folder is NOTES and not pair.packing


def replacing(save: Callable[[Files], None], before: Files, found: Files, after: Files) -> MergedFolder:
    """A merge that gives any edit to `save` and replaces it, even one made while the file is being written."""
    paths = differing(before, after)
    if edited := {p: found[p] for p in paths if found.get(p) not in (None, before.get(p), after.get(p))}:
        save(edited)
    return MergedFolder(overlay(found, {path: after.get(path) for path in paths}), [])


def _change(device: Device, plan: Plan, base: BaseFile, again: bool, *, is_done: bool) -> Outcome:
    saved: dict[str, str] = {}

    def save(files: Files) -> None:
        saved.update(dict.fromkeys(files, device.back_up(plan.pair.id, files)))

    def unite(before: Files, found: Files, after: Files) -> MergedFolder:
        """Only the store keeps second versions. Outside, the file stays as it is, and is taken in next time."""
        if plan.direction is Direction.IN and kind.folder is NOTES and base.is_sealed():
            before, after, found = keeping_forgotten(before, after, found)
        hidden = Side(found, plan.unread).hidden
        apart = {p: found.get(p) for p in {*before, *found} if hidden(p) and before.get(p) == after.get(p)}
        sides = (overlay(side, dict.fromkeys(apart)) for side in (before, found, after))
        files, overlaps = kind.folder.merge(*sides, again=again)
        files = overlay(files, apart)
        for other in files.keys() - found.keys() if plan.direction is Direction.OUT else ():
            if path := original_of(other):
                files = overlay(files, {other: None, path: found.get(path)})
                behind[path] = "it was edited here meanwhile"
        return MergedFolder(files, overlaps)

    if plan.edited:
        save(plan.edited)
    kind, packing = plan.pair.kind, plan.pair.packing
    merge = partial(replacing, save) if plan.pair.outward is Outward.REPLACE else unite
    behind: dict[str, str] = {}
    was_there = os.path.lexists(plan.pair.outside) and not (is_done and plan.direction is Direction.OUT)
    if plan.before != plan.after and not is_done:
        if packing and plan.direction is Direction.OUT:
            outcome = repack(device, plan.folder, packing, plan.before, plan.after, merge)
        else:
            folder_kind = plan.pair.inside_kind if plan.direction is Direction.IN else kind.folder
            outcome = device.disk.reconcile(
                plan.folder, plan.before, plan.after, merge=merge, deep=kind.deep, kind=folder_kind
            )
        behind |= device.note_change(plan.folder, outcome)
    if behind or not was_there:  # The proposal could not name a folder that was still to be made.
        # An edit that was saved counts as ours, or every round would save it again.
        unchanged = {path: plan.edited.get(path) or plan.old.files.get(path) for path in behind}
        base.propose(plan.new._replace(files=overlay(plan.new.files, unchanged)), plan.direction)
    base.confirm()
    return Outcome({**plan.left, **behind}, plan.new.held, saved)
