"""Small JSON files of state. One that is lost or damaged reads as empty, which must always be safe."""

import json
from typing import Any

from memsync.disk import atomic
from memsync.keys.meta import parse_record


def load(path: str) -> dict[str, Any]:
    """The object in a state file."""
    return parse_record(atomic.read(path) or b"") or {}


def save(path: str, state: dict[str, Any]) -> None:
    """Write a state file durably."""
    atomic.write(path, json.dumps(state).encode())


class State:
    """A state file whose every change is on disk before the next step."""

    def __init__(self, path: str, *, writable: bool = True) -> None:
        self._path, self._writable = path, writable
        self._values = load(path)

    def get(self, name: str, default: Any = None) -> Any:
        """A value. Do not change it in place."""
        return self._values.get(name, default)

    def set(self, **values: object) -> None:
        """Change some values; an empty one is removed."""
        updated = {name: value for name, value in {**self._values, **values}.items() if value}
        if updated != self._values and self._writable:
            save(self._path, updated)
        self._values = updated
