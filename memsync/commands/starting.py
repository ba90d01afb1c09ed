"""The round at a conversation's start, when it cannot be skipped."""

from collections.abc import Callable
from contextlib import suppress

from memsync.claude.settings import local_settings
from memsync.config import Machine
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.errors import MemsyncError
from memsync.keys.matching import Checkout, assign_keys
from memsync.notes.blob import INDEX
from memsync.projects.places import attached
from memsync.projects.sighting import read_pointer
from memsync.projects.survey import Survey
from memsync.round.steps import Options, run_round
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL


def _known_folder(device: Device, store: Store, project: str) -> str | None:
    """The folder that the store already has for a project, which may be about to get its pointer."""
    survey = Survey(device, store, [project], hurried=True)
    place = survey.place(project)
    if place.excluded or place.unread_native:
        return None
    present = [Checkout(key, other.repository) for other, key in attached(survey.places) if other.exists]
    key = place.key or assign_keys([place.natural], present, store.meta, device.id)[0]
    return store.meta.folder(key) if store.files(store.meta.folder(key)) else None


def _index_as_context(device: Device, store: Store, folder: str) -> str:
    index = store.files(folder).get(INDEX)
    text = index.data.decode("utf-8-sig", errors="replace") if index else ""
    return f"This project has more memory in `{device.shown(folder)}/`. Its index:\n\n{text}"


def overlaps_in(machine: Machine, project: str) -> str:
    """What to say of the open overlaps in a project's memory and in the global memory that it loads."""
    from memsync.commands.review.briefing import overlap_briefing

    with suppress(MemsyncError), opened(machine, dry_run=True) as (device, store):
        if folder := _known_folder(device, store, project):
            return overlap_briefing(device, store, (folder, GLOBAL))
    return ""


def prepare(machine: Machine, project: str, offer: Callable[[str], None], *, send: bool, wait: float) -> Options:
    """Give a project what the store already has for it, and say what the round with the remote must do."""
    pointed, known = None, None
    with suppress(MemsyncError), opened(machine, dry_run=True) as (device, store):
        pointed = read_pointer(device, local_settings(project)).target
        if not pointed and (known := _known_folder(device, store, project)):
            offer(_index_as_context(device, store, known))
    # Claude Code read the pointer before the hook ran, so with none this conversation uses the native folder.
    options = Options(send=send, wanted=[project], starting=None if pointed else project, hurried=True)
    # What the store has must not wait for the remote. A project that it lacks must, to get the right key.
    if known:
        run_round(machine, options._replace(fetch=False), wait=wait)
        offer("")
    return options
