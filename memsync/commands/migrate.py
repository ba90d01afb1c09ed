"""`migrate`."""

from collections.abc import Iterable

from memsync.commands.ephemeral import (
    checkout_around,
    needing_a_remote,
    refuse_the_hosts_folder,
    remote_from_environment,
)
from memsync.commands.paths import existing_directory
from memsync.commands.remote import configure_remote
from memsync.config import Machine, StrPath
from memsync.device.device import Device, Progress
from memsync.reports import SyncReport
from memsync.round.steps import Options, run_round
from memsync.store.repository import Store


def migrate(
    machine: Machine,
    *,
    remote: StrPath | None = None,
    only: Iterable[StrPath] = (),
    take_over: bool = False,
    dry_run: bool = False,
    offline: bool = False,
    progress: Progress | None = None,
    ephemeral: bool = False,
    directory: StrPath | None = None,
) -> SyncReport:
    """Create the store, adopt every project and sync. It is safe to repeat.

    `only` limits this device, from now on, to the projects below some directories. `take_over` copies in
    the folders that another tool's pointers name. `offline` leaves the remote alone. `ephemeral` marks a machine
    that may vanish without warning, and adopts the checkout around `directory`.
    `MEMSYNC_REMOTE` stands in for `remote`.
    """
    tops = [existing_directory(path) for path in only]
    if remote is None:
        remote = remote_from_environment(machine, ephemeral=ephemeral)
    if ephemeral:
        refuse_the_hosts_folder(machine)

    def set_up(device: Device, store: Store) -> None:
        device.progress = progress or device.progress
        if remote is not None:
            configure_remote(device, remote)
        limits = dict.fromkeys((*device.config.only, *map(device.layout.shorten, tops)))
        device.configure(only=tuple(limits), uninstalled=False, ephemeral=ephemeral or device.config.ephemeral)

    wanted = checkout_around(directory) if ephemeral else []
    options = Options(fetch=not offline, take_over=take_over, wanted=wanted, every_project=True)
    report = run_round(machine, options, before=set_up, dry_run=dry_run, migrated=False)
    return needing_a_remote(report) if ephemeral else report
