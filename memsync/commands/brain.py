"""`brain`, `name` and `promote`."""

import os
import unicodedata
from dataclasses import dataclass

from memsync.brain.claim import claim
from memsync.brain.front import TABLE, TABLE_NAME
from memsync.brain.mirror import look_at_everything
from memsync.brain.names import given_name, objection
from memsync.brain.pairs import BrainPairing
from memsync.brain.place import Brain
from memsync.commands.paths import project_key, store_path
from memsync.config import Machine, StrPath
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.disk import atomic
from memsync.errors import MemsyncError
from memsync.history.commit import commit, publish
from memsync.keys.meta import folder_record
from memsync.keys.names import fold
from memsync.notes.blob import Blob, is_note
from memsync.reports import Problem, SyncReport
from memsync.round.options import Options
from memsync.round.steps import Round
from memsync.store.layout import with_records
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, PROJECTS, join, split
from memsync.wording import quote

_PROMOTED = "Promoted"


@dataclass(frozen=True, kw_only=True)
class BrainReport(SyncReport):
    """A round's report, and where the Brain is."""

    brain: str
    two_way: bool = False


def refresh_brain(
    machine: Machine,
    directory: StrPath | None = None,
    *,
    take_over: bool = False,
    two_way: bool | None = None,
    off: bool = False,
) -> BrainReport:
    """Sync, and check every file of the Brain. `directory` sets its place, and creates it if need be.

    `take_over` makes this device the writer of a Brain that another device has been writing. `two_way` says
    whether edits in `projects/` go back from now on; None leaves that as it is. `off` takes in the last
    edits, and then leaves the folder alone for good.
    """
    if off:
        if directory is not None or take_over or two_way is not None:
            raise MemsyncError("usage", "--off", "it takes no folder and no other option", "Run `memsync brain --off`.")
        return _turn_off(machine)
    with opened(machine) as (device, store):
        place = _place(device, directory)
        # Only a place that is named is created: the one in the settings may be on a drive that is not mounted.
        claiming = directory is not None or (take_over and os.path.isdir(device.layout.expand(place)))
        if claiming:
            Brain(device, place).check_claim(take_over=take_over)

        def act(round: Round) -> None:
            """After the fetch, which may bring the commit that another device's mirror shows."""
            brain = Brain(device, place)
            try:
                if claiming and not brain.is_claimed:
                    brain.check_claim(take_over=take_over)
                    claim(brain, store)
                if claiming:
                    device.configure(brain=place)
                if two_way is not None:
                    device.configure(brain_two_way=two_way)
                if brain.is_claimed:
                    BrainPairing(device, store).put_back()
                    _create_table(brain)
            except OSError as error:
                raise brain.failure(error) from error
            look_at_everything(device)
            BrainPairing(device, store).take_in()

        report = Round(device, store, Options(), act).run()
        return BrainReport(**vars(report), brain=device.layout.expand(place), two_way=device.config.brain_two_way)


def _turn_off(machine: Machine) -> BrainReport:
    with opened(machine) as (device, store):
        place = device.config.brain and device.layout.expand(device.config.brain)
        report = Round(device, store, Options(), lambda _: device.configure(brain="", brain_two_way=False)).run()
        return BrainReport(**vars(report), brain=place)


def _place(device: Device, directory: StrPath | None) -> str:
    if directory is None and device.config.brain:
        return device.config.brain
    if not (given := os.fspath(directory or "")).strip():
        remedy = "Choose its folder, usually in your Obsidian vault: `memsync brain DIR`."
        raise MemsyncError("usage", "Brain", "no place is given for it", remedy)
    # A quoted `~` reaches us as it was typed.
    path = device.layout.expand(given) if given.replace(os.sep, "/")[:2] in ("~", "~/") else given
    return device.layout.shorten(os.path.realpath(path))


def _create_table(brain: Brain) -> None:
    """Only if it is not there: Obsidian saves the person's columns and sorting in it."""
    if not any(os.path.lexists(brain.locate(name)) for name in (TABLE_NAME, f".{TABLE_NAME}.icloud")):
        atomic.write(brain.locate(TABLE_NAME), TABLE)


