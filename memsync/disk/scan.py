"""Reading a folder: one `stat` per file, and a read only for what changed."""

import errno
import hashlib
import marshal
import os
import time
import unicodedata
from functools import cached_property, partial

from memsync.disk.atomic import TEMPORARY_SUFFIX
from memsync.disk.cache import Cache, Signature, is_racy, signature
from memsync.disk.names import MAX_DEPTH, MAX_FILE_BYTES, TOO_LARGE, is_safe, is_skipped
from memsync.errors import describe
from memsync.notes.blob import Blob, object_id

SYMLINK = "a symbolic link"


class Scan:
    """A folder's files at one moment, by their NFC path inside it.

    What is there but cannot be taken is in `unread` with the reason, and is never a deletion.
    The path "" there is the folder itself.
    """

    def __init__(self, folder: str, cache: Cache | None = None, *, deep: bool = True) -> None:
        self.folder, self._cache, self._deep = folder, cache, deep
        self.missing = self._imagined = False
        self.unread: dict[str, str] = {}
        self.leftovers: list[str] = []  # Our own temporary files, left by a kill.
        self._signatures: dict[str, Signature] = {}
        self._spellings: dict[str, str] = {}
        self._began = time.time_ns()
        self._walk(folder, "")

    def _walk(self, directory: str, prefix: str) -> None:
        try:
            with os.scandir(directory) as listing:
                entries = list(listing)
        except FileNotFoundError:
            self.missing |= not prefix
            return
        except OSError as error:
            self.unread[prefix[:-1]] = f"cannot be read ({describe(error)})"
            return
        for entry in entries:
            name = entry.name
            if is_skipped(name):
                if name.endswith(TEMPORARY_SUFFIX):
                    self.leftovers.append(entry.path)
                elif name.endswith(".icloud"):
                    self.unread[prefix + _nfc(name[1:-7])] = "not downloaded from the cloud drive"
                continue
            path = prefix + name
            if not name.isascii() and _nfc(name) != name:
                if any(other.name == _nfc(name) for other in entries):
                    self.unread[path] = "another file has this name in a different Unicode form"
                    continue
                path = prefix + _nfc(name)
                self._spellings[path] = name
            try:
                self._take(entry, path)
            except FileNotFoundError:
                pass
            except OSError as error:
                self.unread[path] = f"cannot be read ({describe(error)})"

    def _take(self, entry: os.DirEntry[str], path: str) -> None:
        if not is_safe(entry.name):
            self.unread[path] = "its name holds characters that git or a terminal would misread"
        elif entry.is_file(follow_symlinks=False):
            stamp = signature(entry.stat(follow_symlinks=False))
            if stamp[0] > MAX_FILE_BYTES:
                self.unread[path] = TOO_LARGE
            else:
                self._signatures[path] = stamp
        elif entry.is_symlink():
            self.unread[path] = SYMLINK
        elif not entry.is_dir(follow_symlinks=False):
            self.unread[path] = "not a regular file"
        elif path.count("/") >= MAX_DEPTH:
            self.unread[path] = f"more than {MAX_DEPTH} folders deep"
        elif self._deep:
            self._walk(entry.path, path + "/")

    def imagine(self, files: dict[str, Blob]) -> None:
        """Show these files instead: what a dry run would have left here."""
        self.files, self.missing, self._imagined = files, False, True

    @property
    def paths(self) -> list[str]:
        """The files' paths, which takes no reading."""
        return list(self._signatures)

    @property
    def stamp(self) -> bytes | None:
        """Equal stamps mean equal content. None where the signatures cannot vouch for it."""
        if self.missing or self.unread or self.leftovers or self._imagined:
            return None
        if any(is_racy(stamp, self._began) for stamp in self._signatures.values()):
            return None
        return hashlib.blake2b(marshal.dumps(self._signatures, 2), digest_size=16).digest()

    @cached_property
    def files(self) -> dict[str, Blob]:
        """The files. Ask for them before `unread`, which gains those that cannot be opened."""
        packed = self._cache.get("scan", self.folder) if self._cache else None
        known: dict[str, tuple[Signature, str]] = marshal.loads(packed) if packed else {}
        files, remembered = {}, {}
        for path, stamp in self._signatures.items():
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
            self._cache.put("scan", self.folder, marshal.dumps(remembered))
        return files

    def _read(self, path: str) -> bytes:
        with open(self.locate(path), "rb") as file:
            return file.read()

    def _read_again(self, path: str, expected: str) -> bytes:
        data = self._read(path)
        if object_id(b"blob", data) != expected:
            raise OSError(errno.EBUSY, "It changed while it was being read", self.locate(path))
        return data

    def locate(self, path: str) -> str:
        """Where a path is on disk, in the Unicode form that it has there."""
        parts = path.split("/")
        if self._spellings:
            parts = [self._spellings.get("/".join(parts[: n + 1]), part) for n, part in enumerate(parts)]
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
