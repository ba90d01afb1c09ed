"""Each project's name in the Brain, which is also its folder there."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from itertools import count

from memsync.device.device import Device
from memsync.keys.meta import Meta, folder_record
from memsync.keys.names import fold
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, META, Snapshot, is_memory

MAX_NAME_BYTES = 100
_PART_BYTES = 40
# What Windows refuses, what breaks a link in Obsidian, and what a terminal would obey.
_FORBIDDEN = r'[<>:"/\\|?*#^\[\]%\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]'
_RESERVED = r"(?i)(?:con|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]) *(?:\.|$)|git~1"


def objection(name: str) -> str | None:
    """Why a name cannot be a folder on every device, if it cannot."""
    if not name:
        return "it is empty"
    if found := re.search(_FORBIDDEN, name):
        return f"{found[0]!r} is not allowed in a folder's name on Windows, or breaks links in Obsidian"
    if name != name.strip().strip("."):
        return "it starts or ends with a dot or a space"
    if re.match(_RESERVED, name):
        return "Windows reserves it"
    if len(name.encode()) > MAX_NAME_BYTES:
        return f"it is longer than {MAX_NAME_BYTES} bytes"
    return None


def given_name(meta: Meta, key: str) -> str | None:
    """The name that a person gave a project, or one joined to it. It may come from the remote."""
    for member in sorted(meta.group(key)):
        name = meta.records.get(folder_record(member), {}).get("name")
        if isinstance(name, str) and not objection(name := unicodedata.normalize("NFC", name)):
            return name
    return None


def names_in(device: Device, store: Store, snapshot: Snapshot) -> dict[str, str]:
    """The name of each project that has files, by its folder in the store."""
    folders = sorted(folder for folder in snapshot.folders if is_memory(folder) and folder != GLOBAL)

    def compute() -> dict[str, str]:
        return project_names(store.meta_of(snapshot), folders)

    return device.cache.memo("brain", "names", (snapshot.folders.get(META), folders), compute)


def project_names(meta: Meta, folders: Collection[str]) -> dict[str, str]:
    """A name for each folder of the store. They differ even on a disk that ignores case."""
    keys = {folder: meta.key_of(folder) for folder in sorted(folders)}
    given = {folder: name for folder, key in keys.items() if key and (name := given_name(meta, key))}
    parts = {folder: _parts(key or folder.partition("/")[2]) for folder, key in keys.items() if folder not in given}
    names: dict[str, str] = {}
    taken: set[str] = set()
    for folder, wanted in (*given.items(), *_default_names(parts, set(map(fold, given.values()))).items()):
        numbered = (wanted if number == 1 else f"{wanted} {number}" for number in count(1))
        names[folder] = next(name for name in numbered if fold(name) not in taken)
        taken.add(fold(names[folder]))
    return names


def _parts(key: str) -> list[str]:
    """A key's parts, last first, each fit to be a name."""
    parts = []
    for part in reversed(re.split(r"[/#]", key)):
        part = "home" if part == "~" else re.sub(_FORBIDDEN, "-", unicodedata.normalize("NFC", part))
        part = re.sub(r"^[\s.]+|[\s.]+$", "", part.encode()[:_PART_BYTES].decode(errors="ignore"))
        if part:
            parts.append(f"_{part}" if re.match(_RESERVED, part) else part)
    return parts or ["project"]


def _default_names(parts: dict[str, list[str]], given: set[str]) -> dict[str, str]:
    """The directory's name and, where that is shared, the nearest folder above that tells it apart."""
    shared = Counter(fold(own[0]) for own in parts.values())
    above = Counter((fold(own[0]), part) for own in parts.values() for part in set(map(fold, own[1:])))
    names = {}
    for folder, (last, *parents) in parts.items():
        if not parents or (shared[fold(last)] == 1 and fold(last) not in given):
            names[folder] = last
        else:
            telling = next((part for part in parents if above[fold(last), fold(part)] == 1), parents[0])
            names[folder] = f"{last} ({telling})"
    return names
