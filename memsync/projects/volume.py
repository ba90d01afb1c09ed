"""What outlasts an ephemeral machine. Claude Code's config directory may be on a volume; the store is not.

So the notes that have not been sent are copied there, and the next machine takes them in. It has no base for
them, nor for a native folder that an earlier machine filled, and uses the closest version in history instead.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from memsync.device.device import Device
from memsync.disk import atomic
from memsync.errors import describe
from memsync.history.commit import store_folders
from memsync.history.recovery import closest_versions
from memsync.history.tips import remote_digest
from memsync.notes.blob import Blob, Files
from memsync.pairs.base import BaseFile
from memsync.pairs.pair import Pair
from memsync.pairs.plan import Base
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, PROJECTS, holds_notes


class Volume:
    """One round's dealings with the spare copies, in `memsync/unsent/STORE/REMOTE-DEVICE/` of each config directory."""

    def __init__(self, device: Device, store: Store, closed: Collection[str]) -> None:
        self._device, self._store, self._closed = device, store, closed
        name = os.path.basename(device.layout.root).lstrip(".")
        self._tops = [os.path.join(claude_dir, "memsync", "unsent", name) for claude_dir in device.claude_dirs]
        self._remote = remote_digest(device.config.remote)
        # What other machines left that is now in the store, by its folder on the volume.
        self._taken: dict[str, Files] = {}

    @property
    def is_all_sent(self) -> bool:
        """Whether the remote has every note that the store has."""
        return self._store.head == self._device.sync.value.synced and not self._device.findings.problems

    def find_base(self, pair: Pair) -> None:
        """Give a native folder the base that went with an earlier machine, or its old notes would read as new."""
        base = BaseFile(self._device, pair)
        folder = os.path.relpath(pair.inside, self._device.layout.store).replace(os.sep, "/")
        if not base.exists() and (known := self._closest(folder, self._device.disk.scan(pair.outside).files)):
            base.save(Base(known))

    def _closest(self, folder: str, files: Files) -> Files:
        head = self._store.head
        return closest_versions(self._store, head, {folder: files})[folder] if head and files else {}

    def take_in(self) -> None:
        """Merge in what other machines could not send, once there is a history to compare it with."""
        device = self._device
        if not device.state.value.has_met_remote:
            return
        for top in self._tops:
            with self._reporting(top):
                for name in atomic.names_in(top):
                    remote, _, machine = name.partition("-")
                    if machine and machine != device.id:
                        self._take_copy(os.path.join(top, name), remote)

    def _take_copy(self, copy: str, remote: str) -> None:
        for folder, path in _folders_in(copy):
            if path not in self._taken and self._belongs_here(folder, remote):
                files, target = self._device.disk.scan(path).files, self._store.meta.vacated().get(folder, folder)
                if not self._device.change(target, self._closest(target, files), files):
                    self._taken[path] = files

    def _belongs_here(self, folder: str, remote: str) -> bool:
        """Containers with different remotes may share a volume, and one's address may have been missing or wrong."""
        if folder in self._closed:
            return False
        if folder == GLOBAL:
            return remote in (self._remote, remote_digest(""))
        return remote == self._remote or self._store.meta.key_of(folder) is not None

    def give_out(self) -> None:
        """Leave a copy of exactly what is unsent, and only then remove the copies that it replaces."""
        device, unsent = self._device, self._unsent()
        for top in self._tops:
            with self._reporting(top):
                own = os.path.join(top, f"{self._remote}-{device.id}")
                if unsent:
                    device.disk.do(atomic.make_folder, top, 0o700)
                for folder, files in unsent.items():
                    self._write(os.path.join(own, *folder.split("/")), files)
                for copy in (os.path.join(top, name) for name in atomic.names_in(top)):
                    self._clear(copy, unsent if copy == own else {})
                device.disk.do(_remove_empty, top)

    def _unsent(self) -> dict[str, dict[str, Blob]]:
        if self.is_all_sent:
            return {}
        store, synced, unsent = self._store, self._device.sync.value.synced, {}
        sent = store.commits.snapshot(synced)
        for folder in store_folders(self._device, store):
            if holds_notes(folder) and folder not in self._closed:
                there, here = store.trees.files(sent, folder), self._device.scan(folder).files
                if files := {path: blob for path, blob in here.items() if there.get(path) != blob}:
                    unsent[folder] = files
        return unsent

    def _write(self, folder: str, files: Files) -> None:
        present = self._device.disk.scan(folder).files
        for path, blob in files.items():
            if present.get(path) != blob:
                self._device.disk.write(os.path.join(folder, *path.split("/")), blob.data)

    def _clear(self, copy: str, kept: dict[str, dict[str, Blob]]) -> None:
        """Remove this machine's files that are not to be kept, and another's that were taken in as they are now."""
        is_own = copy.endswith(f"-{self._device.id}")
        for folder, directory in _folders_in(copy):
            taken = self._taken.get(directory, {})
            for path, blob in self._device.disk.scan(directory).files.items():
                if (is_own and path not in kept.get(folder, {})) or taken.get(path) == blob:
                    self._device.disk.remove(os.path.join(directory, *path.split("/")))

    @contextmanager
    def _reporting(self, top: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"{describe(error)}, so unsent notes cannot pass from one container to the next"
            self._device.findings.notice(Problem("spare-copy", self._device.layout.shorten(top), cause))


def _folders_in(copy: str) -> list[tuple[str, str]]:
    """Each folder of the store that a copy has, with its path there."""
    folders = [GLOBAL, *(f"{PROJECTS}/{name}" for name in atomic.names_in(os.path.join(copy, PROJECTS)))]
    paths = ((folder, os.path.join(copy, *folder.split("/"))) for folder in folders)
    return [(folder, path) for folder, path in paths if os.path.isdir(path)]


def _remove_empty(top: str) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)
