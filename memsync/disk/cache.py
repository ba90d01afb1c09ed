"""`cache/`: answers worth remembering, any of which may be lost or damaged at no cost but time."""

import marshal
import os
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

T = TypeVar("T")
Signature = tuple[int, int, int, int]
# A file can change twice within one tick of a coarse clock and keep its signature.
RACY_NS = 2_000_000_000
_VERSION = 3


def signature(status: os.stat_result) -> Signature:
    """What changes when a file does."""
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def is_racy(stamp: Signature, now_ns: int) -> bool:
    """Whether a file changed too recently for its signature to vouch for its content."""
    return max(stamp[1], stamp[2]) > now_ns - RACY_NS


class Cache:
    """Named sections of plain values, each loaded when first used and saved only if it changed."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._sections: dict[str, dict[str, Any]] = {}
        self._changed: set[str] = set()
        self.files: set[str] = set()  # Those that `of_file` was asked about, for the gate.

    def _section(self, name: str) -> dict[str, Any]:
        if name not in self._sections:
            self._sections[name] = {}
            with suppress(OSError, ValueError, EOFError), open(self._path(name), "rb") as file:
                checksum, data = file.read(4), file.read()
                if checksum == _checksum(data):
                    self._sections[name] = marshal.loads(data)
        return self._sections[name]

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, f"{name}.bin")

    def get(self, section: str, key: str) -> Any:
        """A remembered value, or None."""
        return self._section(section).get(key)

    def put(self, section: str, key: str, value: object) -> None:
        """Remember a value made of plain built-in types."""
        if self.get(section, key) != value:
            self._sections[section][key] = value
            self._changed.add(section)

    def memo(self, section: str, key: str, version: object, compute: Callable[[], T]) -> T:
        """The value for `key`, computed again only when `version` differs from last time."""
        entry = self.get(section, key)
        if entry is None or entry[0] != version:
            entry = (version, compute())
            self.put(section, key, entry)
        return cast(T, entry[1])

    def of_file(self, section: str, path: str, compute: Callable[[str], T]) -> T | None:
        """What `compute` makes of a file, computed again only when it changes. None if it is not there."""
        self.files.add(path)
        try:
            stamp = signature(os.stat(path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        if is_racy(stamp, time.time_ns()):
            return compute(path)
        return self.memo(section, path, stamp, lambda: compute(path))

    def save(self) -> None:
        """Write what changed. No fsync: the checksum catches a torn file."""
        with suppress(OSError):
            for name in sorted(self._changed):
                os.makedirs(self._folder, exist_ok=True)
                data = marshal.dumps(self._sections[name])
                with open(self._path(name), "wb") as file:
                    file.writelines((_checksum(data), data))
        self._changed.clear()

    def clear(self) -> None:
        """Forget everything, on disk too."""
        self._sections.clear()
        self._changed.clear()
        with suppress(FileNotFoundError):
            for name in os.listdir(self._folder):
                if name.endswith((".bin", ".sqlite", ".sqlite-journal")):  # The last two are the search index.
                    os.unlink(os.path.join(self._folder, name))


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data, _VERSION << 8 | marshal.version).to_bytes(4, "big")
