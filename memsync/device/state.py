"""What a device remembers between runs. The names of the fields are part of the format."""

from collections.abc import Mapping
from typing import NamedTuple

from memsync.disk.state import NOTHING, ObjectId
from memsync.keys.origins import Repository
from memsync.reports import Problem

# By folder of the store and path, a blob id, or None for no file.
Owed = Mapping[str, Mapping[str, ObjectId | None]]


class DeviceId(NamedTuple):
    """`local/device.json`. The id holds only for the path and inode of `local/` that it was made in."""

    id: str = ""
    place: tuple[str, int] = ("", 0)


class Refusal(NamedTuple):
    """How often, and when last, a remote has refused some credentials."""

    time: float
    count: int  # type: ignore[assignment]
    problem: Problem
    asked: float = 0.0  # The pause that the server asked for, in seconds.


class LocalState(NamedTuple):
    """`local/state.json`."""

    has_met_remote: bool = False
    # The paths that the deletion guard holds, by folder.
    held_deletions: Mapping[str, tuple[str, ...]] = NOTHING
    # The overlaps that a merge on disk has made, until a commit names them.
    overlaps: tuple[str, ...] = ()
    refused_credentials: Mapping[str, Refusal] = NOTHING
    # The last round's `HEAD`, and how many times the store has since been found to lack it.
    head: ObjectId | None = None
    rewinds: int = 0
    # Why the remote no longer has this store, until a round finds that it has.
    lost_remote: tuple[Problem, ...] = ()
    # The remote before `remote URL`, until a round has heard it out.
    old_remote: str = ""
    # When the forge was last found not to show the remote to everyone, and whether it has been found to since.
    private_at: float | None = None
    is_public: bool = False
    # When the remote refused a `forget` or a `purge` that has not worked since, by command.
    refused_erasures: Mapping[str, float] = NOTHING


class Remembered(NamedTuple):
    """What a device remembers of a directory that is or was a project."""

    key: str | None = None
    pointed: str | None = None  # The folder of the store last written to its pointer.
    detached: bool = False
    imports: tuple[str, ...] = ()  # Another tool's folders, being taken over.
    checkout: bool = False  # Whether the settings file has been kept out of its git.
    wrote_pointer: bool = False  # A container's pointer may be its host's.
    obeyed: str | None = None  # The doubtful part of its settings with which the pointer was seen to work.
    # What its git last showed or, while it is `kept_out`, all that it has shown since then.
    repository: Repository | None = None
    kept_out: bool = False
    in_another_store: bool = False  # Where its pointer last led.
    released: bool = False  # `unignore` has let it sync, whatever is unknown or only likely.
    was_told: bool = False  # The person has been told that it stays here because something is unknown.
    strays: tuple[str, ...] = ()  # The notes that have been moved from `borrowed`.
    borrowed: str | None = None  # Another project's folder, in which its conversations may still write.


class Places(NamedTuple):
    """`local/projects.json`."""

    places: Mapping[str, Remembered] = NOTHING


class PendingCheckout(NamedTuple):
    """`local/checkout.json`: the checkout under way."""

    start: ObjectId | None = None
    target: ObjectId | None = None
    owed: Owed = NOTHING


class SyncState(NamedTuple):
    """`.git/memsync.json`: what only makes sense beside the refs, and must be lost with them or not at all."""

    # A digest of the remote's address, with its branch and head when last seen.
    tip: tuple[str, str, ObjectId | None] | None = None
    # The newest commit of `HEAD` that is known to have left this device.
    synced: ObjectId | None = None
    # The files that could not be checked out, each with the blob that it really started from.
    owed: Owed = NOTHING
    # History was started again from the notes on disk, and has not met the remote yet.
    recovered: bool = False
    # The store is a copy or has gone back in time, and has not met the remote since.
    restored: bool = False
    # A `forget` has ended commits whose objects are still here.
    purge: bool = False
    # The unsent commits must go as one: the last push was refused, or an ignored project was withdrawn from them.
    refused: bool = False
    withdrawn: bool = False
    # The places that must send nothing more, in case `local/` is lost.
    private: Mapping[str, Remembered] = NOTHING


class Installed(NamedTuple):
    """`local/install.json`: what `install` was last asked for."""

    scheduler: str | None = None
    every: int | None = None
    garden: bool = False
    # For each file that it edited, the name of the original in `backups/settings/`; "" if there was none.
    originals: Mapping[str, str] = NOTHING
    # For each config directory, when its hooks were added.
    hooked: Mapping[str, float] = NOTHING
    # Whether the rule that lets Claude write global notes stands beside each pointer. It was once in the user's file.
    allows_by_project: bool = False
    # Which of "schedule" and "hooks" the last `install` was told to leave out. 0.2.0 did not record it.
    declined: tuple[str, ...] | None = None
