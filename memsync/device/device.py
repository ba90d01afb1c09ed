"""One run's hold on a device: its settings, state and disk."""

import os
import time
from functools import cached_property
from typing import Any, TypeVar

from memsync.config import Machine
from memsync.device.findings import Findings
from memsync.device.settings import load_config, save_config
from memsync.device.state import DeviceId, LocalState, Places, SyncState
from memsync.disk import atomic
from memsync.disk.cache import Cache
from memsync.disk.disk import Disk, DryDisk
from memsync.disk.reconcile import Reconciled
from memsync.disk.scan import Scan
from memsync.disk.state import StateFile
from memsync.layout import Layout, is_within
from memsync.notes.blob import Files
from memsync.progress import Progress
from memsync.store.repository import Store
from memsync.store.trees import join, kind_of

T = TypeVar("T")
EVERYWHERE = ""


class Device:
    """`crashed` says that the last run died. In a dry run, `disk` only records."""

    def __init__(self, machine: Machine, *, dry_run: bool, crashed: bool = False) -> None:
        self.machine, self.crashed = machine, crashed
        self.has_resumed = False  # Not every command looks for what a killed run left.
        self.has_more_to_do = False  # Whether the next round has work even if nothing changes.
        self.layout = Layout(machine)
        self.config = load_config(self.layout)
        self.cache = Cache(self.layout.cache)
        self.disk = (DryDisk if dry_run else Disk)(self.cache, machine.clock)
        self.state = self.state_file("state", LocalState)
        self.places = self.state_file("projects", Places)
        self.sync = StateFile(self.disk, self.layout.sync_state, SyncState)
        self.findings = Findings()
        self.progress: Progress = machine.progress
        # The folders of the store that were changed on disk since they were last committed.
        self.touched: set[str] = set()
        self.confirmed: set[str] = set()  # The paths below which deletions may pass the guard in this run.

    @cached_property
    def store(self) -> Store:
        """Its store."""
        return Store(self.layout.store, self.cache, self.disk, self.progress)

    def may_delete(self, path: str) -> bool:
        """Whether the person has let the deletions in a folder or file pass the guard."""
        return any(top == EVERYWHERE or is_within(path, top) for top in self.confirmed)

    def state_file(self, name: str, shape: type[T]) -> StateFile[T]:
        """A state file in `local/`."""
        return StateFile(self.disk, os.path.join(self.layout.local, f"{name}.json"), shape)

    def now(self) -> float:
        """The device's clock."""
        return self.machine.clock()

    @cached_property
    def id(self) -> str:
        """A copy of memsync's folder has other inodes, which makes it a new device."""
        identity, local = self.state_file("device", DeviceId), self.layout.local
        place = (local, os.stat(local).st_ino if os.path.isdir(local) else 0)
        if identity.value.place != place or not identity.value.id.isalnum():
            if identity.value.id and os.path.isdir(os.path.join(self.layout.store, ".git")):
                self.sync.update(restored=True)
            identity.update(id=os.urandom(6).hex(), place=place)
        return identity.value.id

    @cached_property
    def home_owner(self) -> int:
        """The user whose home this is."""
        return os.stat(self.layout.home).st_uid

    @property
    def recorded_id(self) -> str | None:
        """The id under which `meta/` lists this device. An ephemeral one is never listed."""
        return None if self.config.ephemeral else self.id

    def configure(self, **changes: Any) -> None:
        """Change some settings."""
        changes = {name: value for name, value in changes.items() if getattr(self.config, name) != value}
        if changes:
            self.disk.do(save_config, self.layout, changes)
        self.config = self.config._replace(**changes)

    def cover_claude_dir(self) -> None:
        """Sync this run's Claude Code config directory from now on. It may be another account's, so it takes a yes."""
        given = self.machine.claude_dir
        seen = self.layout.shorten(os.path.abspath(given)) if given else "~/.claude"
        self.configure(claude_dirs=tuple(dict.fromkeys((*self.config.claude_dirs, seen))))

    @property
    def claude_dirs(self) -> list[str]:
        """Every Claude Code config directory seen so far, each once."""
        paths = [self.layout.expand(path) for path in self.config.claude_dirs]
        real = {os.path.realpath(path): path for path in reversed(paths)}
        return [path for path in paths if path in real.values()]

    def shown(self, path: str) -> str:
        """A path inside the store, as a person would type it."""
        return self.layout.shorten(self.layout.in_store(path))

    def scan(self, folder: str) -> Scan:
        """A folder of the store, as it is now."""
        return self.disk.scan(self.layout.in_store(folder), kind=kind_of(folder))

    def change(self, folder: str, before: Files, after: Files, **options: Any) -> dict[str, str]:
        """Reconcile a folder of the store. Returns the reason for each path that could not be changed."""
        path = self.layout.in_store(folder)
        return self.note_change(path, self.disk.reconcile(path, before, after, kind=kind_of(folder), **options))

    def note_change(self, path: str, outcome: Reconciled) -> dict[str, str]:
        """If a changed folder is the store's, leave it and its overlaps for the next commit. Returns what is behind."""
        if is_within(path, self.layout.store):
            folder = path[len(self.layout.store) + 1 :].replace(os.sep, "/")
            self.touched.add(folder)
            overlaps = {*self.state.value.overlaps, *(join(folder, name) for name in outcome.overlaps)}
            self.state.update(overlaps=tuple(sorted(overlaps)))
        return outcome.behind

    def backup_path(self, label: str) -> str:
        """An unused place in `backups/`."""
        day = time.strftime("%Y-%m-%d-%H%M%S", time.gmtime(self.now()))
        return atomic.unused_name(os.path.join(self.layout.backups, day, label))

    def back_up(self, label: str, files: Files) -> str:
        """Save files in `backups/`. Returns where, as a person would type it."""
        folder = self.backup_path(label)
        for path, blob in files.items():
            self.disk.write(os.path.join(folder, *path.split("/")), blob.data)
        return self.layout.shorten(folder)
