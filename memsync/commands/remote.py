"""`remote`."""

import os

from memsync.config import Machine, StrPath
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.device.settings import load_config
from memsync.device.stores import other_configs
from memsync.errors import MemsyncError
from memsync.history.tips import last_tip
from memsync.keys.origins import normalize_origin, redact, usual
from memsync.layout import Layout
from memsync.round.report import drop_remote_problems
from memsync.store.remote.interface import absolute_url


def get_remote(machine: Machine) -> str | None:
    """The remote's address, without any password."""
    return redact(load_config(Layout(machine)).remote) or None


def set_remote(machine: Machine, url: StrPath) -> str:
    """Set the remote without contacting it. Returns its address, without any password."""
    with opened(machine) as (device, _):
        configure_remote(device, url)
        return redact(device.config.remote)


def configure_remote(device: Device, url: StrPath) -> None:
    """Check an address, and make it the remote."""
    address = checked_address(device, url)
    if address != device.config.remote:
        device.disk.do(drop_remote_problems, device)
        if last_tip(device) and not device.state.value.old_remote:
            device.state.update(old_remote=device.config.remote)
        elif address == device.state.value.old_remote:
            device.state.update(old_remote="")
    device.configure(remote=address)


def checked_address(device: Device, url: StrPath) -> str:
    """An address as the settings hold it. One that cannot be a remote is refused."""
    address = os.fspath(url).strip()
    if address.lower().startswith(("http://", "https://")) and len(address.split()) > 1:  # It could not be redacted.
        raise MemsyncError("usage", "remote", "its address holds a space", "Write each space as %20.")
    if not address or address.startswith("-") or not address.isprintable():
        remedy = "Give the address that `git clone` would take."
        raise MemsyncError("usage", f"remote {redact(address)!r}", "it is not a git address", remedy)
    address = device.layout.expand(address) if address[:2] == "~/" else address
    # An absolute path may be on a drive that is not mounted. A relative one that is not there is a slip.
    if absolute_url(address) != address and not os.path.isabs(address) and not os.path.exists(address):
        remedy = "Give an address such as git@example.com:me/memory.git, or the full path of a bare repository."
        raise MemsyncError("usage", f"remote {redact(address)}", "it is neither an address nor a directory", remedy)
    address = absolute_url(address)
    for name, config in other_configs(device.layout).items() if address != device.config.remote else ():
        if config.remote and _repository(config.remote) == _repository(address):
            remedy = f"Nothing was sent. Each store needs a repository of its own. For that one, add `--store {name}`."
            raise MemsyncError("usage", f"remote {redact(address)}", f"it is the remote of the {name} store", remedy)
    return address


def _repository(address: str) -> set[str]:
    return usual([normalize_origin(address) or os.path.normpath(address)])
