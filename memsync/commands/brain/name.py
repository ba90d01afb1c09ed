"""`name`."""

import unicodedata

from memsync.brain.names import given_name, objection
from memsync.commands.paths import project_key
from memsync.config import Machine
from memsync.device.opening import opened
from memsync.errors import MemsyncError
from memsync.history.commit import publish
from memsync.keys.meta import folder_record
from memsync.keys.names import fold
from memsync.reports import SyncReport
from memsync.round.options import Options
from memsync.round.steps import Round
from memsync.store.layout import with_records
from memsync.wording import quote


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
