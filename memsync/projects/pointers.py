"""A project's pointer: writing and removing it, the reasons not to, and whether Claude Code obeys it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice

from memsync.checkouts.repository import hand_over, is_tracked, set_excluded
from memsync.checkouts.roots import checkout_around, is_bare
from memsync.claude.hooks import with_rules, without_rules
from memsync.claude.paths import short_name
from memsync.claude.settings import (
    LOCAL_SETTINGS,
    MINIMUM_VERSION,
    POINTER,
    local_settings,
    parse_settings,
    parse_version,
    with_setting,
)
from memsync.claude.transcripts import Transcript, client_version, loaded_memory, start_time
from memsync.device.device import Device
from memsync.device.permissions import permissions
from memsync.device.state import Installed
from memsync.disk import atomic
from memsync.errors import describe
from memsync.keys.meta import Meta
from memsync.layout import Layout
from memsync.projects.folders import other_natives
from memsync.projects.natives import Natives
from memsync.projects.places import Place, attached
from memsync.projects.sighting import Pointer, read_pointer
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.wording import quote


@contextmanager
def holding_back_only(device: Device, place: Place) -> Iterator[None]:
    """Turn one project's failure into a problem, so that the others go on."""
    try:
        yield
    except (OSError, ValueError) as error:
        subject = getattr(error, "filename", None) or place.seen.pointer.file
        cause = describe(error) if isinstance(error, OSError) else str(error)
        remedy = "Put that right, then run `memsync sync`."
        device.findings.problem(Problem("project", device.layout.shorten(str(subject)), cause, remedy))
        place.blocked = True


def foreign_pointer(device: Device, place: Place) -> Pointer | None:
    """The setting, if any, that sends a project's memory to another tool's folder."""
    if place.points_at or not place.exists:
        return None
    files = [
        os.path.join(top, "settings.json") for top in (os.path.join(place.directory, ".claude"), *device.claude_dirs)
    ]
    pointers = [read_pointer(device, file) for file in files]
    if not place.seen.points_at:
        pointers.insert(0, place.seen.pointer)
    return next((pointer for pointer in pointers if pointer.target), None)


def takes_no_pointer(place: Place) -> bool:
    """Claude Code ignores a pointer in a bare repository, which is the project of all its worktrees."""
    return not place.seen.is_checkout and is_bare(place.directory)


def needs_native(device: Device, place: Place) -> bool:
    """Whether some conversations in a project use its native folder whatever the pointer says."""
    if not place.seen.is_checkout:
        return takes_no_pointer(place)
    # From a subdirectory, the pointer of a repository that is the home, or another user's, is not read.
    return (
        bool(other_natives(place))
        or place.directory == device.layout.home
        or os.stat(place.directory).st_uid != device.home_owner
    )


def obstacle(device: Device, survey: Survey, place: Place) -> Problem | None:
    """Why a project may not be given its pointer."""
    shorten, file = device.layout.shorten, place.seen.pointer.file

    def problem(kind: str, subject: str, cause: str, remedy: str) -> Problem:
        return Problem(kind, shorten(subject), f"{cause}, so {place.id} cannot be pointed at the store", remedy)

    if place.unread_native and not place.points_at:
        return shared_with_ignored(device, place, place.unread_native)
    if place.seen.pointer.broken:
        return problem("settings", file, place.seen.pointer.broken, "Correct it, then run `memsync sync`.")
    if place.points_at:
        return None
    foreign = foreign_pointer(device, place)
    if foreign and foreign.target and shorten(foreign.target) not in place.remembered.imports:
        remedy = "Run `memsync migrate --take-over` to copy that folder in."
        return problem("foreign-pointer", foreign.file, f"it sends memory to {shorten(foreign.target)}", remedy)
    if _is_linked_to_anothers(device, survey, place):
        remedy = "Give the project a file of its own, then run `memsync sync`."
        return problem("settings", file, "other projects use it too, through a link", remedy)
    for repository, inside in seen_by_git(place).items():
        if is_tracked(repository, inside, device.machine.environ):
            remedy = f"Run `git rm --cached {quote(inside)}` in {shorten(repository)}, then `memsync sync`."
            return problem("tracked", file, "git tracks it", remedy)
    for transcript in islice(survey.natives.transcripts_of(place.directory), 1):
        version = client_version(transcript.path) or ""
        if (parse_version(version) or MINIMUM_VERSION) < MINIMUM_VERSION:
            remedy = f"Update Claude Code to {'.'.join(map(str, MINIMUM_VERSION))} or later and start it there once."
            return problem("old-client", place.directory, f"Claude Code {version} last ran there", remedy)
    return None


