"""The devices of a store, and the names that tell them apart."""

from collections import Counter

from memsync.keys.meta import Meta, Record
from memsync.keys.names import fold

_SHORT_ID = 4


def record_path(id: str) -> str:
    """The path below meta/ of a device's record."""
    return f"devices/{id}.json"


def record_of(meta: Meta, id: str) -> Record:
    """A device's record, which is empty if it has none."""
    return meta.records.get(record_path(id), {})


def text_in(record: Record, field: str) -> str:
    """A field of a record, on one line. Anyone may have written it, so what is not text counts as missing."""
    value = record.get(field)
    return " ".join(value.split()) if isinstance(value, str) else ""


class Names:
    """What each device is called. Two with one name each get the start of their id after it: `mac-3f9a`."""

    def __init__(self, meta: Meta) -> None:
        self._given = {id: text_in(record_of(meta, id), "name") or id for id in meta.devices}
        self._retired = {id for id in meta.devices if record_of(meta, id).get("retired")}
        self._uses = Counter(fold(name) for id, name in self._given.items() if id not in self._retired)

    def of(self, id: str, otherwise: str = "") -> str:
        """The name of a device. One with no record, such as a throwaway machine, is called `otherwise`."""
        name = self._given.get(id) or otherwise or id
        is_listed = id in self._given and id not in self._retired
        if not id or self._uses[fold(name)] <= is_listed:
            return name
        is_enough = not any(other != id and other[:_SHORT_ID] == id[:_SHORT_ID] for other in self._given)
        return f"{name}-{id[:_SHORT_ID] if is_enough else id}"
