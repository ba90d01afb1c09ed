"""The devices of a store, and the names that tell them apart."""

import sys
from collections import Counter

from memsync import __version__
from memsync.device.device import Device
from memsync.device.names import DEFAULT, name_of
from memsync.keys.meta import Meta, Record, Records
from memsync.keys.names import fold
from memsync.keys.rules import rules_in, taking

_SHORT_ID = 4
_PLATFORMS = {"darwin": "macOS", "linux": "Linux", "win32": "Windows"}


def record_path(id: str) -> str:
    """The path below meta/ of a device's record."""
    return f"devices/{id}.json"


def record_of(meta: Meta, id: str) -> Record:
    """A device's record, which is empty if it has none."""
    return meta.records.get(record_path(id), {})


def text_of(meta: Meta, id: str, field: str) -> str:
    """A field of a device's record, on one line. Anyone may write it, so what is not text counts as missing."""
    value = record_of(meta, id).get(field)
    return " ".join(value.split()) if isinstance(value, str) else ""


def listed_ids(meta: Meta) -> list[str]:
    """The devices that are not retired."""
    return [id for id in meta.devices if not record_of(meta, id).get("retired")]


def with_own_record(device: Device, meta: Meta, updates: Records) -> Records:
    """Some records to write, and this device's if that is missing, out of date or retired."""
    if (id := device.recorded_id) is None:
        return updates
    old = updates.get(record_path(id)) or record_of(meta, id)
    new = {"name": device.machine.name, "keys": [], **old}
    new |= {"platform": _PLATFORMS.get(sys.platform, sys.platform), "version": __version__}
    if name_of(device.layout.home, device.layout.root) == DEFAULT and not taking(rules_in(meta.records)):
        new["store"] = DEFAULT
    new.pop("retired", None)
    return updates if new == old else {**updates, record_path(id): new}


def is_a_default_store(meta: Meta) -> bool:
    """Whether a device has these records as its default store's."""
    return any(record_of(meta, id).get("store") == DEFAULT for id in meta.devices)


def own_name(device: Device, meta: Meta) -> str:
    """What this device is called."""
    return Names(meta).of(device.id, " ".join(device.machine.name.split()))


class Names:
    """What each device is called. Two with one name each get the start of their id after it: `mac-3f9a`."""

    def __init__(self, meta: Meta) -> None:
        self._given = {id: text_of(meta, id, "name") or id for id in meta.devices}
        self._listed = listed_ids(meta)
        self._uses = Counter(fold(self._given[id]) for id in self._listed)

    def of(self, id: str, otherwise: str = "") -> str:
        """The name of a device. One with no record, such as a throwaway machine, is called `otherwise`."""
        name = self._given.get(id) or otherwise or id
        namesakes = self._uses[fold(name)] - (id in self._listed)
        if not (id and namesakes):
            return name
        is_enough = not any(other != id and other[:_SHORT_ID] == id[:_SHORT_ID] for other in self._given)
        return f"{name}-{id[:_SHORT_ID] if is_enough else id}"
