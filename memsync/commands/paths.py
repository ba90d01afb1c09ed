"""What a person means by a PATH or a KEY."""

import os
import unicodedata
from collections.abc import Collection
from difflib import get_close_matches

from memsync.checkouts.roots import project_of
from memsync.commands.names import called, ever_committed, from_brain, only_one, projects_called
from memsync.config import StrPath
from memsync.device.device import Device
from memsync.errors import MemsyncError
from memsync.keys.matching import own_key, projects_by_origin
from memsync.keys.names import fold
from memsync.layout import is_within
from memsync.projects.places import Placer
from memsync.projects.survey import Survey
from memsync.setup.sources import path_in_store
from memsync.store.repository import Store
from memsync.store.trees import is_memory, join, split


def store_path(device: Device, store: Store, path: StrPath, likely: Collection[str] = ()) -> str:
    """The path inside the store of a file or folder there or in the Brain, of a project or a note, or of their names.

    It need not exist. A path as reports print it, relative to the store, works from any directory. A name that
    could mean several notes means the `likely` one.
    """
    given = os.fspath(path)
    if given.partition("/")[0] == "~" and not os.path.lexists(given):  # A key or a report's path, in quotes.
        given = device.layout.expand(given)
    parent, name = os.path.split(os.path.abspath(given))
    for real in (os.path.join(os.path.realpath(parent), name), os.path.realpath(given)):
        if is_within(real, device.layout.store):
            return _below(real, device.layout.store)
    if shown := from_brain(device, store, real):
        return shown
    relative = unicodedata.normalize("NFC", given.replace(os.sep, "/").rstrip("/"))
    folder = split(relative)[0]
    is_there = folder in store.snapshot.folders or (is_memory(folder) and os.path.isdir(device.layout.in_store(folder)))
    if is_there and not os.path.lexists(given) and ".." not in relative:
        return relative
    survey = Survey(device, store)
    if device.config.carry and (carried := path_in_store(device, store, survey, given)):
        return carried
    for native, owners in survey.owners.items():
        if is_within(real, os.path.realpath(native)) and owners[0].key:
            return join(store.meta.folder(owners[0].key), _below(real, os.path.realpath(native)))
    if key := survey.place(survey.natives.project_of(real) or real).key:
        return store.meta.folder(key)
    if fold(key := own_key(survey.place(real).natural, store.meta)) in store.meta.keys:
        return store.meta.folder(key)
    is_a_name = not os.path.isabs(given) and ".." not in relative.split("/")
    if is_a_name and (named := _named(device, store, survey, given, likely)):
        return named
    remedy = "Name a project or a note, or give its path; `memsync search WORD` prints notes' paths."
    raise MemsyncError("usage", given, "it is neither in the store nor a project's directory", remedy)


def _named(device: Device, store: Store, survey: Survey, given: str, likely: Collection[str]) -> str | None:
    """What a name means. In a project's directory, that project's own note comes first, even if it was deleted."""
    name = unicodedata.normalize("NFC", given.replace(os.sep, "/").rstrip("/"))
    candidates = called(device, store, name)
    project = survey.natives.project_of(os.getcwd())
    if key := project and survey.place(project).key:
        folder = store.meta.folder(key)
        own = [path for path in candidates if split(path)[0] == folder]
        if name.endswith(".md") and not own and not os.path.lexists(given):
            own = [join(folder, name)] if not candidates or (folder, name) in ever_committed(store, [folder]) else []
        candidates = own or candidates
    return only_one(given, [path for path in candidates if path in likely] or candidates) if candidates else None


def _below(path: str, folder: str) -> str:
    return unicodedata.normalize("NFC", path[len(folder) + 1 :].replace(os.sep, "/"))


def project_key(device: Device, store: Store, text: str) -> str:
    """`known_key`, but a directory means the project that is there on this device. Another's may have its path."""
    directory = os.path.realpath(device.layout.expand(text))
    if not os.path.isdir(directory) or project_of(directory) != directory:
        return known_key(device, store, text)
    place = Placer(device, store).place(directory)
    key = place.key or own_key(place.natural, store.meta)
    if fold(key) in store.meta.keys:
        return store.meta.spelling(key)
    by_origin = projects_by_origin(store.meta)
    if len(same := {key for origin in place.natural.origins for key in by_origin.get(origin, ())}) == 1:
        return store.meta.spelling(min(same))
    if store.meta.is_another_repository(place.natural.key, place.repository):
        cause = "the store has nothing of the project that is there. Its path is another repository's on another device"
        raise MemsyncError("usage", place.id, cause, "If you mean that one, run the command on that device.")
    return known_key(device, store, text)


def known_key(device: Device, store: Store, text: str) -> str:
    """A key as the store spells it, given that or the project's name. The shell may have expanded its `~`."""
    keys = store.meta.keys
    typed = [text.rstrip("/") or text]
    if os.path.isabs(text):
        typed += [device.layout.shorten(path) for path in (os.path.normpath(text), os.path.realpath(text))]
    for key in typed:
        if fold(key) in keys:
            return keys[fold(key)]
    if os.path.isdir(directory := device.layout.expand(text)):  # A checkout that has another device's key.
        survey = Survey(device, store)
        if found := survey.place(survey.natives.project_of(os.path.abspath(directory)) or directory).key:
            return store.meta.spelling(found)
    shown = from_brain(device, store, os.path.realpath(directory))
    folders = [shown] if shown else projects_called(device, store, typed[0])
    if named := [key for key in map(store.meta.key_of, folders) if key]:
        return only_one(text, named)
    wanted = fold(typed[-1])
    near = [key for key in sorted(keys) if wanted in key][:3] or get_close_matches(wanted, keys, 3, 0.5)
    remedy = f"The nearest are: {', '.join(keys[key] for key in near)}. " if near else ""
    raise MemsyncError("usage", typed[-1], "no project has this name or key", f"{remedy}`memsync ls` lists them.")


def existing_directory(path: StrPath) -> str:
    """The real path of a directory that a person named."""
    if not os.path.isdir(path):
        raise MemsyncError("usage", os.fspath(path), "there is no such directory", "Check the path.")
    return os.path.realpath(path)
