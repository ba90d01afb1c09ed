"""The refs of a remote's handoffs, and what this device knows of them. Nothing here fetches or sends a conversation."""

import os
import re
import shutil
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from memsync.device.activity import handoff_mark, leave_mark
from memsync.device.device import Device
from memsync.device.trouble import DAY
from memsync.disk import atomic
from memsync.disk.state import NOTHING, StateFile
from memsync.errors import RemoteError
from memsync.keys.meta import Meta
from memsync.keys.names import folder_of
from memsync.projects.places import attached
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.store.commits import Commits
from memsync.store.remote.interface import HANDOFFS, PlainRemote
from memsync.wording import plural

if TYPE_CHECKING:
    from memsync.store.encrypted.key import Key
    from memsync.store.encrypted.keyring import Keyring

LIFETIME = 7 * DAY
# On a drive a ref's name is a path, so no other name is ever used.
_NAME = re.compile(rf"{HANDOFFS}([0-9a-f]{{16}})/([0-9]{{1,12}})-[0-9a-f]{{12}}")


class Ref(NamedTuple):
    """A handoff's ref, and what its name says."""

    name: str
    project: str
    expiry: int


class Known(NamedTuple):
    """`local/handoffs.json`. The names are those of refs."""

    handled: tuple[str, ...] = ()  # Made or picked up here.
    waiting: Mapping[str, tuple[str, ...]] = NOTHING  # The others, for each directory that could pick them up.
    ends_all: bool = False  # Whether those that the remote next lists are to be deleted.
    condemned: tuple[str, ...] = ()


def known_file(device: Device) -> StateFile[Known]:
    """What this device knows of the handoffs."""
    return device.state_file("handoffs", Known)


def end_all_handoffs(device: Device) -> None:
    """Have the next round that reaches the remote delete its handoffs. That is this one, unless it is killed."""
    known_file(device).update(ends_all=True)


def project_ids(key: "Key", meta: Meta, project: str) -> list[str]:
    """What stands for a project's folder in a ref's name, and then for the folders that it had before a link."""
    folders = dict.fromkeys((meta.folder(project), *map(folder_of, meta.group(project))))
    return [key.tag(os.fsencode(folder))[:16] for folder in folders]


def drop_cache(device: Device, kept: Collection[str] = ()) -> None:
    """Remove the cached ciphertext of every project but some."""
    for project in set(atomic.names_in(device.layout.handoffs)).difference(kept):
        device.disk.do(shutil.rmtree, os.path.join(device.layout.handoffs, project), ignore_errors=True)


class Shelf:
    """The handoffs that a remote listed when a round last spoke to it."""

    def __init__(self, device: Device, remote: PlainRemote) -> None:
        self.device, self.remote, self._known = device, remote, known_file(device)
        found = filter(None, map(_NAME.fullmatch, remote.listed or ()))
        self._refs = {Ref(match[0], match[1], int(match[2])) for match in found}
        if self._known.value.ends_all:  # Until a change of key is through, others may still use the old one.
            self._known.update(ends_all=self._keyring.is_changing, condemned=tuple(ref.name for ref in self._refs))

    @cached_property
    def _keyring(self) -> "Keyring":
        from memsync.store.encrypted.keyring import Keyring  # A round with a plain remote loads no encryption.

        return Keyring(self.device.layout, self.device.disk, self.device.machine.environ)

    @property
    def waiting(self) -> list[Ref]:
        """Those that can be picked up, in order."""
        now, condemned = self.device.now(), self._known.value.condemned
        return sorted(ref for ref in self._refs if ref.expiry > now and ref.name not in condemned)

    def note_handled(self, ref: Ref) -> None:
        """The start hook need not tell of this one."""
        self._known.update(handled=tuple(sorted({*self._known.value.handled, ref.name})))

    def add(self, project: str, commits: Commits, commit: str) -> Ref:
        """Send a handoff."""
        expiry = int(self.device.now()) + LIFETIME
        self.note_handled(ref := Ref(f"{HANDOFFS}{project}/{expiry}-{commit[:12]}", project, expiry))
        self.remote.change_refs(commits, {ref.name: commit})
        self._refs.add(ref)
        return ref

    def delete(self, refs: Collection[Ref]) -> None:
        """Delete some handoffs from the remote."""
        if refs:
            changes = dict.fromkeys(ref.name for ref in refs)
            self.device.disk.do(self.remote.change_refs, self.device.store.commits, changes)
            self._refs.difference_update(refs)

    def tend(self, survey: Survey, *, expire: bool) -> None:
        """Delete what has been condemned and, with `expire`, what has expired. Note the rest for the start hook."""
        device, known, now = self.device, self._known, self.device.now()
        condemned = [ref for ref in self._refs if ref.name in known.value.condemned and ref.expiry > now]
        try:
            self.delete(self._refs.difference(self.waiting) if expire or known.value.condemned else ())
        except RemoteError as error:  # One that has expired is of no use, and is left to a device that may write.
            if condemned:
                cause = f"{plural(len(condemned), 'handoff')} could not be deleted: {error.problem.cause}"
                device.findings.problem(Problem("handoff", error.problem.subject, cause, "Each sync tries again."))
        names = {ref.name for ref in self.waiting}
        known.update(
            handled=tuple(name for name in known.value.handled if name in names),
            condemned=tuple(ref.name for ref in condemned if ref in self._refs),
        )
        self._mark(survey, [ref for ref in self.waiting if ref.name not in known.value.handled])
        drop_cache(device, {ref.project for ref in self.waiting})

    def _mark(self, survey: Survey, refs: list[Ref]) -> None:
        """Leave a mark for each directory that has a new handoff. The start hook takes it away."""
        device, before, waiting = self.device, self._known.value.waiting, {}
        if refs and (key := self._keyring.current):
            for place, project in attached(survey.places):
                ids = project_ids(key, device.store.meta, project)
                if place.exists and (names := tuple(ref.name for ref in refs if ref.project in ids)):
                    waiting[place.directory] = names
        for directory in before.keys() | waiting.keys():
            if directory not in waiting:
                device.disk.remove(handoff_mark(device.layout, directory))
            elif set(waiting[directory]).difference(before.get(directory, ())):
                device.disk.do(leave_mark, handoff_mark(device.layout, directory))
        self._known.update(waiting=waiting)
