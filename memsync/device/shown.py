"""What the person has been shown, which is all that `allow` may act on.

`review` writes it too, without the lock. `status` does not: prompts and status lines run that with nobody reading.
"""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from memsync.device.device import Device
from memsync.disk import state
from memsync.disk.state import NOTHING
from memsync.reports import Problem


class Shown(NamedTuple):
    """`local/shown.json`."""

    # The digest of each waiting unit that `review` listed, by its path. None until there has been a review.
    units: Mapping[str, str] | None = None
    # By path in the store, the digests of the secrets that a message named.
    secrets: Mapping[str, tuple[str, ...]] = NOTHING
    # The same for a file that an unattended round was the first to hold. The start hook tells of that only once.
    unattended: Mapping[str, tuple[str, ...]] = NOTHING


def _path(device: Device) -> str:
    return os.path.join(device.layout.local, "shown.json")


def _save(device: Device, shown: Shown) -> None:
    with suppress(OSError):  # `review` must work on a disk that is full or read-only. `allow` then asks again.
        state.save(_path(device), shown)


def what_was_shown(device: Device) -> Shown:
    """The record."""
    return state.load(_path(device), Shown)


def record_units(device: Device, digests: Mapping[str, str]) -> None:
    """Record that `review` has listed some units."""
    before = what_was_shown(device)
    if (units := {**(before.units or {}), **digests}) != before.units:
        _save(device, before._replace(units=units))


def record_secrets(device: Device, problems: Collection[Problem]) -> None:
    """Record that some of this run's problems are about to be shown."""
    found = device.findings.secrets
    if not (named := {path: digests for path, (problem, digests) in found.items() if problem in problems}):
        return
    before = what_was_shown(device)
    if device.machine.unattended:
        after = before._replace(unattended={**named, **before.unattended})
    else:
        after = before._replace(secrets={**before.secrets, **named})
    if after != before:
        _save(device, after)
