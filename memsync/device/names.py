"""The names of one machine's stores: the default one is in `~/.memsync`, and each named one in `~/.memsync-NAME`."""

import os
import re
from contextlib import suppress

from memsync.config import Machine, StrPath
from memsync.layout import Layout

DEFAULT = "default"
_FOLDER = ".memsync"


def is_plain_word(name: str) -> bool:
    """Whether a store may have a name."""
    return bool(re.fullmatch(r"[^\W_][\w-]{0,39}", name))


def root_of(home: StrPath, name: str) -> str:
    """A store's folder."""
    return os.path.join(home, _FOLDER if name == DEFAULT else f"{_FOLDER}-{name}")


def usual_root(layout: Layout) -> str:
    """A store's folder. The default one goes by its usual name even where that is a link, as on other devices."""
    default = root_of(layout.home, DEFAULT)
    return default if layout.root == os.path.realpath(default) else layout.root


def names_in_home(home: StrPath) -> list[str]:
    """The stores that have settings or have run, with the default one first."""
    entries: list[str] = []
    with suppress(OSError):
        entries = [entry[len(_FOLDER) + 1 :] for entry in os.listdir(home) if entry.startswith(f"{_FOLDER}-")]
    named = sorted(name for name in entries if is_plain_word(name) and name != DEFAULT)
    marks = ("config.toml", os.path.join("local", "state.json"))
    found = [n for n in (DEFAULT, *named) if any(os.path.exists(os.path.join(root_of(home, n), m)) for m in marks)]
    # One that is a link to another is that other.
    first = {os.path.realpath(root_of(home, name)): name for name in reversed(found)}
    return [name for name in found if name in first.values()]


def has_a_choice(machine: Machine) -> bool:
    """Whether the machine has a named store, and no store was chosen."""
    return not machine.memsync_home and bool(set(names_in_home(machine.home)) - {DEFAULT})


def name_of(home: StrPath, root: str) -> str | None:
    """The name of the store in a real folder. One that `MEMSYNC_HOME` has put anywhere else has none."""
    for name in (DEFAULT, os.path.basename(root).removeprefix(f"{_FOLDER}-"), *names_in_home(home)):
        if is_plain_word(name) and os.path.realpath(root_of(home, name)) == root:
            return name
    return None


def is_named(layout: Layout) -> bool:
    """Whether a store is in a `~/.memsync-NAME`."""
    return name_of(layout.home, layout.root) not in (DEFAULT, None)
