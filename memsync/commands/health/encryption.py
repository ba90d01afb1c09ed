"""What `doctor` checks of an encrypted store."""

import os
from collections.abc import Iterator

from memsync.commands.reports import Check
from memsync.device.device import Device
from memsync.round.encryption import keyring_of
from memsync.store.encrypted.remote import KEEP_A_COPY
from memsync.wording import quote


def key_checks(device: Device) -> Iterator[Check]:
    """Raises `MemsyncError` if the key is missing or malformed."""
    keyring = keyring_of(device)
    key, shown = keyring.for_writing(), device.layout.shorten(keyring.path)
    if keyring.is_changing:
        yield Check("key", "warning", "a change of key has not reached the remote", "Run `memsync sync`.")
    elif keyring.state.value.only_here == key.id:
        yield Check("key", "warning", "no other device is known to have the key", KEEP_A_COPY)
    if os.name == "posix" and os.path.exists(keyring.path) and os.stat(keyring.path).st_mode & 0o077:
        yield Check("key", "warning", f"{shown} is not private", f"Run `chmod 600 {quote(shown)}`.")
