"""The stores of one machine: the default one in `~/.memsync`, and each named one in `~/.memsync-NAME`."""

import os
import re
from contextlib import suppress
from dataclasses import replace

from memsync.config import Layout, Machine, StrPath
from memsync.errors import MemsyncError

DEFAULT = "default"
_FOLDER = ".memsync"
_SECRETS = ("MEMSYNC_TOKEN", "MEMSYNC_KEY", "MEMSYNC_REMOTE")
_PLAIN_WORD = re.compile(r"[^\W_][\w-]{0,39}")


def root_of(home: StrPath, name: str) -> str:
    """A store's folder."""
    return os.path.join(home, _FOLDER if name == DEFAULT else f"{_FOLDER}-{name}")


def names_in_home(home: StrPath) -> list[str]:
    """The stores that have settings, with the default one first."""
    names: list[str] = []
    with suppress(OSError):
        names = [entry[len(_FOLDER) + 1 :] for entry in os.listdir(home) if entry.startswith(f"{_FOLDER}-")]
    named = sorted(name for name in names if _PLAIN_WORD.fullmatch(name) and name != DEFAULT)
    found = [name for name in (DEFAULT, *named) if os.path.exists(os.path.join(root_of(home, name), "config.toml"))]
    # One that is a link to another is that other.
    first = {os.path.realpath(root_of(home, name)): name for name in reversed(found)}
    return [name for name in found if name in first.values()]


def has_a_choice(machine: Machine) -> bool:
    """Whether the machine has a named store, and no store was chosen."""
    return not machine.memsync_home and bool(set(names_in_home(machine.home)) - {DEFAULT})


def name_of(home: StrPath, root: str) -> str | None:
    """The name of the store in a real folder. One that `MEMSYNC_HOME` has put anywhere else has none."""
    for name in (DEFAULT, os.path.basename(root).removeprefix(f"{_FOLDER}-"), *names_in_home(home)):
        if _PLAIN_WORD.fullmatch(name) and os.path.realpath(root_of(home, name)) == root:
            return name
    return None


def is_named(layout: Layout) -> bool:
    """Whether a store is in a `~/.memsync-NAME`."""
    return name_of(layout.home, layout.root) not in (DEFAULT, None)


def named_store(machine: Machine, name: str) -> Machine:
    """The machine with which every function acts on the store in `~/.memsync-NAME`, or on the `default` one."""
    if not _PLAIN_WORD.fullmatch(name):
        remedy = "Use up to 40 letters, digits, - and _, such as `work`."
        raise MemsyncError("usage", f"store {name!r}", "its name is not a plain word", remedy)
    return replace(machine, memsync_home=root_of(machine.home, name), store=name)


def without_secrets(machine: Machine) -> Machine:
    """For acting on a second store: what the environment holds for one must not reach another's host."""
    return replace(machine, environ={name: value for name, value in machine.environ.items() if name not in _SECRETS})


def stores(machine: Machine) -> dict[str, Machine]:
    """Every store on a machine by name, each as `named_store` gives it, with the default one first."""
    return {name: named_store(machine, name) for name in names_in_home(machine.home)}