def _is_linked_to_anothers(device: Device, survey: Survey, place: Place) -> bool:
    """Whether another project reads this one's settings file, as the home does where `~/.claude` links to dotfiles."""
    real = os.path.realpath(place.seen.pointer.file)
    if real == place.seen.pointer.file:
        home = device.layout.home
        is_the_homes = place.directory != home and real == os.path.realpath(local_settings(home))
        return is_the_homes and any(other.directory == home and other.exists for other in survey.places)
    shared = (os.path.join(claude_dir, "settings.json") for claude_dir in device.claude_dirs)
    others = (other.seen.pointer.file for other in survey.places if other is not place and other.exists)
    return real in map(os.path.realpath, (*shared, *others))


def shared_with_ignored(device: Device, place: Place, native: str) -> Problem:
    """The report on a project whose native folder may hold an ignored directory's notes."""
    cause = f"it shares {device.layout.shorten(native)} with an ignored directory, so that folder is left unread"
    remedy = f"Rename one of the two directories, or run `memsync ignore {quote(place.id)}`."
    return Problem("shared-native", place.id, cause, remedy)


def seen_by_git(place: Place) -> dict[str, str]:
    """The checkouts that hold a project's settings file, with its path in each. A link may lead into dotfiles."""
    found = {place.directory: LOCAL_SETTINGS} if place.seen.is_checkout else {}
    real = os.path.realpath(place.seen.pointer.file)
    if top := checkout_around(os.path.dirname(real)):
        found[top] = os.path.relpath(real, top).replace(os.sep, "/")
    return found


def exclude(device: Device, place: Place) -> None:
    """Keep the settings file out of git."""
    for repository, inside in (found := seen_by_git(place)).items():
        device.disk.do(set_excluded, repository, inside, True)
        device.disk.do(hand_over, repository, place.seen.pointer.file)
    place.remember(checkout=bool(found))


def project_rules(device: Device) -> tuple[str, ...]:
    """The allow rules that hold only in this store's projects."""
    return permissions(device.layout, device.config).by_project


def allow_by_project(device: Device) -> None:
    """Take `project_rules` out of the user's own settings, where they would hold in a client's project too.

    From then on they stand beside each pointer.
    """
    rules = project_rules(device)
    for claude_dir in device.claude_dirs:
        with suppress(OSError, ValueError):  # Claude Code drops a file that cannot be read, rule and all.
            device.disk.edit(os.path.join(claude_dir, "settings.json"), lambda old: without_rules(old, rules))
    device.state_file("install", Installed).update(allows_by_project=True)


def rules_to_add(device: Device) -> tuple[str, ...]:
    """The `project_rules`, once `install` has run."""
    installed = device.state_file("install", Installed).value
    if installed.originals and not installed.allows_by_project:
        allow_by_project(device)
    return project_rules(device) if installed.originals or installed.allows_by_project else ()


def add_rules(device: Device, place: Place, rules: Sequence[str]) -> None:
    """Put allow rules beside a project's pointer."""
    pointer = place.seen.pointer
    if missing := [rule for rule in rules if rule not in pointer.allows]:
        with suppress(OSError, ValueError):  # Without it Claude asks first.
            device.disk.edit(pointer.file, lambda old: old and with_rules(old, missing))
            device.disk.do(hand_over, place.directory, pointer.file)
        place.seen = place.seen._replace(pointer=pointer._replace(allows=(*pointer.allows, *missing)))


