"""`brain`."""

import os
from dataclasses import dataclass

from memsync.brain.claim import claim
from memsync.brain.front import TABLE, TABLE_NAME
from memsync.brain.mirror import look_at_everything
from memsync.brain.pairs import BrainPairing
from memsync.brain.place import Brain
from memsync.config import Machine, StrPath
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.disk import atomic
from memsync.errors import MemsyncError
from memsync.reports import SyncReport
from memsync.round.options import Options
from memsync.round.steps import Round


@dataclass(frozen=True, kw_only=True)
class BrainReport(SyncReport):
    """A round's report, and where the Brain is."""

    brain: str
    two_way: bool = False


def refresh_brain(
    machine: Machine,
    directory: StrPath | None = None,
    *,
    take_over: bool = False,
    two_way: bool | None = None,
    off: bool = False,
) -> BrainReport:
    """Sync, and check every file of the Brain. `directory` sets its place, and creates it if need be.

    `take_over` makes this device the writer of a Brain that another device has been writing. `two_way` says
    whether edits in `projects/` go back from now on; None leaves that as it is. `off` takes in the last
    edits, and then leaves the folder alone for good.
    """
    if off:
        if directory is not None or take_over or two_way is not None:
            raise MemsyncError("usage", "--off", "it takes no folder and no other option", "Run `memsync brain --off`.")
        return _turn_off(machine)
    with opened(machine) as (device, store):
        place = _place(device, directory)
        # Only a place that is named is created: the one in the settings may be on a drive that is not mounted.
        claiming = directory is not None or (take_over and os.path.isdir(device.layout.expand(place)))
        if claiming:
            Brain(device, place).check_claim(take_over=take_over)

        def act(round: Round) -> None:
            """After the fetch, which may bring the commit that another device's mirror shows."""
            brain = Brain(device, place)
            try:
                if claiming and not brain.is_claimed:
                    brain.check_claim(take_over=take_over)
                    claim(brain, store)
                if claiming:
                    device.configure(brain=place)
                if two_way is not None:
                    device.configure(brain_two_way=two_way)
                if brain.is_claimed:
                    BrainPairing(device, store).put_back()
                    _create_table(brain)
            except OSError as error:
                raise brain.failure(error) from error
            look_at_everything(device)
            BrainPairing(device, store).take_in()

        report = Round(device, store, Options(), act).run()
        return BrainReport(**vars(report), brain=device.layout.expand(place), two_way=device.config.brain_two_way)


def _turn_off(machine: Machine) -> BrainReport:
    with opened(machine) as (device, store):
        place = device.config.brain and device.layout.expand(device.config.brain)
        report = Round(device, store, Options(), lambda _: device.configure(brain="", brain_two_way=False)).run()
        return BrainReport(**vars(report), brain=place)


def _place(device: Device, directory: StrPath | None) -> str:
    if directory is None and device.config.brain:
        return device.config.brain
    if not (given := os.fspath(directory or "")).strip():
        remedy = "Choose its folder, usually in your Obsidian vault: `memsync brain DIR`."
        raise MemsyncError("usage", "Brain", "no place is given for it", remedy)
    # A quoted `~` reaches us as it was typed.
    path = device.layout.expand(given) if given.replace(os.sep, "/")[:2] in ("~", "~/") else given
    return device.layout.shorten(os.path.realpath(path))


def _create_table(brain: Brain) -> None:
    """Only if it is not there: Obsidian saves the person's columns and sorting in it."""
    if not any(os.path.lexists(brain.locate(name)) for name in (TABLE_NAME, f".{TABLE_NAME}.icloud")):
        atomic.write(brain.locate(TABLE_NAME), TABLE)
