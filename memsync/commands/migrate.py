"""`migrate`, on a machine that lasts or on one that may vanish without warning."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from memsync.checkouts.roots import is_checkout, project_of
from memsync.commands.encryption import set_up_encryption
from memsync.commands.paths import existing_directory
from memsync.commands.projects.named import migrate_named
from memsync.commands.projects.rules import target_of
from memsync.commands.remote import checked_address, configure_remote
from memsync.commands.review.repeated import offer_repeated
from memsync.commands.setup.carry import offer_to_carry
from memsync.config import Machine, StrPath
from memsync.device.device import Device
from memsync.device.names import is_named
from memsync.device.opening import opened
from memsync.device.settings import load_config
from memsync.device.state import DeviceId
from memsync.disk import state
from memsync.errors import MemsyncError, OtherStoreError
from memsync.keys.origins import redact
from memsync.layout import Layout
from memsync.progress import Progress
from memsync.projects.briefing import NO_REMOTE
from memsync.projects.rules import given_file
from memsync.reports import SyncReport
from memsync.round.encryption import mark_encrypted
from memsync.round.options import Options
from memsync.round.steps import Round, run_round
from memsync.store.repository import Store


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
    if remote is not None:
        device = Device(machine, dry_run=True)
        is_moving = device.config.remote not in ("", checked_address(device, remote))
        if is_moving and tops and not is_named_store:
            cause = "--only would not keep this store's history, with all its projects, from going to a new remote"
            remedy = "For a second remote, add `--store NAME`. To move this store, run `memsync remote URL`."
            raise MemsyncError("usage", f"remote {redact(os.fspath(remote))}", cause, remedy)
    if ephemeral:
        _refuse_the_hosts_folder(machine)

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

    wanted = _checkout_around(directory) if ephemeral else []
    options = Options(
        fetch=not offline,
        dry_run=dry_run,
        take_over=take_over,
        wanted=wanted,
        every_project=True,
        migrating=True,
        checks_remote=True,
    )

    rounds: list[Round] = []

    def act(round: Round) -> None:
        rounds.append(round)
        if is_encrypted:
            mark_encrypted(round.device, round.store)  # Even in a round that has no remote.
        offer_to_carry(round.device, round.store)

    is_first = not (dry_run or ephemeral or load_config(Layout(machine)).migrated)
    with _undone_for_another_store(machine, dry_run=dry_run):
        if is_named_store:
            report = migrate_named(machine, targets, options, set_up, act)
        else:
            report = run_round(machine, options, act, before=set_up, migrated=False)
    if is_first and rounds and load_config(Layout(machine)).migrated:
        report = replace(report, notices=(*report.notices, *offer_repeated(machine, rounds[-1].projects.survey)))
    if ephemeral and not (report.remote or any(problem.kind == "busy" for problem in report.problems)):
        return replace(report, problems=(*report.problems, NO_REMOTE))  # Local history is no safety here.
    return report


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


def remote_from_environment(machine: Machine, *, ephemeral: bool = False) -> str | None:
    """`MEMSYNC_REMOTE`. Left in a shell, it must not move a store that lasts away from the remote that it has."""
    address = machine.environ.get("MEMSYNC_REMOTE", "").strip()
    return address if address and (ephemeral or not load_config(Layout(machine)).remote) else None


def _refuse_the_hosts_folder(machine: Machine) -> None:
    """A container may have the host's own `~/.memsync` mounted, whose settings are not the container's to change."""
    layout = Layout(machine)
    config, made_in = load_config(layout), state.load(os.path.join(layout.local, "device.json"), DeviceId).place[0]
    if config.migrated and not config.ephemeral and made_in not in ("", layout.local):
        cause = f"it belongs to another machine, where it is {os.path.dirname(made_in)}"
        remedy = "Nothing was changed. Stop mounting it: a container keeps a store of its own."
        raise MemsyncError("usage", layout.shorten(layout.root), cause, remedy)


def _checkout_around(directory: StrPath | None) -> list[str]:
    """The checkout that a directory is in, if any. Claude Code has not yet run in a new container to name it."""
    project = project_of(os.path.realpath(directory)) if directory is not None else None
    return [project] if project and is_checkout(project) else []
