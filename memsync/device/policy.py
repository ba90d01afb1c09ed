"""What a device may do with its projects, given its settings and what it has sent."""

from typing import NamedTuple

from memsync.keys.meta import Meta


class Policy(NamedTuple):
    """All that `placement` knows of the device."""

    device: str = ""  # Its id.
    takes_projects: bool = True  # Not after `uninstall`.
    # A guest is a machine that may vanish. It has no record in the store, and its pointers may be its host's.
    is_guest: bool = False
    has_remote: bool = False
    has_met_remote: bool = False
    is_migrating: bool = False  # The person is running `migrate`, which is their yes to what a rule would take.
    sent: Meta = Meta({})  # As far as it is known to have left this device.
