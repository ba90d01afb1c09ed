"""Reading a folder: one `stat` per file, and a read only for what changed."""

import errno
import hashlib
import marshal
import os
import sys
import time
import unicodedata
import zlib
from functools import cached_property, partial
from operator import itemgetter
from stat import S_ISDIR, S_ISLNK, S_ISREG, S_IXUSR

from memsync.disk.atomic import TEMPORARY_SUFFIX
from memsync.disk.cache import RACY_NS, Cache, Signature, is_racy
from memsync.disk.listing import Row, rows_of
from memsync.disk.names import (
    MARKS_OF_INSTALLED,
    MAX_DEPTH,
    TOO_LARGE,
    UNIT_TOO_LARGE,
    holds_credentials,
    is_safe,
    is_skipped,
)
from memsync.errors import describe
from memsync.notes.blob import Blob, object_id
from memsync.notes.kinds import NOTES, FolderKind

HAS_EXECUTABLE_BITS = sys.platform != "win32"
SYMLINK = "a symbolic link"
ODD_NAME = "its name holds characters that git or a terminal would misread"
REPOSITORY = "a git repository"
INSTALLED = "a virtual environment or a cache"
CREDENTIALS = "a file for credentials"

_NAME, _MODE, _MTIME, _CTIME = itemgetter(0), itemgetter(1), itemgetter(3), itemgetter(4)
# So that one changed note does not make a round load and save the ids of all the others.
_SECTIONS = 16


def _row_of(directory: str, name: str) -> list[Row]:
    try:
        s = os.lstat(f"{directory}{name}")
    except FileNotFoundError:
        return []
    return [(name, s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino)]


def _not_ours(rows: list[Row]) -> str | None:
    """What a folder beside programs is, if another tool has made it."""
    names = set(map(_NAME, rows))
    return REPOSITORY if ".git" in names else None if names.isdisjoint(MARKS_OF_INSTALLED) else INSTALLED


class _Entries:
    """A folder's entries, sorted out."""

    def __init__(self) -> None:
        self.signatures: dict[str, Signature] = {}
        self.executables: set[str] = set()
        self.unread: dict[str, str] = {}
        self.leftovers: list[str] = []
        self.spellings: dict[str, str] = {}  # The names that are not NFC on disk, by path.


