"""Reading and changing `config.toml`, and the folder that it lives in."""

import os

from memsync.config import Config, edit_config, parse_config
from memsync.disk import atomic
from memsync.layout import Layout

_README = """\
# memsync's folder

**The only copy of your Claude Code memory may be in here.** Do not delete this folder.

- `store/` is a git repository of all your notes. Claude Code reads and writes them there.
- `backups/` has what memsync replaced or retired, and `local/` this device's state.
- `cache/` is safe to delete.

If this folder is not `~/.memsync`, set `MEMSYNC_HOME` to it for every command.
`memsync status` says whether everything has reached your remote.
To stop using memsync, run `memsync uninstall`: it puts each project's memory back in Claude Code's own folder.
"""


def load_config(layout: Layout) -> Config:
    """This device's settings."""
    text = atomic.read(layout.config)
    return parse_config(text, layout.config) if text else Config()


def make_root(layout: Layout) -> None:
    """Create memsync's folder, for its owner alone."""
    atomic.make_folder(layout.root, 0o700)
    if not os.path.exists(readme := os.path.join(layout.root, "README.md")):
        os.chmod(layout.root, 0o700)
        atomic.write(readme, _README.encode())


def save_config(layout: Layout, changes: dict[str, object]) -> None:
    """Change some settings. The remote's address may hold a password."""
    if not os.path.lexists(layout.config):
        atomic.write(layout.config, b"", 0o600)
    atomic.edit(layout.config, lambda text: edit_config(text or b"", changes))
