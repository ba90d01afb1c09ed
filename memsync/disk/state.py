"""Small JSON files of state, each with a shape: a `NamedTuple` whose fields all have defaults.

A file that is lost, damaged or of the wrong shape reads as those defaults, which must always be safe. The check is
written here because every round pays for it, and the validating libraries take longer to import than a scan takes.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property
from types import MappingProxyType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, TypeVar, Union, get_args, get_origin

from memsync.disk import atomic

if TYPE_CHECKING:
    from memsync.disk.disk import Disk

T = TypeVar("T")
ObjectId = Annotated[str, "[0-9a-f]{40}"]
NOTHING: Mapping[str, Any] = MappingProxyType({})


def parse(data: bytes | None, shape: type[T]) -> T:
    """The state in a file's bytes."""
    return parse_whole(data or b"{}", shape) or shape()


def parse_whole(data: bytes, shape: type[T]) -> T | None:
    """The same, or None if the file is damaged."""
    with suppress(ValueError, TypeError, RecursionError):
        state: T = _checked(json.loads(data), shape)
        return state
    return None


def dump(state: object) -> bytes:
    """The reverse of `parse`. A field that has its default is left out."""
    return json.dumps(_plain(state)).encode()


def load(path: str, shape: type[T]) -> T:
    """The state in a file, for a reader that holds no lock."""
    return parse(atomic.read(path), shape)


def save(path: str, state: object) -> None:
    """Write a state file durably."""
    atomic.write(path, dump(state))


class StateFile(Generic[T]):
    """A state file whose every change is on disk before the next step."""

    def __init__(self, disk: "Disk", path: str, shape: type[T]) -> None:
        self._disk, self._path, self._shape = disk, path, shape

    @cached_property
    def value(self) -> T:
        """The state."""
        return parse(self._disk.read(self._path), self._shape)

    def update(self, **changes: Any) -> None:
        """Change some fields."""
        updated = self.value._replace(**changes)  # type: ignore[attr-defined]
        if updated != self.value:
            self._disk.write(self._path, dump(updated))
            self.value = updated

    def reset(self) -> None:
        """Give every field its default."""
        self.update(**self._shape()._asdict())  # type: ignore[attr-defined]


@cache
def _taken_apart(shape: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(shape) or shape, get_args(shape)


def _checked(value: Any, shape: Any) -> Any:
    """A JSON value as its shape. Raises ValueError or TypeError if it has another."""
    if type(value) is shape:
        return value
    kind, parts = _taken_apart(shape)
    if kind in (Union, UnionType):
        return None if value is None else _checked(value, parts[0])
    if kind is Mapping and isinstance(value, dict):
        return {name: _checked(item, parts[1]) for name, item in value.items()}
    if kind is tuple and isinstance(value, list):
        shapes = parts[:1] * len(value) if parts[-1] is ... else parts
        return tuple(_checked(item, part) for item, part in zip(value, shapes, strict=True))
    if kind is Annotated and re.fullmatch(parts[1], value):
        return value
    if kind is object or type(value) is kind or (kind is float and type(value) is int):
        return value
    if kind is Literal and value in parts:
        return value
    if isinstance(value, dict) and (fields := getattr(shape, "__annotations__", None)):
        return shape(**{name: _checked(item, fields[name]) for name, item in value.items() if name in fields})
    raise ValueError(shape)


def _plain(value: Any) -> Any:
    if hasattr(value, "_field_defaults"):
        defaults = value._field_defaults
        value = {name: item for name, item in value._asdict().items() if name not in defaults or item != defaults[name]}
    elif hasattr(value, "__dataclass_fields__"):
        value = vars(value)
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value
