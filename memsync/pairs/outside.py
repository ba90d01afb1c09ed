"""Reading and changing a pair's outside, which is a folder, or a part of one file."""

import os

from memsync.device.device import Device
from memsync.disk.reconcile import Merge, Reconciled
from memsync.disk.scan import Scan
from memsync.errors import describe
from memsync.notes.blob import Files, differing
from memsync.pairs.pair import Packing, Pair, Side


def scan_outside(device: Device, pair: Pair) -> Scan:
    """The outside as it is now."""
    if pair.packing:
        return device.disk.scan(pair.outside, only=pair.packing.name)
    return device.disk.scan(pair.outside, deep=pair.kind.deep, kind=pair.kind.folder)


def read_outside(pair: Pair, scan: Scan) -> Side:
    """The files that a scan of the outside has for the pair. A file that cannot be unpacked hides them all."""
    if reasons := pair.view.left_alone(scan):
        scan.leave(reasons)
    files = {path: blob for path, blob in scan.files.items() if not scan.hidden(path)} if reasons else scan.files
    if pair.packing is None:
        return Side(files, scan.unread)
    if reason := scan.hidden(pair.packing.name):
        return Side({}, {"": reason})
    whole = files.get(pair.packing.name)
    try:
        parts = pair.packing.unpack(whole.data if whole else None)
    except ValueError as error:
        return Side({}, {"": str(error)})
    return Side({path: blob for path, blob in parts.items() if path not in reasons}, reasons)


def repack(device: Device, folder: str, packing: Packing, before: Files, after: Files, merge: Merge) -> Reconciled:
    """`Disk.reconcile` for the files that are packed in one."""

    def change(data: bytes | None) -> bytes | None:
        found = packing.unpack(data)
        merged = merge(before, found, after).files
        return data if merged == found else packing.pack(data, merged)

    try:
        device.disk.edit(os.path.join(folder, packing.name), change)
    except (OSError, ValueError) as error:
        reason = describe(error) if isinstance(error, OSError) else str(error)
        return Reconciled([], dict.fromkeys(differing(before, after), reason))
    return Reconciled([], {})
