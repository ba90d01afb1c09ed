"""`migrate`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from memsync.commands.encryption import keep_encrypted, set_up_encryption
from memsync.commands.ephemeral import (
    checkout_around,
    needing_a_remote,
    refuse_the_hosts_folder,
    remote_from_environment,
)
from memsync.commands.paths import existing_directory
from memsync.commands.projects.named import migrate_named
from memsync.commands.projects.rules import target_of
from memsync.commands.remote import checked_address, configure_remote
from memsync.commands.setup.carry import offer_to_carry
from memsync.config import Machine
from memsync.device.device import Device, Progress
from memsync.device.names import is_named
from memsync.device.opening import opened
from memsync.errors import MemsyncError, OtherStoreError
from memsync.layout import Layout
from memsync.projects.rules import given_file
from memsync.reports import SyncReport
from memsync.round.steps import Options, Round, run_round
from memsync.store.repository import Store
from memsync.surroundings import StrPath


def migrate(
    machine: Machine,
    *,
    remote: StrPath | None = None,
    only: Iterable[StrPath] = (),
    origins: Iterable[str] = (),
    take_over: bool = False,
    dry_run: bool = False,
    offline: bool = False,
    progress: Progress | None = None,
    ephemeral: bool = False,
    directory: StrPath | None = None,
    encrypt: bool = False,
    key: str | None = None,
) -> SyncReport:
    """Create the store, adopt every project and sync. It is safe to repeat.

    `only` limits this device, from now on, to the projects below some directories. `take_over` copies in
    the folders that another tool's pointers name. `offline` leaves the remote alone. `ephemeral` marks a machine
    that may vanish without warning, and adopts the checkout around `directory`.
    `encrypt` starts an encrypted remote, and `key` is the key of one that exists.
    `MEMSYNC_REMOTE` and `MEMSYNC_KEY` stand in for `remote` and `key`.

    For a named store, `only` and `origins` are rules for every device, and what they cover moves to it.
    """
    tops = [existing_directory(path) for path in only]
    targets = [*(target_of(machine, top, None) for top in tops), *(target_of(machine, None, o) for o in origins)]
    is_named_store = is_named(Layout(machine))
    if targets[len(tops) :] and not is_named_store:
        remedy = "Run `memsync --store NAME migrate --remote URL --origin HOST/PATH`."
        raise MemsyncError("usage", "--origin", "only a named store takes projects by their origin", remedy)
    if remote is None:
        remote = remote_from_environment(machine, ephemeral=ephemeral)
    if ephemeral:
        refuse_the_hosts_folder(machine)

    is_encrypted = encrypt or key is not None or bool(machine.environ.get("MEMSYNC_KEY", "").strip())

    def set_up(device: Device, store: Store) -> None:
        device.progress = progress or device.progress
        if is_encrypted:
            url = device.config.remote if remote is None else checked_address(device, remote)
            set_up_encryption(device, "" if offline else url, start=encrypt, key=key)
        if remote is not None:
            configure_remote(device, remote)
        device.cover_claude_dir()
        limits = dict.fromkeys((*device.config.only, *map(device.layout.shorten, tops)))
        device.configure(only=tuple(limits), uninstalled=False, ephemeral=ephemeral or device.config.ephemeral)

    wanted = checkout_around(directory) if ephemeral else []
    options = Options(
        fetch=not offline, take_over=take_over, wanted=wanted, every_project=True, migrating=True, checks_remote=True
    )

    def act(round: Round) -> None:
        if is_encrypted:
            keep_encrypted(round)
        offer_to_carry(round.device, round.store)

    with _undone_for_another_store(machine, dry_run=dry_run):
        if is_named_store:
            report = migrate_named(machine, targets, options, set_up, act, dry_run=dry_run)
        else:
            report = run_round(machine, options, act, before=set_up, dry_run=dry_run, migrated=False)
    return needing_a_remote(report) if ephemeral else report


@contextmanager
def _undone_for_another_store(machine: Machine, *, dry_run: bool) -> Iterator[None]:
    """If the remote turns out to be another store's, put back the settings and rules that led there."""
    with opened(machine, dry_run=True, migrated=False) as (device, _):
        config, given = device.config, given_file(device).value
    try:
        yield
    except OtherStoreError:
        if not dry_run:
            with opened(machine, migrated=False) as (device, _):
                device.configure(**config._asdict())
                device.state.update(old_remote="")
                given_file(device).update(**given._asdict())
        raise
