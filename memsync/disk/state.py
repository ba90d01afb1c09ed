"""Small JSON files of state, each with a shape: a `NamedTuple` whose fields all have defaults.

A file that is lost, damaged or of the wrong shape reads as those defaults, which must always be safe. The check is
written here because every round pays for it, and the validating libraries take longer to import than a scan takes.
"""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from types import MappingProxyType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, NoReturn, TypeVar, Union, cast, get_args, get_origin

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
        state: T = _reader(cast(Any, shape))(json.loads(data))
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
def _reader(shape: Any) -> Callable[[Any], Any]:
    """A function that gives a JSON value as a shape, and raises ValueError or TypeError if it has another."""
    kind, parts = get_origin(shape) or shape, get_args(shape)
    if kind is Annotated:
        return lambda value: value if re.fullmatch(parts[1], value) else _refuse()
    if kind is Literal:
        return lambda value: value if value in parts else _refuse()
    inner = [_reader(part) for part in parts if part is not ...]
    if kind in (Union, UnionType):
        return lambda value: None if value is None else inner[0](value)
    if kind is Mapping:
        return lambda value: {name: inner[1](item) for name, item in _only(dict, value).items()}
    if kind is tuple and parts[-1] is ...:
        return lambda value: tuple(map(inner[0], _only(list, value)))
    if kind is tuple:
        return lambda value: tuple(read(item) for read, item in zip(inner, _only(list, value), strict=True))
    if fields := {name: _reader(part) for name, part in getattr(shape, "__annotations__", {}).items()}:
        return lambda value: shape(**{name: fields[name](value[name]) for name in _only(dict, value) if name in fields})
    kinds = (float, int) if kind is float else (kind,)
    return lambda value: value if type(value) in kinds or kind is object else _refuse()


def _only(kind: type[T], value: object) -> T:
    return value if isinstance(value, kind) else _refuse()


def _refuse() -> NoReturn:
    raise ValueError("it has another shape")


def _plain(value: Any) -> Any:
    if hasattr(value, "_field_defaults"):
        defaults = value._field_defaults
        value = {name: item for name, item in value._asdict().items() if name not in defaults or item != defaults[name]}
    elif hasattr(value, "__dataclass_fields__"):
        value = vars(value)
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value
