"""One run's hold on a device: its lock, settings, state and store."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from memsync.config import Layout, Machine
from memsync.disk import atomic
from memsync.disk.cache import Cache
from memsync.disk.reconcile import Dated, Merge, Reconciled, reconcile
from memsync.disk.scan import Scan
from memsync.disk.state import State
from memsync.engine.findings import Findings
from memsync.engine.settings import load_config, make_root, save_config
from memsync.errors import BusyError, MemsyncError, describe
from memsync.keys.meta import Meta
from memsync.notes.blob import Blob, Files
from memsync.notes.folder import merge_folder
from memsync.store.repository import Store
from memsync.store.trees import Snapshot

LOCK_WAIT = 10.0
# A stage's name, and how many of its steps are done, of how many.
Progress = Callable[[str, int, int], None]


class Session:
    """Every step goes through a session. One that is not `writable` takes the same steps in memory."""

    def __init__(self, machine: Machine, *, writable: bool, crashed: bool = False) -> None:
        self.machine, self.writable, self.crashed = machine, writable, crashed
        self.layout = Layout(machine)
        self.config = load_config(self.layout)
        self.cache = Cache(self.layout.cache)
        self.store = Store(self.layout.store, self.cache, writable=writable)
        self.state = self.local("state")
        self.findings = Findings()
        self.progress: Progress = lambda stage, done, total: None
        self.head: str | None = None
        # The folders of the store that were changed on disk since they were last committed.
        self.touched: set[str] = set()
        # The folders whose changes are not this device's to commit, each with the key that used it.
        self.detached: dict[str, str] = {}
        self._meta: tuple[str | None, Meta] | None = None
        self._imagined: dict[str, dict[str, Blob]] = {}

    def local(self, name: str) -> State:
        """A state file in `local/`."""
        return State(os.path.join(self.layout.local, f"{name}.json"), writable=self.writable)

    def now(self) -> float:
        """The device's clock."""
        return self.machine.clock()

    def configure(self, **changes: Any) -> None:
        """Change some settings."""
        changes = {name: value for name, value in changes.items() if getattr(self.config, name) != value}
        if changes and self.writable:
            save_config(self.layout, changes)
        self.config = replace(self.config, **changes)

    def note_claude_dir(self) -> None:
        """Remember this run's Claude Code config directory: a scheduled run is not told of it."""
        given = self.machine.claude_dir
        seen = self.layout.shorten(os.path.abspath(given)) if given else "~/.claude"
        self.configure(claude_dirs=tuple(dict.fromkeys((*self.config.claude_dirs, seen))))

    @property
    def claude_dirs(self) -> list[str]:
        """Every Claude Code config directory seen so far, each once."""
        paths = [self.layout.expand(path) for path in self.config.claude_dirs]
        real = {os.path.realpath(path): path for path in reversed(paths)}
        return [path for path in paths if path in real.values()]

    @cached_property
    def device(self) -> str:
        """This device's id. A copy of memsync's folder has other inodes, which makes it a new device."""
        state = self.local("device")
        inode = os.stat(self.layout.local).st_ino if os.path.isdir(self.layout.local) else 0
        if state.get("place") != [self.layout.local, inode] or not str(state.get("id", "")).isalnum():
            state.set(id=os.urandom(6).hex(), place=[self.layout.local, inode])
        return str(state.get("id"))

    @property
    def snapshot(self) -> Snapshot:
        """What is committed."""
        return self.store.commits.snapshot(self.head)

    @property
    def meta(self) -> Meta:
        """The committed `meta/`."""
        if self._meta is None or self._meta[0] != self.head:
            self._meta = (self.head, self.store.meta(self.snapshot))
        return self._meta[1]

    def files(self, folder: str) -> Files:
        """The committed files of a folder of the store."""
        return self.store.trees.files(self.snapshot, folder)

    def create_commit(self, snapshot: Snapshot, parents: Sequence[str | None], message: str) -> str:
        """A commit by this device. Nothing moves."""
        author = (self.device, self.machine.name)
        return self.store.commits.create(snapshot, list(filter(None, parents)), message, author, self.now())

    def shown(self, path: str) -> str:
        """A path inside the store, as a person would type it."""
        return self.layout.shorten(self.layout.in_store(path))

    def scan(self, path: str, *, deep: bool = True) -> Scan:
        """A folder as it is now."""
        scan = Scan(path, self.cache, deep=deep)
        if path in self._imagined:
            scan.imagine(self._imagined[path])
        return scan

    def reconcile(
        self,
        path: str,
        base: Files,
        target: Files,
        *,
        dated: Dated = lambda blob: None,
        merge: Merge = merge_folder,
        deep: bool = True,
    ) -> Reconciled:
        """Change any folder of notes from `base` to `target`."""
        if self.writable:
            return reconcile(path, base, target, now=self.now(), cache=self.cache, dated=dated, merge=merge, deep=deep)
        self._imagined[path], overlaps = merge(base, self.scan(path, deep=deep).files, target)
        return Reconciled(overlaps, {})

    def change_folder(self, folder: str, base: Files, target: Files, **options: Any) -> dict[str, str]:
        """Reconcile a folder of the store. Returns the reason for each path that could not be changed."""
        overlaps, behind = self.reconcile(self.layout.in_store(folder), base, target, **options)
        self.touched.add(folder)
        if overlaps:  # The commit that takes the note names them.
            self.state.set(overlaps=sorted({*self.state.get("overlaps", []), *(f"{folder}/{p}" for p in overlaps)}))
        return behind

    def backup_path(self, label: str) -> str:
        """An unused place in `backups/`."""
        day = time.strftime("%Y-%m-%d-%H%M%S", time.gmtime(self.now()))
        return atomic.unused_name(os.path.join(self.layout.backups, day, label))

    def back_up(self, label: str, files: Files) -> str:
        """Save files in `backups/`. Returns where, as a person would type it."""
        folder = self.backup_path(label)
        for path, blob in files.items() if self.writable else ():
            atomic.write(os.path.join(folder, *path.split("/")), blob.data)
        return self.layout.shorten(folder)


