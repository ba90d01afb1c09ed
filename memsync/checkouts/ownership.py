"""Whose a checkout is. Root in a container must not leave files there that their owner cannot change."""

import os
import sys
from contextlib import suppress

from memsync.checkouts.roots import common_dir
from memsync.disk import looks


def owner_of(folder: str) -> int:
    """A folder's user id. Programs add files to it all day, which need not keep the gate from skipping a round."""
    return int(looks.summarised(folder, _user_id))


def _user_id(path: str) -> int:
    return os.stat(path).st_uid


def hand_over(directory: str, settings: str) -> None:
    """Give a checkout's owner the settings file and the excludes that root has just written, with their folders."""
    if sys.platform == "win32" or os.geteuid() != 0 or (owner := os.stat(directory)).st_uid == 0:
        return
    common = common_dir(directory)
    for file in (settings, *([os.path.join(common, "info", "exclude")] if common else [])):
        for path in (file, os.path.dirname(file)):
            # A link could lead to files that are rightly root's. Some shared folders have no owners to set.
            with suppress(OSError):
                if os.path.realpath(path) == path and os.lstat(path).st_uid == 0:
                    os.lchown(path, owner.st_uid, owner.st_gid)
