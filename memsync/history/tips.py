"""How far the remote was when this device last saw it."""

import hashlib

from memsync.device.device import Device
from memsync.store.remote.interface import Tip
from memsync.store.repository import Store


def remote_digest(url: str) -> str:
    """The store must not hold the address, which may hold a password."""
    return hashlib.sha256(url.encode(errors="replace")).hexdigest()[:16]


def last_tip(device: Device) -> Tip | None:
    """Where the configured remote was when this device last saw it."""
    if device.sync.value.tip is None:
        return None
    remote, branch, head = device.sync.value.tip
    return Tip(branch, head) if remote == remote_digest(device.config.remote) else None


def unsent_commits(device: Device, store: Store) -> int:
    """How many commits the remote was last known to lack."""
    tip = last_tip(device)
    sent = tip.head if tip and tip.head and store.objects.find(tip.head) else None
    return len(store.commits.since(store.head, [sent])) if store.head else 0