class Scan:
    """A folder's files at one moment, by their NFC path inside it. `only` limits it to the file of that name."""

    def __init__(
        self, folder: str, cache: Cache | None = None, *, deep: bool = True, kind: FolderKind = NOTES, only: str = ""
    ) -> None:
        self.folder, self._cache = folder, None if only else cache
        self._programs, self.largest_file = kind.has_programs, kind.largest_file
        self.too_large = UNIT_TOO_LARGE if kind.has_programs else TOO_LARGE  # What to say of a larger one.
        self._top_names = (only,) if only else kind.within
        self.missing = self._imagined = False
        self._began = time.time_ns()
        # By each directory's path below the folder, with a final "/": its rows, or why it cannot be read.
        self._listings: dict[str, list[Row] | str] = {}
        self._list("", deep and not only)

    def _list(self, below: str, deep: bool) -> None:
        directory = f"{self.folder}/{below}"
        try:
            if below or self._top_names is None:
                rows = rows_of(directory)
            else:
                rows = [row for name in self._top_names for row in _row_of(directory, name)]
            self._listings[below] = rows
        except FileNotFoundError:
            self.missing |= not below
            return
        except OSError as error:
            self._listings[below] = f"cannot be read ({describe(error)})"
            return
        if deep and below.count("/") < MAX_DEPTH and any(map(S_ISDIR, map(_MODE, rows))):
            if self._programs and _not_ours(rows):
                return
            for name, mode, *_ in rows:
                if S_ISDIR(mode) and not is_skipped(name, self._programs):
                    self._list(f"{below}{name}/", deep)

    @property
    def listed(self) -> list[str]:
        """The folders that it listed, or tried to."""
        return [f"{self.folder}/{below}" for below in self._listings or [""] if below or self._top_names is None]

    @property
    def looked_for(self) -> list[str]:
        """The paths that it looked at instead of listing the folder itself."""
        return [os.path.join(self.folder, name) for name in self._top_names or ()]

    @property
    def stamp(self) -> bytes | None:
        """Equal stamps mean that nothing has changed. None where the timestamps cannot vouch for that."""
        for rows in self._listings.values():
            if isinstance(rows, str):
                return None
            if rows and max(max(map(_MTIME, rows)), max(map(_CTIME, rows))) > self._began - RACY_NS:
                return None
        return self.digest

    @property
    def digest(self) -> bytes | None:
        """For comparing with a saved `stamp`, and quicker to work out. Never save it: it may rest on new timestamps."""
        if self.missing or self._imagined:
            return None
        return hashlib.blake2b(marshal.dumps(self._listings, 2), digest_size=16).digest()

    @cached_property
    def _entries(self) -> _Entries:
        found = _Entries()
        self._sort_out("", "", found)
        return found

    def _sort_out(self, below: str, prefix: str, found: _Entries) -> None:
        rows = self._listings.get(below, [])
        if isinstance(rows, str):
            found.unread[prefix[:-1]] = rows
            return
        if self._programs and (what := _not_ours(rows)):
            found.unread[prefix[:-1]] = what
            return
        for name, mode, size, mtime, ctime, inode in rows:
            path = prefix + _nfc(name)
            if is_skipped(name, self._programs):
                if name.endswith(TEMPORARY_SUFFIX):
                    found.leftovers.append(os.path.join(self.folder, below, name))
                elif name.endswith(".icloud"):
                    found.unread[prefix + _nfc(name[1:-7])] = "not downloaded from the cloud drive"
                continue
            if path != prefix + name:
                if path in found.spellings or any(row[0] == _nfc(name) for row in rows):
                    found.unread[prefix + name] = "another file has this name in a different Unicode form"
                    continue
                found.spellings[path] = name
            if not is_safe(name, self._programs):
                found.unread[path] = ODD_NAME
            elif self._programs and holds_credentials(name):
                found.unread[path] = CREDENTIALS
            elif S_ISREG(mode) and size <= self.largest_file:
                found.signatures[path] = (size, mtime, ctime, inode)
                if mode & S_IXUSR:
                    found.executables.add(path)
            elif S_ISREG(mode):
                found.unread[path] = self.too_large
            elif not S_ISDIR(mode):
                found.unread[path] = SYMLINK if S_ISLNK(mode) else "not a regular file"
            elif path.count("/") >= MAX_DEPTH:
                found.unread[path] = f"more than {MAX_DEPTH} folders deep"
            else:
                self._sort_out(f"{below}{name}/", f"{path}/", found)

    @property
    def unread(self) -> dict[str, str]:
        """What is there but cannot be taken, with the reason. It is never a deletion. "" is the folder itself."""
        return self._entries.unread

    @property
    def leftovers(self) -> list[str]:
        """Our own temporary files, left by a kill."""
        return self._entries.leftovers

    @property
    def paths(self) -> list[str]:
        """The files' paths, which takes no reading."""
        return list(self._entries.signatures)

    @property
    def sizes(self) -> dict[str, int]:
        """The files' sizes, which takes no reading."""
        return {path: stamp[0] for path, stamp in self._entries.signatures.items()}

    def leave(self, reasons: dict[str, str]) -> None:
        """Count some more files and folders as `unread`. Call it before `files`, so that they are never opened."""
        self.unread.update(reasons)
        for path in list(filter(self.hidden, self.paths)):
            del self._entries.signatures[path]

    def imagine(self, files: dict[str, Blob]) -> None:
        """Show these files instead: what a dry run would have left here."""
        self.files, self.missing, self._imagined = files, False, True

    @cached_property
    def files(self) -> dict[str, Blob]:
        """The files. Ask for them before `unread`, which gains those that cannot be opened."""
        section = f"scan-{zlib.crc32(os.fsencode(self.folder)) % _SECTIONS}"
        packed = self._cache.get(section, self.folder) if self._cache else None
        known: dict[str, tuple[Signature, str]] = marshal.loads(packed) if packed else {}
        files, remembered = {}, {}
        for path, stamp in self._entries.signatures.items():
            if path in known and known[path][0] == stamp:
                files[path] = Blob(known[path][1], partial(self._read_again, path), stamp[1] / 1e9)
            else:
                try:
                    files[path] = Blob.of(self._read(path), stamp[1] / 1e9)
                except FileNotFoundError:
                    continue
                except OSError as error:
                    self.unread[path] = f"cannot be read ({describe(error)})"
                    continue
            if not is_racy(stamp, self._began):
                remembered[path] = (stamp, files[path].id)
        if self._cache and remembered != known:
            self._cache.put(section, self.folder, marshal.dumps(remembered))
        if self._programs and HAS_EXECUTABLE_BITS:
            return {path: blob.with_bit(path in self._entries.executables) for path, blob in files.items()}
        return files

    def _read(self, path: str) -> bytes:
        with open(self.locate(path), "rb", buffering=0) as file:
            return file.read()

    def _read_again(self, path: str, expected: str) -> bytes:
        data = self._read(path)
        if object_id(b"blob", data) != expected:
            raise OSError(errno.EBUSY, "It changed while it was being read", self.locate(path))
        return data

    def locate(self, path: str) -> str:
        """Where a path is on disk, in the Unicode form that it has there."""
        parts = path.split("/")
        if spellings := self._entries.spellings:
            parts = [spellings.get("/".join(parts[: n + 1]), part) for n, part in enumerate(parts)]
        return os.sep.join([self.folder, *parts])

    def hidden(self, path: str) -> str | None:
        """Why a path, or a folder on the way to it, could not be taken."""
        while self.unread:
            if path in self.unread:
                return self.unread[path]
            if not path:
                break
            path = path.rpartition("/")[0]
        return None


def _nfc(name: str) -> str:
    return unicodedata.normalize("NFC", name)