def write_pointer(device: Device, place: Place, folder: str) -> None:
    """Point a project at a folder of the store. Raises ValueError if its settings have just become invalid."""
    file = place.seen.pointer.file
    exclude(device, place)
    if place.seen.is_checkout:  # For any other, which may be temporary, Claude Code makes it when it is needed.
        device.disk.do(atomic.make_folder, device.layout.in_store(folder))
    backup = os.path.join(device.layout.backups, "settings", f"{short_name(place.directory)}.json")
    if (original := atomic.read_limited(file)) is not None and not os.path.exists(backup):
        device.disk.do(atomic.write, backup, original, 0o600)
    device.disk.edit(file, lambda old: with_setting(old, POINTER, device.shown(folder)))
    device.disk.do(hand_over, place.directory, file)
    place.adopted |= place.points_at is None
    place.note_pointer(folder)
    borrowed = place.remembered.borrowed
    place.remember(pointed=folder, wrote_pointer=True, borrowed=None if borrowed == folder else borrowed)


def remove_pointer(device: Device, place: Place) -> None:
    """Take the pointer out."""
    device.disk.do(_take_out, seen_by_git(place), place.seen.pointer.file, project_rules(device))
    place.note_pointer(None)
    place.remember(checkout=False)


def _take_out(checkouts: dict[str, str], file: str, rules: Sequence[str]) -> None:
    """With the pointer go the file and the folder that held nothing else."""

    def without(old: bytes | None) -> bytes | None:
        new = with_setting(without_rules(old, rules), POINTER, None)
        return new if parse_settings(new) or os.path.islink(file) else None

    atomic.edit(file, without)
    if not os.path.lexists(file):
        for repository, inside in checkouts.items():
            set_excluded(repository, inside, False)
        with suppress(OSError):
            os.rmdir(os.path.dirname(file))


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


def kept_pointer(survey: Survey, meta: Meta, place: Place) -> str | None:
    """The folder that a link has vacated, if a pointer must go on naming it: the host may not know of the link yet."""
    return place.points_at if survey.placer.policy.is_guest and place.points_at in meta.vacated() else None


def _conversation_since_edit(natives: Natives, place: Place) -> Transcript | None:
    """A project's newest conversation, if it started with the settings file as that is now."""
    if not os.path.exists(file := place.seen.pointer.file):
        return None
    since = os.stat(file).st_mtime
    newest = next(iter(natives.transcripts_of(place.directory, since)), None)
    return newest if newest and start_time(newest) > since else None


def is_pointer_in_doubt(device: Device, natives: Natives, place: Place) -> bool:
    """Whether the settings may make Claude Code drop the pointer. It is so until a conversation is seen to obey it."""
    pointer = place.seen.pointer
    if not (pointer.doubt and place.points_at):
        return False
    # Claude Code makes the native folder whenever it is about to use it, as a new release suddenly might.
    if place.remembered.obeyed == pointer.doubt and not place.natives:
        return False
    if newest := _conversation_since_edit(natives, place):
        loaded = device.cache.of_file("loaded", newest.path, loaded_memory)
        is_obeyed = loaded is not None and os.path.realpath(loaded) == device.layout.in_store(place.points_at)
        place.remember(obeyed=pointer.doubt if is_obeyed else None)
    return place.remembered.obeyed != pointer.doubt


def dropped_settings(layout: Layout, natives: Natives, place: Place) -> Problem | None:
    """The report on a settings file whose pointer Claude Code was seen to pass over."""
    if not (place.uses_native and place.points_at and place.seen.pointer.doubt):
        return None
    newest = _conversation_since_edit(natives, place)
    if newest is None or loaded_memory(newest.path) not in place.natives:
        return None
    cause = "Claude Code rejects this file, so it keeps the notes in its own folder, which is synced instead"
    remedy = f"`claude doctor` in {place.id} names the setting at fault."
    return Problem("settings", layout.shorten(place.seen.pointer.file), cause, remedy)
