"""Writing and removing a project's pointer, and the reasons not to."""

import os
from contextlib import suppress
from itertools import islice

from memsync.checkouts.repository import is_tracked, set_excluded
from memsync.checkouts.roots import is_bare
from memsync.claude.paths import short_name
from memsync.claude.settings import (
    LOCAL_SETTINGS,
    MINIMUM_VERSION,
    POINTER,
    parse_settings,
    parse_version,
    with_setting,
)
from memsync.claude.transcripts import client_version
from memsync.config import is_within
from memsync.disk import atomic
from memsync.engine.findings import quote
from memsync.engine.places import Place, Pointer, read_pointer
from memsync.engine.session import Session
from memsync.engine.survey import Survey
from memsync.reports import Problem


def foreign_pointer(session: Session, place: Place) -> Pointer | None:
    """The setting, if any, that sends a project's memory to another tool's folder."""
    if place.points_at or not place.exists:
        return None
    files = [
        os.path.join(top, "settings.json") for top in (os.path.join(place.directory, ".claude"), *session.claude_dirs)
    ]
    pointers = [place.pointer, *(read_pointer(session, file) for file in files)]
    return next((pointer for pointer in pointers if pointer.target), None)


def takes_no_pointer(place: Place) -> bool:
    """Claude Code ignores a pointer in a bare repository, which is the project of all its worktrees."""
    return not place.is_checkout and is_bare(place.directory)


def needs_native(session: Session, place: Place) -> bool:
    """Whether some conversations in a project use its native folder whatever the pointer says."""
    if not place.is_checkout:
        return takes_no_pointer(place)
    # From a subdirectory, the pointer of a repository that is the home, or another user's, is not read.
    return place.directory == session.layout.home or os.stat(place.directory).st_uid != _owner(session.layout.home)


def _owner(path: str) -> int:
    return os.stat(path).st_uid


def obstacle(session: Session, survey: Survey, place: Place) -> Problem | None:
    """Why a project may not be given its pointer."""
    shorten, file = session.layout.shorten, place.pointer.file

    def problem(kind: str, subject: str, cause: str, remedy: str) -> Problem:
        return Problem(kind, shorten(subject), f"{cause}, so {place.id} has no pointer to the store", remedy)

    if place.pointer.broken:
        return problem("settings", file, place.pointer.broken, "Correct it, then run `memsync sync`.")
    if place.points_at:
        return None
    foreign = foreign_pointer(session, place)
    if foreign and foreign.target and shorten(foreign.target) not in place.imports:
        remedy = "Run `memsync migrate --take-over` to copy that folder in."
        return problem("foreign-pointer", foreign.file, f"it sends memory to {shorten(foreign.target)}", remedy)
    real = os.path.realpath(file)
    inside = os.path.relpath(real, place.directory).replace(os.sep, "/") if is_within(real, place.directory) else None
    if any(is_tracked(place.directory, path) for path in {LOCAL_SETTINGS, inside or LOCAL_SETTINGS}):
        remedy = f"Run `git rm --cached {LOCAL_SETTINGS}` there, then `memsync sync`."
        return problem("tracked", file, "the project's git tracks it", remedy)
    others = (other for other in survey.places if other is not place and other.exists)
    if real != file and any(os.path.realpath(other.pointer.file) == real for other in others):
        remedy = "Give the project a file of its own, then run `memsync sync`."
        return problem("settings", file, "it is a link to a file that another project uses", remedy)
    for transcript in islice(survey.natives.transcripts_of(place.directory), 1):
        version = client_version(transcript) or ""
        if (parse_version(version) or MINIMUM_VERSION) < MINIMUM_VERSION:
            remedy = f"Update Claude Code to {'.'.join(map(str, MINIMUM_VERSION))} or later and start it there once."
            return problem("old-client", place.directory, f"Claude Code {version} last ran there", remedy)
    return None


def shared_with_ignored(session: Session, place: Place, native: str) -> Problem:
    """The report on a project whose native folder may hold an ignored directory's notes."""
    cause = f"it shares {session.layout.shorten(native)} with an ignored directory, so that folder is left unread"
    remedy = f"Rename one of the two directories, or run `memsync ignore {quote(place.id)}`."
    return Problem("shared-native", place.id, cause, remedy)


def exclude(session: Session, place: Place) -> None:
    """Keep the settings file out of the project's git."""
    if session.writable and place.is_checkout:
        set_excluded(place.directory, LOCAL_SETTINGS, True)
    place.was_checkout = place.is_checkout


def write_pointer(session: Session, place: Place, folder: str) -> None:
    """Point a project at a folder of the store. Raises ValueError if its settings have just become invalid."""
    exclude(session, place)
    if session.writable:
        atomic.make_folder(session.layout.in_store(folder))
        backup = os.path.join(session.layout.backups, "settings", f"{short_name(place.directory)}.json")
        if (original := atomic.read(place.pointer.file)) is not None and not os.path.exists(backup):
            atomic.write(backup, original, 0o600)
        atomic.edit(place.pointer.file, lambda old: with_setting(old, POINTER, session.shown(folder)))
    place.adopted |= place.points_at is None
    place.points_at = place.pointed = folder


def remove_pointer(session: Session, place: Place) -> None:
    """Take the pointer out, and with it the file and folder that held nothing else."""

    def without(old: bytes | None) -> bytes | None:
        new = with_setting(old, POINTER, None)
        return new if parse_settings(new) or os.path.islink(place.pointer.file) else None

    if session.writable:
        atomic.edit(place.pointer.file, without)
        if not os.path.lexists(place.pointer.file):
            set_excluded(place.directory, LOCAL_SETTINGS, False)
            with suppress(OSError):
                os.rmdir(os.path.dirname(place.pointer.file))
    place.points_at = place.pointed = None
    place.was_checkout = False