@contextmanager
def _lock(layout: Layout, wait: float) -> Iterator[bool]:
    """Hold the device's lock. Gives whether the last run that held it died."""
    from filelock import FileLock, Timeout

    make_root(layout)
    atomic.make_folder(layout.local)
    lock, running = FileLock(os.path.join(layout.local, "lock")), os.path.join(layout.local, "running")
    try:
        lock.acquire(timeout=wait, poll_interval=0.02)
    except Timeout:
        raise BusyError("busy", layout.root, "another memsync is running", "Try again in a moment.") from None
    try:
        crashed = os.path.exists(running)
        with open(running, "wb"):
            pass
        try:
            yield crashed
        except MemsyncError:
            if not crashed:  # Or else what the dead run left may still be there.
                atomic.remove(running)
            raise
        atomic.remove(running)
    finally:
        lock.release()


@contextmanager
def open_session(
    machine: Machine, *, writable: bool = True, migrated: bool = True, wait: float = LOCK_WAIT
) -> Iterator[Session]:
    """A session, under the lock if it may write. `migrated` demands that `migrate` has run."""
    layout = Layout(machine)
    try:
        if migrated and not (os.path.exists(layout.config) and load_config(layout).migrated):
            cause = "memsync is not set up here"
            raise MemsyncError("not-migrated", layout.shorten(layout.root), cause, "Run `memsync migrate`.")
        with ExitStack() as stack:
            crashed = stack.enter_context(_lock(layout, wait)) if writable else False
            session = Session(machine, writable=writable, crashed=crashed)
            try:
                yield session
                if writable:
                    session.cache.save()
            finally:
                with suppress(OSError):
                    session.store.objects.close()
    except OSError as error:
        subject = os.fsdecode(error.filename) if isinstance(error.filename, str | bytes) else layout.root
        remedy = "Nothing was lost. Put that right, then run the command again."
        raise MemsyncError("disk", layout.shorten(subject), describe(error), remedy) from error
