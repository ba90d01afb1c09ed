"""A checkout that another machine uses too, and a machine that may vanish: its key, and its pointer."""

from memsync.device.device import Device
from memsync.keys.meta import Meta
from memsync.keys.names import fold, folder_of, is_valid
from memsync.projects.places import Place


def key_to_take(device: Device, meta: Meta, place: Place, proposed: str) -> str | None:
    """The key for a place that has none, given the one that its path and origin suggest. None means not yet.

    A new key rewrites the pointer, which the host of a container reads too. A place that waits loses nothing:
    the folder that its pointer names is committed with or without a record, and a native folder stays where it is.
    """
    is_ephemeral, has_met_remote = device.config.ephemeral, device.state.value.has_met_remote
    if place.points_at and place.points_at != meta.folder(proposed):
        if is_ephemeral or (device.config.remote and not has_met_remote):
            return None  # The folder's record may be on its way.
        return _key_spelled_by(place.points_at, meta) or proposed
    if not is_ephemeral:
        return proposed
    # Without the remote's keys it would start a second project. A folder with no directory here may be the host's.
    if not (has_met_remote and place.exists):
        return None
    has_notes = any(scan.paths or scan.unread for scan in map(device.disk.scan, place.natives))
    return proposed if has_notes or fold(proposed) in meta.keys else None


def kept_pointer(device: Device, meta: Meta, place: Place) -> str | None:
    """The folder that a link has vacated, if a pointer must go on naming it: the host may not know of the link yet."""
    return place.points_at if device.config.ephemeral and place.points_at in meta.vacated() else None


def _key_spelled_by(folder: str, meta: Meta) -> str | None:
    """The key of a folder with no record, if its name is plain enough to say."""
    key = "~/" + folder.partition("/")[2].replace("+", "/")
    return key if is_valid(key) and folder_of(key) == folder and fold(key) not in meta.keys else None
