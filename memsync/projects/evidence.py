"""Weighing what a pointer says against what else is known: git roots and transcripts."""

import os

from memsync.claude.transcripts import loaded_memory, start_time
from memsync.device.device import Device
from memsync.layout import Layout
from memsync.projects.natives import Natives
from memsync.projects.places import Place, attached
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.wording import quote


def enclosed_projects(layout: Layout, store: Store, places: list[Place], natives: Natives) -> dict[Place, str]:
    """The plain directories with notes around which a git repository has been made, each with that repository."""
    folders = {place.directory: store.meta.folder(key) for place, key in attached(places)}
    enclosed = {}
    for place in places:
        if place.points_at in store.snapshot.folders and not (place.seen.is_checkout or place.excluded):
            outer = natives.project_of(place.directory)
            # Claude Code does not read the home's pointer from below it.
            if outer and outer not in (place.directory, layout.home) and folders.get(outer) != place.points_at:
                enclosed[place] = outer
    return enclosed


def enclosure_problem(layout: Layout, place: Place, outer: str) -> Problem:
    """The report on one of `enclosed_projects`."""
    shown = layout.shorten(outer)
    cause = f"it is now inside the git repository {shown}, which Claude Code takes for the project"
    remedy = (
        f"To give that these notes, run `memsync link {quote(shown)} {quote(place.key or place.id)}`. "
        f"To keep them apart, run `git init` in {place.id}."
    )
    return Problem("enclosed", place.id, cause, remedy)


def is_pointer_in_doubt(device: Device, natives: Natives, place: Place) -> bool:
    """Whether the settings may make Claude Code drop the pointer. It is so until a conversation is seen to obey it."""
    pointer = place.seen.pointer
    if not (pointer.doubt and place.points_at):
        return False
    # Claude Code makes the native folder whenever it is about to use it, as a new release suddenly might.
    if place.remembered.obeyed == pointer.doubt and not place.natives:
        return False
    since = os.stat(pointer.file).st_mtime if os.path.exists(pointer.file) else device.now()
    newest = next(iter(natives.transcripts_of(place.directory, since)), None)
    if newest and start_time(newest) > since:
        loaded = device.cache.of_file("loaded", newest.path, loaded_memory)
        is_obeyed = loaded is not None and os.path.realpath(loaded) == device.layout.in_store(place.points_at)
        place.remember(obeyed=pointer.doubt if is_obeyed else None)
    return place.remembered.obeyed != pointer.doubt


def dropped_settings(layout: Layout, natives: Natives, place: Place) -> Problem | None:
    """The report on a settings file whose pointer Claude Code was seen to pass over."""
    if not (place.uses_native and place.points_at and place.seen.pointer.doubt):
        return None
    file = place.seen.pointer.file
    since = os.stat(file).st_mtime if os.path.exists(file) else 0
    newest = next(iter(natives.transcripts_of(place.directory, since)), None)
    if newest is None or start_time(newest) <= since or loaded_memory(newest.path) not in place.natives:
        return None
    cause = "Claude Code drops this file, pointer and all, so its own folder is kept in step instead"
    return Problem(
        "settings", layout.shorten(file), cause, f"`claude doctor` in {place.id} names the setting at fault."
    )
