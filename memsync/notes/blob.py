"""A file's content, known by its git id and read only when someone looks."""

import hashlib
from collections.abc import Callable, Mapping

INDEX, INDEX_MORE = "MEMORY.md", "MEMORY-more.md"
INDEX_FILES = (INDEX, INDEX_MORE)
MAX_FILE_BYTES = 5 * 1024 * 1024


def object_id(kind: bytes, data: bytes) -> str:
    """The id that git gives an object."""
    digest = hashlib.sha1(b"%s %d\0" % (kind, len(data)), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


class Blob:
    """Blobs are equal when their bytes are, which takes no reading to find out, and no executable bit differs."""

    __slots__ = ("_source", "executable", "id", "mtime")

    def __init__(
        self,
        id: str,
        source: bytes | Callable[[str], bytes],
        mtime: float | None = None,
        executable: bool | None = None,
    ) -> None:
        self.id, self._source = id, source
        # None where the bit does not count, or the disk has none. Whatever such a blob replaces keeps its own.
        self.executable = executable
        self.mtime = mtime  # Of the file that it was read from, so that a copy keeps its age.

    @classmethod
    def of(cls, data: bytes, mtime: float | None = None) -> "Blob":
        """The blob of these bytes."""
        return cls(object_id(b"blob", data), data, mtime)

    @property
    def data(self) -> bytes:
        """The bytes."""
        if not isinstance(self._source, bytes):
            self._source = self._source(self.id)
        return self._source

    def with_bit(self, executable: bool | None) -> "Blob":
        """The same bytes, with another executable bit."""
        return self if executable is self.executable else Blob(self.id, self._source, self.mtime, executable)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Blob) or self.id != other.id:
            return False
        return self.executable is other.executable or self.executable is None or other.executable is None

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"Blob({self.id[:8]})"


# A folder's files, by their path inside it, with "/".
Files = Mapping[str, Blob]


def is_note(path: str) -> bool:
    """Whether a path inside a memory folder is a note."""
    return path.lower().endswith(".md") and path not in INDEX_FILES


def ancestors(path: str) -> list[str]:
    """The folders on the way to a path, outermost first."""
    return [path[:position] for position, character in enumerate(path) if character == "/"]


def differing(one: Files, other: Files) -> list[str]:
    """The paths at which two folders differ, in order."""
    return sorted(path for path in one.keys() | other.keys() if one.get(path) != other.get(path))


def overlay(files: Files, changes: Mapping[str, Blob | None]) -> dict[str, Blob]:
    """A folder with some files replaced, and those that map to None removed."""
    return {path: blob for path, blob in {**files, **changes}.items() if blob is not None}
