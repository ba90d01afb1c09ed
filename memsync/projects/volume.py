"""What outlasts an ephemeral machine. Claude Code's config directory may be on a volume; the store is not.

So the notes that have not been sent are copied there, and the next machine takes them in. Beside each is a digest of
the lines that it started from, which serves as its base if a `forget` has ended that commit meanwhile.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from memsync.disk import atomic
from memsync.errors import describe
from memsync.history.commit import store_folders
from memsync.history.recovery import closest_versions
from memsync.history.tips import remote_digest
from memsync.notes.blob import Blob, Files
from memsync.notes.folder import merge_past_a_forget
from memsync.pairs.base import seal, unsealed
from memsync.pairs.pair import Pairing
from memsync.projects.adopt import Projects
from memsync.reports import Problem
from memsync.store.trees import GLOBAL, PROJECTS
from memsync.wording import some

_EMPTY = Blob.of(b"")


class SpareCopy(NamedTuple):
    """A folder `REMOTE-DEVICE-BASE`. Its base, a commit or "new", is in its name so that no kill can part the two."""

    path: str
    remote: str
    device: str
    base: str

    def folders(self) -> list[tuple[str, str]]:
        """Each folder of the store that it has, with its path."""
        folders = [GLOBAL, *(f"{PROJECTS}/{name}" for name in atomic.names_in(os.path.join(self.path, PROJECTS)))]
        paths = ((folder, os.path.join(self.path, *folder.split("/"))) for folder in folders)
        return [(folder, path) for folder, path in paths if os.path.isdir(path)]


def _digest_file(folder: str, path: str) -> str:
    """Its name starts with a dot, so no scan takes it for a note."""
    return os.path.join(folder, f".{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}.base")


def _copies_in(top: str) -> list[SpareCopy]:
    names = (re.fullmatch(r"(\w+)-(\w+)-([0-9a-f]{40}|new)", name) for name in atomic.names_in(top))
    return [SpareCopy(os.path.join(top, name[0]), *name.groups()) for name in names if name]


class Volume(Pairing):
    """One round's dealings with the spare copies, in `memsync/unsent/STORE/` of each config directory."""

    def __init__(self, projects: Projects) -> None:
        self._projects, self._store, self._device = projects, projects.store, projects.device
        device = projects.device
        name = os.path.basename(device.layout.root).lstrip(".")
        self._tops = [os.path.join(claude_dir, "memsync", "unsent", name) for claude_dir in device.claude_dirs]
        self._remote = remote_digest(device.config.remote)
        # What other machines left that is now in the store, by its folder on the volume.
        self._taken: dict[str, Files] = {}

    def _may_copy(self, folder: str) -> bool:
        """A spare copy does not say whose it is. Under any rule, it needs a record or a project here that does.

        One that a rule for every device covers waits on the volume until that is lifted.
        """
        survey = self._projects.survey
        if folder in survey.detached or survey.scope.is_purged(folder):
            return False
        return bool(folder == GLOBAL or self._store.meta.key_of(folder) or survey.uses(folder) or not survey.scope)

    def take_in_late(self) -> None:
        """Merge in what other machines could not send, once there is a history to compare it with."""
        device = self._device
        if not device.state.value.has_met_remote:
            return
        for top in self._tops:
            with self._reporting(top):
                for copy in _copies_in(top):
                    if copy.device != device.id:
                        self._take_copy(copy)

    def _take_copy(self, copy: SpareCopy) -> None:
        device, store = self._device, self._store
        is_ended = copy.base != "new" and not store.objects.find(copy.base)
        start = store.commits.snapshot(None if is_ended or copy.base == "new" else copy.base)
        for folder, path in copy.folders():
            if path in self._taken or not self._belongs_here(folder, copy.remote):
                continue
            files, target = device.disk.scan(path).files, store.meta.vacated().get(folder, folder)
            base = dict(closest_versions(store, store.head, {target: files})[target]) if store.head and files else {}
            started, taken = (
                self._started_from(path, files, target) if is_ended else (store.trees.files(start, folder), files)
            )
            for name, blob in taken.items():
                if name in started and base.get(name) != blob:  # One that history has was sent after all.
                    base[name] = started[name]
            base = {name: blob for name, blob in base.items() if name in taken}
            if not device.change(target, base, taken, merge=merge_past_a_forget if is_ended else None):
                self._taken[path] = taken

    def _started_from(self, path: str, files: Files, target: str) -> tuple[Files, Files]:
        """The base of a copy whose commit is gone, and the files that it is for. Any other stays where it is."""
        digests = {name: atomic.read(_digest_file(path, name)) for name in files}
        if untold := [name for name, found in digests.items() if found is None]:
            cause = f"it is from before a `memsync forget`, so it was not sent: {some(untold)}"
            notice = Problem(
                "spare-copy", self._device.layout.shorten(path), cause, "Copy what you want, and delete it."
            )
            self._device.findings.notice(notice)
        sealed = {name: found.decode(errors="replace") for name, found in digests.items() if found}
        known = {name: blob for name, blob in files.items() if name not in untold}
        return unsealed(sealed, known, self._device.scan(target).files), known

    def _belongs_here(self, folder: str, remote: str) -> bool:
        """Containers with different remotes may share a volume, and one's address may have been missing or wrong."""
        if self._projects.is_closed(folder) or not self._may_copy(folder):
            return False
        if folder == GLOBAL:
            return remote in (self._remote, remote_digest(""))
        return remote == self._remote or self._store.meta.key_of(folder) is not None

    def give_out(self) -> None:
        """Leave a copy of exactly what is unsent, and only then remove the copies that it replaces."""
        device, unsent, sync = self._device, self._unsent(), self._device.sync.value
        # A file that could not be checked out is older than the commit.
        name = f"{self._remote}-{device.id}-{'new' if sync.owed or not sync.synced else sync.synced}"
        for top in self._tops:
            with self._reporting(top):
                own = os.path.join(top, name)
                if unsent:
                    device.disk.do(atomic.make_folder, top, 0o700)
                for folder, files in unsent.items():
                    started = self._store.trees.files(self._store.commits.snapshot(sync.synced), folder)
                    self._write(os.path.join(own, *folder.split("/")), files, started)
                for copy in _copies_in(top):
                    self._clear(copy, unsent if copy.path == own else {})
                device.disk.do(_remove_empty, top)

    def _unsent(self) -> dict[str, dict[str, Blob]]:
        store, synced, unsent = self._store, self._device.sync.value.synced, {}
        sent = store.commits.snapshot(synced)
        for folder in store_folders(self._device, store):
            may_differ = not self._projects.is_all_sent or self._projects.is_closed(folder)
            if may_differ and folder.partition("/")[0] in (GLOBAL, PROJECTS) and self._may_copy(folder):
                there, here = store.trees.files(sent, folder), self._device.scan(folder).files
                if files := {path: blob for path, blob in here.items() if there.get(path) != blob}:
                    unsent[folder] = files
        return unsent

    def _write(self, folder: str, files: Files, started: Files) -> None:
        present = self._device.disk.scan(folder).files
        for path, blob in files.items():
            if present.get(path) != blob:
                self._device.disk.write(_digest_file(folder, path), seal(started.get(path, _EMPTY).data).encode())
                self._device.disk.write(os.path.join(folder, *path.split("/")), blob.data)

    def _clear(self, copy: SpareCopy, kept: dict[str, dict[str, Blob]]) -> None:
        """Remove this machine's files that are not to be kept, and another's that were taken in as they are now."""
        is_own = copy.device == self._device.id
        for folder, directory in copy.folders():
            taken = self._taken.get(directory, {})
            for path, blob in self._device.disk.scan(directory).files.items():
                if (is_own and path not in kept.get(folder, {})) or taken.get(path) == blob:
                    self._device.disk.remove(os.path.join(directory, *path.split("/")))
                    self._device.disk.remove(_digest_file(directory, path))

    @contextmanager
    def _reporting(self, top: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"{describe(error)}, so unsent notes cannot pass from one container to the next"
            self._device.findings.notice(Problem("spare-copy", self._device.layout.shorten(top), cause))


def _remove_empty(top: str) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)
