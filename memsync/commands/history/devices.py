"""`devices`: listing, naming and retiring them."""

from collections.abc import Callable
from dataclasses import dataclass

from memsync.config import Machine
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.errors import MemsyncError
from memsync.history.commit import publish
from memsync.history.devices import Names, listed_ids, record_of, record_path, text_of
from memsync.keys.meta import Record
from memsync.keys.names import fold
from memsync.reports import Problem, Report, SyncReport
from memsync.round.options import Options
from memsync.round.steps import Round
from memsync.store.layout import with_records
from memsync.store.repository import Store
from memsync.wording import quote

MAX_NAME = 60
SILENT_DAYS = 30


@dataclass(frozen=True)
class DeviceInfo:
    """One device. What it has not recorded is None, as is a `last_change` that history no longer has."""

    id: str
    name: str
    platform: str | None
    version: str | None
    last_change: int | None
    is_this: bool


@dataclass(frozen=True, kw_only=True)
class DevicesReport(Report):
    """The devices that are not retired, as of the last sync, with this one first."""

    devices: tuple[DeviceInfo, ...]


def devices(machine: Machine) -> DevicesReport:
    """List the store's devices. It is offline, and writes nothing."""
    with opened(machine, dry_run=True) as (device, store):
        meta, names, changed = store.meta, Names(store.meta), _last_changes(store)
        found = (
            DeviceInfo(
                id,
                names.of(id),
                text_of(meta, id, "platform") or None,
                text_of(meta, id, "version") or None,
                changed.get(id),
                id == device.id,
            )
            for id in listed_ids(meta)
        )
        return DevicesReport(devices=tuple(sorted(found, key=lambda each: (not each.is_this, fold(each.name)))))


def _last_changes(store: Store, since: float = 0) -> dict[str, int]:
    """When each listed device last committed, for those that have since some time."""
    wanted, found = set(listed_ids(store.meta)), dict[str, int]()
    for commit in store.history():
        if commit.order < since or not wanted:
            break
        if commit.device in wanted and commit.time >= since:
            wanted.remove(commit.device)
            found[commit.device] = commit.time
    return found


def silent_devices(device: Device, store: Store) -> list[Problem]:
    """A notice for each other device from which no change has come for a month."""
    since, names = device.now() - SILENT_DAYS * 24 * 3600, Names(store.meta)
    others = set(listed_ids(store.meta)) - {device.id}
    silent = others - _last_changes(store, since).keys() if others else set()
    if not silent or all(commit.time >= since for commit in store.history()):  # After a `forget`, nobody can tell.
        return []
    cause = f"no change has come from it for {SILENT_DAYS} days"
    return [
        Problem(
            "silent",
            f"device {name}",
            cause,
            f"Run `memsync doctor` there or, if it is gone, `memsync devices --retire {quote(name)}`.",
        )
        for name in sorted(map(names.of, silent))
    ]


def rename_device(machine: Machine, name: str) -> SyncReport:
    """Name this device, on every device and for all its past changes, and sync."""
    name = " ".join(name.split())
    if not (0 < len(name) <= MAX_NAME and name.isprintable()) or {"<", ">"}.intersection(name):
        cause = f"a device's name has 1 to {MAX_NAME} printable characters, and no < or >"
        raise MemsyncError("usage", f"name {name[: MAX_NAME + 1]!r}", cause, "Choose another.")

    def choose(device: Device, store: Store) -> tuple[str, Record, str]:
        if device.recorded_id is None:
            raise MemsyncError("usage", "devices", "a throwaway machine has no record to name")
        others = (id for id in listed_ids(store.meta) if id != device.id)
        if any(fold(text_of(store.meta, id, "name")) == fold(name) for id in others):
            raise MemsyncError(
                "usage", f"name {name!r}", "another device has it", "Choose another, or retire that one."
            )
        return device.id, {"name": name}, f"name this device {name}"

    return _record(machine, choose)


def retire_device(machine: Machine, name: str) -> SyncReport:
    """Take a device off the list, by its name or id, and sync. Its notes stay, and it returns if it syncs again."""

    def choose(device: Device, store: Store) -> tuple[str, Record, str]:
        meta, names = store.meta, Names(store.meta)
        ids = listed_ids(meta)
        found = [id for id in ids if fold(name) in (id, fold(names.of(id)))]
        found = found or [id for id in ids if fold(name) == fold(text_of(meta, id, "name"))]
        if len(found) != 1:
            cause = "several devices have this name" if found else "no device has this name"
            raise MemsyncError("usage", name, cause, f"Name one of: {', '.join(sorted(map(names.of, found or ids)))}.")
        if found == [device.id]:
            remedy = "To stop syncing here, run `memsync uninstall`. Then retire it from another device."
            raise MemsyncError("usage", name, "it is this device", remedy)
        # The record stays: its keys are what keeps two checkouts of one repository apart.
        return found[0], {"retired": True}, f"retire {names.of(found[0])}"

    return _record(machine, choose)


def _record(machine: Machine, choose: Callable[[Device, Store], tuple[str, Record, str]]) -> SyncReport:
    """A round that changes one record. `choose` gives, after the fetch, the device, the fields and what that is."""

    def act(round: Round) -> None:
        id, fields, verb = choose(device, store)
        records = {record_path(id): {**record_of(store.meta, id), **fields}}
        publish(device, store, with_records(store.trees, store.snapshot, records), verb)

    with opened(machine) as (device, store):
        return Round(device, store, Options(), act).run()
