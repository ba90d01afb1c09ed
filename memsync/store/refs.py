"""Refs, moved under git's own lock files so that plain git and other devices wait their turn.

dulwich's `DiskRefsContainer` is not used. It takes a ref's file that is unreadable or empty for one that is missing,
and then gives the older packed value. It also fails at once on a lock, and flushes no folder.
"""

import io
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from memsync.disk import atomic
from memsync.errors import BusyError, DamagedError
from memsync.store.sharing import PRIVATE, Sharing

STALE_SECONDS = 600
_WAIT_SECONDS = 2
_ID = re.compile(rb"[0-9a-f]{40}")


def _packed(git_dir: str) -> dict[str, str]:
    path = os.path.join(git_dir, "packed-refs")
    if not (text := atomic.read(path)):
        return {}
    from dulwich.errors import PackedRefsException
    from dulwich.refs import read_packed_refs_with_peeled

    try:
        return {os.fsdecode(name): id.decode() for id, name, _ in read_packed_refs_with_peeled(io.BytesIO(text))}
    except PackedRefsException:
        raise DamagedError(path, "it is malformed") from None


def read_ref(git_dir: str, name: str) -> str | None:
    """The commit that a ref names."""
    text = atomic.read(os.path.join(git_dir, name))
    if text is None:
        return _packed(git_dir).get(name)
    if not _ID.fullmatch(text.strip()):
        raise DamagedError(os.path.join(git_dir, name), "it does not name a commit")
    return text.strip().decode()


def ref_names(git_dir: str) -> list[str]:
    """Every ref."""
    loose = (
        os.path.relpath(os.path.join(folder, name), git_dir).replace(os.sep, "/")
        for folder, _, names in os.walk(os.path.join(git_dir, "refs"))
        for name in names
        if not name.startswith(".") and not name.endswith(".lock")
    )
    return sorted({*loose, *_packed(git_dir)})


def current_branch(git_dir: str) -> str | None:
    """The ref that `HEAD` follows, or None when it is detached."""
    text = (atomic.read(os.path.join(git_dir, "HEAD")) or b"").strip()
    if _ID.fullmatch(text):
        return None
    if not text.startswith(b"ref: refs/"):
        raise DamagedError(os.path.join(git_dir, "HEAD"), "it names neither a branch nor a commit")
    return os.fsdecode(text[5:])


def wait_for_lock(lock: str, *, crashed: bool) -> None:
    """Wait a moment for a git lock file to go. It is cleared only if our last run died, or it is not of now."""
    deadline = time.monotonic() + _WAIT_SECONDS / (4 if crashed else 1)
    try:
        first = os.stat(lock)
        while time.time() - first.st_mtime < STALE_SECONDS and time.monotonic() < deadline:
            time.sleep(0.01)
            os.stat(lock)
        last = os.stat(lock)
    except FileNotFoundError:
        return
    unchanged = (first.st_ino, first.st_mtime_ns) == (last.st_ino, last.st_mtime_ns)
    if not unchanged or not (crashed or abs(time.time() - last.st_mtime) >= STALE_SECONDS):
        remedy = "Run `memsync sync` when it has finished; a lock is cleared after ten minutes."
        raise BusyError("busy", lock, "git is using the repository", remedy)
    atomic.remove(lock)


@contextmanager
def locked(path: str, *, crashed: bool = False) -> Iterator[None]:
    """Hold git's lock on a file."""
    lock = f"{path}.lock"
    atomic.make_folder(os.path.dirname(path))
    while True:
        try:
            os.close(os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
            break
        except FileExistsError:
            wait_for_lock(lock, crashed=crashed)
    try:
        yield
    finally:
        atomic.remove(lock)


def move_ref(
    git_dir: str, name: str, old: str | None, new: str, *, crashed: bool = False, sharing: Sharing = PRIVATE
) -> bool:
    """Move a ref, unless it is no longer at `old`."""
    path = os.path.join(git_dir, name)
    sharing.make_folder(os.path.dirname(path))
    with locked(path, crashed=crashed):
        if read_ref(git_dir, name) != old:
            return False
        with atomic.staged(atomic.temporary_for(path), [f"{new}\n".encode()]) as temporary:
            sharing.publish(temporary, path)
    return True


def delete_ref(git_dir: str, name: str, *, crashed: bool = False, sharing: Sharing = PRIVATE) -> None:
    """Delete a ref. Its packed value goes first, or a kill would bring that one back."""
    path, packed = os.path.join(git_dir, name), os.path.join(git_dir, "packed-refs")
    sharing.make_folder(os.path.dirname(path))
    with locked(path, crashed=crashed), locked(packed, crashed=crashed):
        line = rb"(?m)^\w+ %s\n(\^\w+\n)?" % re.escape(os.fsencode(name))
        rest, found = re.subn(line, b"", atomic.read(packed) or b"")
        if found:
            with atomic.staged(atomic.temporary_for(packed), [rest]) as temporary:
                sharing.publish(temporary, packed)
        atomic.remove(path)
