"""`promote`."""

import os
from dataclasses import dataclass

from memsync.commands.paths import store_path
from memsync.config import Machine, StrPath
from memsync.device.opening import opened
from memsync.errors import MemsyncError
from memsync.history.commit import commit
from memsync.keys.names import fold
from memsync.notes.blob import Blob, is_note
from memsync.notes.folder import merge_again
from memsync.reports import Problem, SyncReport
from memsync.round.options import Options
from memsync.round.steps import Round
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, PROJECTS, join, split

_PROMOTED = "Promoted"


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
    options = {} if shared else {"merge": merge_again}
    base = {name: shared} if shared else {}
    if reason := device.change(GLOBAL, base, {name: Blob.of(note.data, note.mtime)}, **options).get(name):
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
