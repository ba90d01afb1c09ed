"""Durable writes: after a crash or a power cut every file is old or new, never partial."""

import errno
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

from memsync.retrying import retrying

if sys.platform != "win32":
    import fcntl

TEMPORARY_SUFFIX = ".memsync-tmp"
MAX_SETTINGS_BYTES = 5 << 20
T = TypeVar("T")
_BUSY_DELAYS = (0.01, 0.03, 0.1, 0.25)
_EDIT_ATTEMPTS = 10
_WORTH_A_BATCH = 50
_F_FULLFSYNC, _F_BARRIERFSYNC = 51, 85  # From macOS's <sys/fcntl.h>. Python 3.11 names only the first.
# Inside `batch`: the folders whose flush is still to come.
_unflushed: ContextVar[set[str] | None] = ContextVar("unflushed", default=None)


def patiently(action: Callable[[], T]) -> T:
    """Do something, trying again briefly on Windows, where a file that another program has open is refused."""
    pauses = _BUSY_DELAYS if sys.platform == "win32" else ()
    return retrying(action, lambda error: isinstance(error, PermissionError), pauses)


def read(path: str) -> bytes | None:
    """A file's bytes, or None if there is no such file."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_limited(path: str, limit: int = MAX_SETTINGS_BYTES) -> bytes | None:
    """`read` for a file that another program writes, which may be of any size, or no file at all."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "It is not a regular file", path)
    if status.st_size > limit:
        raise OSError(errno.EFBIG, f"It is larger than {limit >> 20} MB", path)
    return read(path)


def names_in(folder: str) -> list[str]:
    """A folder's entries in order; none if there is no such folder."""
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def remove(path: str) -> None:
    """Remove a file, if it is there."""
    with suppress(FileNotFoundError):
        if sys.platform == "win32" and not os.access(path, os.W_OK):  # As git leaves its objects.
            os.chmod(path, stat.S_IWRITE)
        patiently(lambda: os.unlink(path))


@contextmanager
def batch(size: int) -> Iterator[None]:
    """Flush new files and renames once, at the end, where there are many and the system can do so.

    A file is still flushed before it replaces another. So a power cut inside can leave only a *new* file empty
    or partial: batch only steps for which that is harmless, and which need not reach the disk in order.
    """
    if size < _WORTH_A_BATCH or sys.platform not in ("linux", "darwin") or _unflushed.get() is not None:
        yield
        return
    folders: set[str] = set()
    token = _unflushed.set(folders)
    try:
        yield
    finally:
        _unflushed.reset(token)
        present = list(filter(os.path.isdir, folders))
        for folder in present if sys.platform == "darwin" else ():
            _flush_folder(folder, None)
        for folder in {os.stat(folder).st_dev: folder for folder in present}.values():
            _flush_disk(folder)


def _flush(descriptor: int, drive_command: int | None) -> None:
    """`fsync`. On macOS that only hands the data to the drive, which must be told to keep its order or to store it."""
    os.fsync(descriptor)
    if sys.platform == "darwin" and drive_command:
        with suppress(OSError):  # Network drives and some disks know neither command.
            fcntl.fcntl(descriptor, drive_command)


def _flush_disk(folder: str) -> None:
    if sys.platform == "darwin":  # It has no `syncfs`. This stores all that the drive has been handed.
        _flush_folder(folder, _F_FULLFSYNC)
        return
    import ctypes

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), folder)
    finally:
        os.close(descriptor)


def sync_folder(folder: str) -> None:
    """Make the renames in a folder durable."""
    if (unflushed := _unflushed.get()) is not None:
        unflushed.add(folder)
    elif sys.platform != "win32":
        _flush_folder(folder, _F_FULLFSYNC)


def _flush_folder(folder: str, drive_command: int | None) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _flush(descriptor, drive_command)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network drives cannot.
            raise
    finally:
        os.close(descriptor)


def make_folder(folder: str, mode: int = 0o777) -> None:
    """Create a folder and its parents, durably."""
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        if parent != folder:
            make_folder(parent)
        os.makedirs(folder, mode, exist_ok=True)
        sync_folder(parent)


def temporary_for(path: str) -> str:
    """Always the same name, so that the run that finishes a killed write also clears its remains."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{zlib.crc32(os.fsencode(name)):08x}{TEMPORARY_SUFFIX}")


def create(path: str, chunks: Iterable[bytes | bytearray], mode: int | None = None, *, replaces: bool = False) -> None:
    """Write a file under a name that nothing reads yet. One that `replaces` another is flushed even in a batch."""
    with open(path, "xb") as file:
        if mode is not None:
            os.chmod(path, mode)
        file.writelines(chunks)
        file.flush()
        if replaces or _unflushed.get() is None:
            _flush(file.fileno(), _F_BARRIERFSYNC)
        elif sys.platform == "darwin":
            _flush(file.fileno(), None)


@contextmanager
def staged(
    temporary: str, chunks: Iterable[bytes | bytearray], mode: int | None = None, *, replaces: bool = True
) -> Iterator[str]:
    """A complete file, already on the disk, for the caller to rename. Removed if it does not."""
    make_folder(os.path.dirname(temporary))
    remove(temporary)  # Never truncated: what a kill left may be a second link to a note.
    try:
        create(temporary, chunks, mode, replaces=replaces)
        yield temporary
    finally:
        remove(temporary)


@contextmanager
def in_the_name_of(path: str) -> Iterator[None]:
    """Let an error name the file that is being written, and not its temporary one."""
    try:
        yield
    except OSError as error:
        if error.filename in (None, temporary_for(path)):
            error.filename, error.filename2 = path, None
        raise


def replace(source: str, target: str) -> None:
    """Rename a file over another, durably."""
    patiently(lambda: os.replace(source, target))
    sync_folder(os.path.dirname(target))


def write(path: str, data: bytes | bytearray, mode: int | None = None) -> None:
    """Write a file that only memsync writes, under the lock."""
    with in_the_name_of(path), staged(temporary_for(path), [data], mode, replaces=os.path.exists(path)) as temporary:
        replace(temporary, path)


def edit(path: str, change: Callable[[bytes | None], bytes | None]) -> None:
    """Change a file that others write too, through any symlink and keeping its mode.

    None stands for no file, both ways.
    """
    path = os.path.realpath(path)
    for _ in range(_EDIT_ATTEMPTS):
        old = read_limited(path)
        new = change(old)
        if new == old:
            return
        if new is None:
            remove(path)
            return
        mode = None if old is None else stat.S_IMODE(os.stat(path).st_mode)
        with in_the_name_of(path), staged(temporary_for(path), [new], mode, replaces=old is not None) as temporary:
            if read(path) == old:
                replace(temporary, path)
                return
    raise OSError(errno.EBUSY, "Another program keeps changing it", path)


def unused_name(path: str) -> str:
    """`path`, or the first numbered form of it that nothing has."""
    candidate, number = path, 1
    while os.path.lexists(candidate):
        number += 1
        candidate = f"{path}.{number}"
    return candidate
