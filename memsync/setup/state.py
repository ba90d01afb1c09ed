"""`local/setup.json`. If it is lost, what was approved and had not yet been applied waits again."""

from collections.abc import Mapping
from typing import NamedTuple

from memsync.device.device import Device
from memsync.disk.state import NOTHING, StateFile


class SetupState(NamedTuple):
    """What a device remembers of the set-up that it carries."""

    # By a unit's path outside, the digest of the content that may replace it, once.
    approved: Mapping[str, str] = NOTHING
    # What was last said to belong to another tool, by folder of the store.
    told: Mapping[str, tuple[str, ...]] = NOTHING
    # The projects' pairs of the last round: each one's outside, and its folder of the store.
    of_projects: tuple[tuple[str, str], ...] = ()


def setup_state(device: Device) -> StateFile[SetupState]:
    """The file. Change it through one of these at a time."""
    return device.state_file("setup", SetupState)
