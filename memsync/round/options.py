"""What a command asks of a round."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from memsync.disk.state import NOTHING


class Options(NamedTuple):
    """How much of a round to do."""

    fetch: bool = True
    send: bool = True
    dry_run: bool = False
    wait: float = 10.0  # For the lock, in seconds.
    # What the person has said may pass the guards. `deletions` are full paths; for `secrets`, see `Consent`.
    deletions: Collection[str] = ()
    secrets: Mapping[str, Collection[str]] = NOTHING
    # Whether the command passes on every problem, so that the person learns of each secret that is held.
    names_secrets: bool = True
    take_over: bool = False
    # Directories to adopt though they have no memory yet.
    wanted: Collection[str] = ()
    # The project of a conversation that has begun without a pointer, and so is using its native folder.
    starting: str | None = None
    # Whether the report lists every project, or only those that were just adopted or detached.
    every_project: bool = False
    # Whether the person is running `migrate`, and whether a conversation is waiting to start.
    migrating: bool = False
    hurried: bool = False
    # Whether to ask if the remote is public, even with nothing to send.
    checks_remote: bool = False
