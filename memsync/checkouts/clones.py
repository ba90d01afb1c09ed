"""A checkout that was cloned from a directory, and so has no origin that another machine would know."""

import io
import os
from contextlib import suppress

from memsync.checkouts.roots import common_dir
from memsync.disk import atomic
from memsync.disk.cache import Cache


def cloned_from(directory: str, cache: Cache) -> str | None:
    """The real path of the repository's `origin`, if that is on this machine."""
    with suppress(OSError, ValueError):
        if (common := common_dir(directory)) and (path := cache.of_file("clones", f"{common}{os.sep}config", _read)):
            return os.path.realpath(os.path.join(directory, path)).removesuffix(f"{os.sep}.git")
    return None


def _read(config: str) -> str | None:
    text = atomic.read(config) or b""
    if b"origin" not in text:
        return None
    from dulwich.config import ConfigFile

    with suppress(KeyError, ValueError):
        url = os.fsdecode(ConfigFile.from_file(io.BytesIO(text)).get((b"remote", b"origin"), b"url"))
        path = url.removeprefix("file://")
        if (os.path.isabs(path) or path.startswith(".")) and not path.startswith(("//", "\\\\")):  # Not a share.
            return path
    return None
