"""`meta/`: which projects, links and devices there are, and how its files merge."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from memsync.keys.names import fold, folder_name, folder_of, is_valid
from memsync.keys.origins import Repository, different_repositories

Record = dict[str, Any]
# Records by their path below meta/.
Records = dict[str, Record]
JOINED, APART = "joined", "apart"
_ABSENT = object()


class Link(NamedTuple):
    """Two folded keys in order, and whether they are one project."""

    first: str
    second: str
    state: str


def parse_record(data: bytes) -> Record | None:
    """A JSON object, or None for anything else."""
    try:
        record = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def dump_record(record: Record) -> bytes:
    """The same bytes on every device."""
    return (json.dumps(record, indent=2, sort_keys=True) + "\n").encode()


def merge_records(base: Record, ours: Record, theirs: Record) -> Record:
    """Field by field: one side's change wins, lists unite, and the smaller value wins a clash."""
    merged: Record = {}
    for name in ours.keys() | theirs.keys():
        old, left, right = (side.get(name, _ABSENT) for side in (base, ours, theirs))
        if left == right or right == old:
            value = left
        elif left == old:
            value = right
        elif isinstance(left, list) and isinstance(right, list):
            value = [item for _, item in sorted({_order(item): item for item in left + right}.items())]
        else:
            value = min((side for side in (left, right) if side is not _ABSENT), key=_order)
        if value is not _ABSENT:
            merged[name] = value
    return merged


def _order(value: object) -> tuple[int, float, str]:
    if isinstance(value, int | float):
        return (0, value, repr(value))
    return (1, 0, value) if isinstance(value, str) else (2, 0, json.dumps(value, sort_keys=True))


def strings(value: object) -> list[str]:
    """The strings in a field that should be a list of them."""
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def folder_record(key: str) -> str:
    """The path below meta/ of a key's record."""
    return f"folders/{folder_name(key)}.json"


class Meta:
    """A checked view of the records: whatever is malformed is kept in the store, and never used."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self.keys: dict[str, str] = {}  # As first spelled, by folded key.
        self.devices: dict[str, set[str]] = {}  # Folded keys, by device id.
        self.links: list[Link] = []
        for path, record in records.items():
            keys = [fold(key) for key in strings(record.get("keys")) if is_valid(key)]
            if is_valid(record.get("key")) and path == folder_record(record["key"]):
                self.keys[fold(record["key"])] = record["key"]
            elif path.startswith("devices/"):
                self.devices[path.removeprefix("devices/").removesuffix(".json")] = set(keys)
            elif path.startswith("links/") and len(set(keys)) == 2 and record.get("state") in (JOINED, APART):
                self.links.append(Link(min(keys), max(keys), record["state"]))
        self._groups: dict[str, frozenset[str]] = {}
        for link in self.links:
            if link.state == JOINED:
                group = self.group(link.first) | self.group(link.second)
                self._groups.update(dict.fromkeys(group, group))

    def group(self, key: str) -> frozenset[str]:
        """The folded keys that are one project with this one."""
        return self._groups.get(fold(key)) or frozenset([fold(key)])

    def owner(self, key: str) -> str:
        """The folded key whose folder holds this key's notes."""
        return min(self.group(key))

    def spelling(self, key: str) -> str:
        """A key as it was first written."""
        return self.keys.get(fold(key), key)

    def folder(self, key: str) -> str:
        """The folder, relative to the store, that holds this key's notes."""
        return folder_of(self.owner(key))

    def vacated(self) -> dict[str, str]:
        """For each folder that a link has emptied, the folder that took its notes."""
        moved = sorted(key for key in self._groups if key != self.owner(key))
        return {folder_of(key): self.folder(key) for key in moved}

    def key_of(self, folder: str) -> str | None:
        """The key that names a folder of the store."""
        key = self.records.get(f"folders/{folder.removeprefix('projects/')}.json", {}).get("key")
        return key if isinstance(key, str) and fold(key) in self.keys else None

    def origins(self, key: str) -> set[str]:
        """Every origin seen for the key's project."""
        return set(self.repository(*self.group(key)).origins)

    def repository(self, *keys: str) -> Repository:
        """All that the records of some keys say of their repository."""
        records = [self.records.get(folder_record(key), {}) for key in keys]
        origins, roots = ({item for record in records for item in strings(record.get(f))} for f in ("origins", "roots"))
        return Repository(origins=tuple(sorted(origins)), roots=tuple(sorted(roots)))

    def is_another_repository(self, key: str, repository: Repository) -> bool:
        """Whether a key's project is not that of a repository."""
        return different_repositories(self.repository(*self.group(key)), repository)

    def with_checkouts(self, device: str | None, name: str, checkouts: Iterable[tuple[str, Repository]]) -> Records:
        """The records to add or extend so that they cover a device's keys, each with its repository."""
        updates: Records = {}
        known, new = self.devices.get(device or "", set()), set()
        for key, repository in checkouts:
            path = folder_record(key)
            record = updates.get(path) or self.records.get(path, {})
            if fold(key) not in self.keys:
                updates[path] = record = {"origins": [], **record, "key": key}
            for field, seen in (("origins", repository.origins), ("roots", repository.roots)):
                if not set(seen) <= set(listed := strings(record.get(field))):
                    updates[path] = record = {**record, field: sorted({*listed, *seen})}
            if fold(key) not in known:
                new.add(key)
        if new and device:
            path = f"devices/{device}.json"
            record = self.records.get(path, {})
            updates[path] = {"name": name, **record, "keys": sorted({*strings(record.get("keys")), *new})}
        return updates

    def with_link(self, one: str, other: str, state: str) -> Records:
        """The record that joins two keys or keeps them apart."""
        keys = sorted((fold(one), fold(other)))
        digest = hashlib.sha256("\n".join(keys).encode(errors="surrogatepass")).hexdigest()
        path = f"links/{digest[:16]}.json"
        return {path: {**self.records.get(path, {}), "keys": keys, "state": state}}

    def reverted(self, keys: Collection[str], to: "Meta") -> dict[str, Record | None]:
        """The records to change, or with None to remove, so that all that is said of some folded keys is as in `to`."""
        updates = {path: to.records.get(path) for path in map(folder_record, keys)}
        for path, record in self.records.items():
            listed = strings(record.get("keys"))
            if not any(fold(key) in keys for key in listed):
                continue
            if path.startswith("devices/"):
                had = {fold(key) for key in strings(to.records.get(path, {}).get("keys"))}
                updates[path] = {**record, "keys": [k for k in listed if fold(k) not in keys or fold(k) in had]}
            else:
                updates[path] = to.records.get(path)
        return updates

    def updated(self, updates: Mapping[str, Record]) -> "Meta":
        """The view after some records are written."""
        return Meta({**self.records, **updates}) if updates else self