def name_project(machine: Machine, key: str, name: str) -> SyncReport:
    """Give a project its name in the Brain, on every device."""
    name = unicodedata.normalize("NFC", name.strip())
    if cause := objection(name):
        raise MemsyncError("usage", f"name {name[:120]!r}", cause, "Choose another name.")

    def act(round: Round) -> None:
        device, store = round.device, round.store
        meta, known = store.meta, project_key(device, store, key)
        for other in meta.keys.keys() - meta.group(known):
            if fold(given_name(meta, other) or "") == fold(name):
                remedy = f"Choose another, or first run `memsync name {quote(meta.spelling(other))} NAME`."
                raise MemsyncError("usage", f"name {name!r}", f"{meta.spelling(other)} has it", remedy)
        paths = (folder_record(member) for member in meta.group(known))
        records = {path: {**meta.records[path], "name": name} for path in paths if path in meta.records}
        publish(device, store, with_records(store.trees, store.snapshot, records), f"name {known}")

    with opened(machine) as (device, store):
        return Round(device, store, Options(), act).run()


@dataclass(frozen=True, kw_only=True)
class PromoteReport(SyncReport):
    """A round's report, and the global note's path in the store."""

    path: str


def promote(machine: Machine, path: StrPath) -> PromoteReport:
    """Copy a project's note into `global/`. A global note of the same name is merged with it."""
    with opened(machine) as (device, store):
        folder, source = split(store_path(device, store, path))
        name = source.rpartition("/")[2]
        if not (folder.startswith(f"{PROJECTS}/") and is_note(name)):
            cause = "it is already in global/" if folder == GLOBAL else "it is not a note of a project"
            raise MemsyncError("usage", os.fspath(path), cause, "`memsync search WORDS` gives a note's path.")
        report = Round(device, store, Options(), lambda round: _copy_to_global(round, folder, source, name)).run()
        return PromoteReport(**vars(report), path=join(GLOBAL, name))


def _copy_to_global(round: Round, folder: str, source: str, name: str) -> None:
    device, store = round.device, round.store
    scan = device.scan(folder)
    if (note := scan.files.get(source)) is None:
        cause = scan.hidden(source) or "there is no such note"
        raise MemsyncError("usage", device.shown(join(folder, source)), cause, "Check the path.")
    there, shown = device.scan(GLOBAL).files, device.shown(join(GLOBAL, name))
    if twin := next((other for other in there if other != name and fold(other) == fold(name)), None):
        cause = f"global/{twin} differs from it only in case, and many disks cannot hold both"
        raise MemsyncError("usage", shown, cause, "Rename one of them first.")
    shared = _last_shared(store, folder, source, name) if name in there else None
    # With no base, as after a `forget`, two texts that share most of their lines are still one.
    base = {name: shared} if shared else {}
    if reason := device.change(GLOBAL, base, {name: Blob.of(note.data, note.mtime)}).get(name):
        raise MemsyncError("disk", shown, f"not written: {reason}", "Put that right, then run the command again.")
    if there.get(name, note) != note:
        device.findings.notice(Problem("merged", shown, "it was there already, so the two were merged"))
    commit(device, store, [GLOBAL], round.projects.consent, trailers=[f"{_PROMOTED}: {note.id} {name}"])


def _last_shared(store: Store, folder: str, source: str, name: str) -> Blob | None:
    """The newest version of the project's note that the global one has also been, or been merged with."""
    own: dict[Blob, None] = {}
    given, seen = set[str](), set()
    for entry in store.history():
        snapshot = store.commits.snapshot(entry.id)
        given.update(line[:40] for line in entry.trailers(_PROMOTED) if line[41:] == name)
        if (trees := (snapshot.folders.get(folder), snapshot.folders.get(GLOBAL))) not in seen:
            seen.add(trees)
            own.update(dict.fromkeys(filter(None, [store.trees.files(snapshot, folder).get(source)])))
            given.update(blob.id for blob in filter(None, [store.trees.files(snapshot, GLOBAL).get(name)]))
    return next((blob for blob in own if blob.id in given), None)
