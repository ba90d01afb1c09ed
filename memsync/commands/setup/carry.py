"""`carry`."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from memsync.config import Machine
from memsync.device.activity import current_claude_dir
from memsync.device.device import Device
from memsync.device.names import is_named
from memsync.device.opening import opened
from memsync.device.stores import running_stores
from memsync.errors import MemsyncError
from memsync.reports import Problem, SyncReport
from memsync.round.options import Options
from memsync.round.steps import run_round
from memsync.setup.sources import KINDS, config_dir, setup_owner, yield_to_owner
from memsync.store.repository import Store
from memsync.store.trees import is_setup


@dataclass(frozen=True, kw_only=True)
class CarryReport(SyncReport):
    """The kinds that this device now carries, the config directory that they are in, and the round that followed."""

    kinds: tuple[str, ...]
    directory: str


def carry(machine: Machine, kinds: Iterable[str] = (), *, off: bool = False) -> CarryReport:
    """Sync some more kinds of the set-up from now on, by default all. `off` stops that, and leaves every file."""
    named = {kinds} if isinstance(kinds, str) else set(kinds) or set(KINDS)
    if unknown := sorted(named.difference(KINDS)):
        raise MemsyncError("usage", unknown[0], "it is not a kind of set-up", f"The kinds are: {', '.join(KINDS)}.")
    notices: list[Problem] = []
    with opened(machine) as (device, _):
        carried = set(device.config.carry) - named if off else set(device.config.carry) | named
        if not off:
            notices = _choose_directory(device)
        device.configure(carry=tuple(kind for kind in KINDS if kind in carried))
    for other in running_stores(machine).values() if not (off or is_named(device.layout)) else ():
        with suppress(MemsyncError), opened(other) as (each, _):  # Before anything arrives that it could take in.
            yield_to_owner(each)
    report = SyncReport() if off else run_round(machine, Options())
    report = replace(report, notices=(*notices, *report.notices))
    return CarryReport(**vars(report), kinds=device.config.carry, directory=device.layout.shorten(config_dir(device)))


def _choose_directory(device: Device) -> list[Problem]:
    layout, config = device.layout, device.config
    if config.uninstalled:
        raise MemsyncError(
            "not-migrated", layout.shorten(layout.root), "memsync was uninstalled", "Run `memsync migrate`."
        )
    before, now = (layout.shorten(path) for path in (config_dir(device), current_claude_dir(device.machine)))
    if config.carry and before != now:  # Two set-ups on one device are apart on purpose.
        remedy = "Run `memsync carry --off` first, or carry this one in a named store."
        raise MemsyncError("usage", now, f"this store already carries the set-up in {before}", remedy)
    owner = setup_owner(device, layout.expand(now))
    device.configure(carry_from=now, carry_only_projects=owner is not None)
    cause = f"its set-up belongs to the {owner} store, so this one carries only the files in its own projects"
    return [Problem("not-carried", now, cause)] if owner else []


def offer_to_carry(device: Device, store: Store) -> None:
    """Say so, if other devices carry a set-up and this one does not."""
    if not device.config.carry and any(map(is_setup, store.snapshot.folders)):
        cause, remedy = "it already has a Claude Code set-up", "`memsync carry` brings that to this machine."
        device.findings.notice(Problem("set-up", device.shown(""), cause, remedy))
