"""What an unattended round finds out before it takes the lock."""

import errno
import os
from contextlib import suppress
from threading import Thread

from memsync.config import Machine
from memsync.device.opening import opened
from memsync.errors import MemsyncError
from memsync.history.tips import unsent_commits
from memsync.projects.placement import Why
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.round.steps import preview
from memsync.store.remote.interface import is_path

DIALOG_SECONDS = 60.0
_CONSENT = (
    "On macOS, allow it in System Settings > Privacy & Security, under Files & Folders or Full Disk Access. "
    "Then run `memsync install`."
)


def has_news(machine: Machine) -> bool:
    """Whether a round would have anything to commit or send."""
    try:
        with opened(machine, dry_run=True) as (device, store):
            if device.config.remote and unsent_commits(device, store):
                return True
            return bool(preview(device, store).report.committed)
    except MemsyncError as error:  # It may have looked while another round was writing.
        return error.problem.kind != "not-migrated"


def refused_folders(machine: Machine) -> list[Problem]:
    """Open the folders that a round would, and name those that the system refuses to a scheduled job.

    A job on macOS lacks the terminal's right to Documents, Desktop and the like. Where the system asks the person,
    opening waits for a click: that must happen here, without the lock, and raises `MemsyncError` after a minute.
    """
    refused: set[str] = set()
    scout = Thread(target=_open_folders, args=(machine, refused), daemon=True)
    scout.start()
    scout.join(DIALOG_SECONDS)
    if scout.is_alive():
        cause = "a folder would not open, as when nobody answers macOS's question about Documents or a disk"
        raise MemsyncError("schedule", "the scheduled job", cause, _CONSENT)
    return [Problem("schedule", folder, "the job may not open it", _CONSENT) for folder in sorted(refused)]


def _open_folders(machine: Machine, refused: set[str]) -> None:
    with suppress(Exception), opened(machine, dry_run=True) as (device, store):  # The round meets any other fault.
        config, survey = device.config, Survey(device, store, hurried=True)
        survey.find_checkouts()
        drive = config.remote.removeprefix("file://") if is_path(config.remote) else ""
        needed = {*device.claude_dirs, *map(device.layout.expand, filter(None, (config.brain, drive)))}
        for place in survey.places:
            if place.exclusion.why is Why.UNKNOWN if place.exclusion else place.key or place.natives:
                needed.add(place.directory)
        for folder in {*needed, *survey.directories, *map(device.layout.expand, config.ignore)}:
            if _is_refused(folder) and folder in needed:
                while (parent := os.path.dirname(folder)) != folder and _is_refused(parent):
                    folder = parent
                refused.add(device.layout.shorten(folder))


def _is_refused(folder: str) -> bool:
    try:
        os.scandir(folder).close()
    except OSError as error:
        return error.errno == errno.EPERM  # A folder's own mode gives EACCES, and to the terminal too.
    return False
