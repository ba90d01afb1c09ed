"""`brain`, `name` and `promote`."""

import os
import unicodedata
from dataclasses import dataclass

from memsync.brain.front import TABLE, TABLE_NAME
from memsync.brain.names import given_name, objection
from memsync.config import Machine, StrPath
from memsync.disk import atomic
from memsync.engine import brain_global
from memsync.engine.brain import sweep_global
from memsync.engine.brain_place import Brain
from memsync.engine.commit import commit, publish
from memsync.engine.findings import quote
from memsync.engine.mirror import look_at_everything
from memsync.engine.paths import known_key, store_path
from memsync.engine.round import Options, Round
from memsync.engine.session import Session, open_session
from memsync.errors import MemsyncError
from memsync.keys.meta import folder_record
from memsync.keys.names import fold
from memsync.notes.blob import Blob, is_note
from memsync.reports import Problem, SyncReport
from memsync.store.layout import with_records
from memsync.store.trees import GLOBAL, PROJECTS, join, split


@dataclass(frozen=True, kw_only=True)
class BrainReport(SyncReport):
    """A round's report, and where the Brain is."""

    brain: str


@dataclass(frozen=True, kw_only=True)
class PromoteReport(SyncReport):
    """A round's report, and the global note's path in the store."""

    path: str


def refresh_brain(machine: Machine, directory: StrPath | None = None, *, take_over: bool = False) -> BrainReport:
    """Sync, and check every file of the Brain. `directory` sets its place, and creates it if need be.

    `take_over` makes this device the writer of a Brain that another device has been writing.
    """
    with open_session(machine) as session:
        place = _place(session, directory)
        # Only a place that is named is created: the one in the settings may be on a drive that is not mounted.
        claiming = directory is not None or (take_over and os.path.isdir(session.layout.expand(place)))
        if claiming:
            Brain(session, place).check_claim(take_over=take_over)

        def act(round: Round) -> None:
            """After the fetch, which may bring the commit that another device's mirror shows."""
            brain = Brain(session, place)
            try:
                if claiming:
                    brain.claim(take_over=take_over)
                    session.configure(brain=place)
                if brain.is_claimed:
                    brain_global.put_back(brain)
                    _create_table(brain)
            except OSError as error:
                raise brain.failure(error) from error
            look_at_everything(session)
            sweep_global(session, round.options.consent)
            commit(session, [GLOBAL])

        return BrainReport(**vars(Round(session, Options(), act).run()), brain=session.layout.expand(place))


def _place(session: Session, directory: StrPath | None) -> str:
    if directory is None and session.config.brain:
        return session.config.brain
    if not (given := os.fspath(directory or "")).strip():
        remedy = "Choose its folder, usually in your Obsidian vault: `memsync brain DIR`."
        raise MemsyncError("usage", "Brain", "no place is given for it", remedy)
    # A quoted `~` reaches us as it was typed.
    path = session.layout.expand(given) if given.replace(os.sep, "/")[:2] in ("~", "~/") else given
    return session.layout.shorten(os.path.realpath(path))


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
        session = round.session
        meta, known = session.meta, known_key(session, key)
        for other in meta.keys.keys() - meta.group(known):
            if fold(given_name(meta, other) or "") == fold(name):
                remedy = f"Choose another, or first run `memsync name {quote(meta.spelling(other))} NAME`."
                raise MemsyncError("usage", f"name {name!r}", f"{meta.spelling(other)} has it", remedy)
        paths = (folder_record(member) for member in meta.group(known))
        records = {path: {**meta.records[path], "name": name} for path in paths if path in meta.records}
        publish(session, with_records(session.store.trees, session.snapshot, records), f"name {known}")

    with open_session(machine) as session:
        return Round(session, Options(), act).run()


def promote(machine: Machine, path: StrPath) -> PromoteReport:
    """Copy a project's note into `global/`. A global note of the same name is merged with it, and loses nothing."""
    with open_session(machine) as session:
        folder, source = split(store_path(session, path))
        name = source.rpartition("/")[2]
        if not (folder.startswith(f"{PROJECTS}/") and is_note(name)):
            cause = "it is already in global/" if folder == GLOBAL else "it is not a note of a project"
            raise MemsyncError("usage", os.fspath(path), cause, "`memsync search WORDS` gives a note's path.")
        report = Round(session, Options(), lambda round: _copy_to_global(session, folder, source, name)).run()
        return PromoteReport(**vars(report), path=join(GLOBAL, name))


def _copy_to_global(session: Session, folder: str, source: str, name: str) -> None:
    scan = session.scan(session.layout.in_store(folder))
    if (note := scan.files.get(source)) is None:
        cause = scan.hidden(source) or "there is no such note"
        raise MemsyncError("usage", session.shown(join(folder, source)), cause, "Check the path.")
    there, shown = session.scan(session.layout.in_store(GLOBAL)).files, session.shown(join(GLOBAL, name))
    if twin := next((other for other in there if other != name and fold(other) == fold(name)), None):
        cause = f"global/{twin} differs from it only in case, and many disks cannot hold both"
        raise MemsyncError("usage", shown, cause, "Rename one of them first.")
    if reason := session.change_folder(GLOBAL, {}, {name: Blob.of(note.data, note.mtime)}).get(name):
        raise MemsyncError("disk", shown, f"not written: {reason}", "Put that right, then run the command again.")
    if there.get(name, note) != note:
        session.findings.notice(Problem("merged", shown, "it was there already, so the two were merged"))
    commit(session, [GLOBAL])
