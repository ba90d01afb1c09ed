"""`link` and `unlink`: correcting which directory is which project."""

from memsync.checkouts.roots import project_of
from memsync.commands.paths import existing_directory, known_key
from memsync.config import Machine, StrPath
from memsync.errors import MemsyncError
from memsync.history.commit import publish
from memsync.keys.matching import own_key, parting_links
from memsync.keys.meta import JOINED
from memsync.keys.names import fold
from memsync.projects.places import Place
from memsync.projects.rekey import split_off
from memsync.reports import Problem, SyncReport
from memsync.round.options import Options
from memsync.round.steps import Round, run_round
from memsync.store.layout import with_records
from memsync.wording import quote


def _adopted(round: Round, directory: str) -> tuple[Place, str]:
    place = round.projects.survey.place(project_of(directory))
    if place.excluded:
        remedy = f"Run `memsync unignore {quote(place.id)}` first."
        raise MemsyncError("usage", place.id, "it is kept off this store", remedy)
    if place.key is None:
        raise MemsyncError("usage", place.id, "it is not a project here", "`memsync status --all` lists the projects.")
    return place, place.key


def link(machine: Machine, directory: StrPath, key: str) -> SyncReport:
    """Join a directory to a project, on every device. Their notes unite in the folder of the smaller key."""
    real = existing_directory(directory)

    def join(round: Round) -> None:
        device, store = round.device, round.store
        other = known_key(device, store, key)
        round.projects.survey.place(project_of(real)).wanted = True
        round.projects.adopt()
        place, own = _adopted(round, real)
        if store.meta.owner(own) != store.meta.owner(other):
            records = store.meta.with_link(own, other, JOINED)
            publish(device, store, with_records(store.trees, store.snapshot, records), "link")
        cause = f"it shares the memory of {other}, in {device.shown(store.meta.folder(own))}"
        device.findings.notice(Problem("linked", place.id, cause, f"`memsync unlink {quote(place.id)}` parts them."))

    return run_round(machine, Options(), join)


def unlink(machine: Machine, directory: StrPath) -> SyncReport:
    """Give a directory a project of its own again. Both sides keep all the notes."""
    real = existing_directory(directory)

    def part(round: Round) -> None:
        device, store, meta = round.device, round.store, round.store.meta
        place, key = _adopted(round, real)
        own = own_key(place.natural, meta)
        if meta.group(key) == {fold(own)}:
            remedy = "If a checkout elsewhere was matched to it, run `memsync unlink` on that one."
            raise MemsyncError("usage", place.id, "it already has a project of its own", remedy)
        split_off(round.projects, [place], key, own, parting_links(own, meta.group(key), meta))
        cause = f"it has its own project again, in {device.shown(store.meta.folder(own))}, with a copy of the notes"
        device.findings.notice(Problem("unlinked", place.id, cause, "Delete there and here what does not belong."))

    return run_round(machine, Options(), part)
