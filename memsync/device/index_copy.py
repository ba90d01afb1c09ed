"""`local/global.md`: the copy of the global index that `CLAUDE.md` imports."""

import os

from memsync.claude.block import index_copy, named_index_copy
from memsync.config import Config
from memsync.device.names import is_named
from memsync.disk import atomic
from memsync.layout import Layout
from memsync.notes.blob import INDEX
from memsync.store.trees import GLOBAL


def index_copy_path(layout: Layout) -> str:
    """The file that the block in `CLAUDE.md` imports."""
    return os.path.join(layout.local, "global.md")


def wanted_index_copy(layout: Layout, config: Config) -> bytes:
    """What that file should hold. It is empty after `uninstall`, for another device may share the block."""
    if is_named(layout) and not config.uninstalled:
        return named_index_copy(layout.shorten(layout.in_store(GLOBAL)))
    index = atomic.read(layout.in_store(f"{GLOBAL}/{INDEX}")) or b""
    folder = layout.shorten(layout.in_store(GLOBAL))
    return b"" if config.uninstalled else index_copy(index, folder, config.brain, config.only)


def refresh_index_copy(layout: Layout, config: Config) -> None:
    """Bring that file up to date."""
    if atomic.read(index_copy_path(layout)) != (wanted := wanted_index_copy(layout, config)):
        atomic.write(index_copy_path(layout), wanted)
