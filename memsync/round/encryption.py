"""A device's encrypted remote, and the commits that record that it has one."""

from memsync.device.device import Device
from memsync.history.checkout import advance
from memsync.history.messages import create_commit
from memsync.history.tips import last_tip, remote_digest
from memsync.keys.origins import redact
from memsync.store.encrypted.keyring import Keyring
from memsync.store.encrypted.mirror import Mirror
from memsync.store.encrypted.remote import EncryptedRemote
from memsync.store.layout import ENCRYPTED_FORMAT, raised, says_encrypted, with_marker
from memsync.store.remote.interface import Remote
from memsync.store.repository import Store

_REPLACE = "replace the remote's history"


def keyring_of(device: Device) -> Keyring:
    """The device's keys."""
    return Keyring(device.layout, device.disk, device.machine.environ)


def encrypted(device: Device, remote: Remote, url: str) -> EncryptedRemote:
    """The remote at `url`, seen through the device's key."""
    tip = last_tip(device)
    return EncryptedRemote(
        Mirror(remote, f"remote {redact(url)}", device.layout.cache, device.cache, device.disk),
        keyring_of(device),
        device.cache,
        digest=remote_digest(url),
        last=tip.head if tip else None,
        notice=device.findings.notice,
    )


def open_encrypted(device: Device, store: Store, remote: Remote) -> EncryptedRemote:
    """The configured remote, for a round."""
    opened = encrypted(device, remote, device.config.remote)
    mark_encrypted(device, store)
    assert store.head is not None
    is_announced = store.head != device.sync.value.synced and _REPLACE in store.commits[store.head].message
    if opened.is_replacing and not is_announced:  # With a commit to send, any round ends in the push that does it.
        advance(device, store, create_commit(device, store, store.snapshot, [store.head], _REPLACE))
    return opened


def mark_encrypted(device: Device, store: Store) -> None:
    """Commit that the store is encrypted. No release then sends it in the clear, even if all of `local/` is lost."""
    marker = store.marker(store.snapshot) or {}
    if not says_encrypted(marker):
        snapshot = with_marker(store.trees, store.snapshot, raised(marker, ENCRYPTED_FORMAT, encrypted=True))
        advance(device, store, create_commit(device, store, snapshot, [store.head], "send only ciphertext"))
