"""The `Machine` with which to act on each of a machine's stores."""

import os
from contextlib import suppress
from dataclasses import replace

from memsync.config import Config, Machine
from memsync.device.names import DEFAULT, has_a_choice, is_plain_word, name_of, names_in_home, root_of
from memsync.device.settings import load_config
from memsync.device.state import LocalState
from memsync.disk import state
from memsync.errors import MemsyncError
from memsync.layout import Layout

_SECRETS = ("MEMSYNC_TOKEN", "MEMSYNC_KEY", "MEMSYNC_REMOTE")


def named_store(machine: Machine, name: str) -> Machine:
    """The machine with which every function acts on the store in `~/.memsync-NAME`, or on the `default` one."""
    if not is_plain_word(name):
        remedy = "Use up to 40 letters, digits, - and _, such as `work`."
        raise MemsyncError("usage", f"store {name!r}", "its name is not a plain word", remedy)
    return replace(machine, memsync_home=root_of(machine.home, name), store=name)


def without_secrets(machine: Machine) -> Machine:
    """For acting on a second store: what the environment holds for one must not reach another's host."""
    return replace(machine, environ={name: value for name, value in machine.environ.items() if name not in _SECRETS})


def without_token(machine: Machine) -> Machine:
    """For speaking to another host than the one that `MEMSYNC_TOKEN` is for."""
    return replace(machine, environ={name: value for name, value in machine.environ.items() if name != "MEMSYNC_TOKEN"})


def other_stores(layout: Layout) -> dict[str, Layout]:
    """The machine's stores but one, by name."""
    found = {name: Layout(machine) for name, machine in stores(Machine(layout.home, "")).items()}
    return {name: other for name, other in found.items() if other.root != layout.root}


def stores(machine: Machine) -> dict[str, Machine]:
    """Every store on a machine by name, each as `named_store` gives it, with the default one first."""
    return {name: named_store(machine, name) for name in names_in_home(machine.home)}


def running_stores(machine: Machine, *, uninstalled: bool = True) -> dict[str, Machine]:
    """The stores on which `migrate` has run. One whose settings are damaged or lost counts, so that it says so."""
    found = {}
    for name, each in stores(machine).items():
        with suppress(MemsyncError):
            config = load_config(Layout(each))
            has_run = state.load(os.path.join(Layout(each).local, "state.json"), LocalState).has_met_remote
            if not (config.migrated or has_run) or (config.uninstalled and not uninstalled):
                continue
        found[name] = each
    return found


def every_store(machine: Machine, *, uninstalled: bool = True) -> dict[str, Machine]:
    """The stores that a command covers: the one that was chosen, or else all. Only the default one gets the secrets."""
    found = running_stores(machine, uninstalled=uninstalled) or running_stores(machine) if has_a_choice(machine) else {}
    if list(found) in ([], [DEFAULT]):
        return {name_of(machine.home, Layout(machine).root) or DEFAULT: machine}
    return {name: each if name == DEFAULT or len(found) == 1 else without_secrets(each) for name, each in found.items()}


def other_configs(layout: Layout) -> dict[str, Config]:
    """The settings of the machine's other stores, by name. One whose settings cannot be read says so itself."""
    found = {}
    for name, other in other_stores(layout).items():
        with suppress(MemsyncError, OSError):
            found[name] = load_config(other)
    return found


def covers(layout: Layout, config: Config, claude_dir: str) -> bool:
    """Whether a store syncs the projects of a Claude Code config directory."""
    return os.path.realpath(claude_dir) in {os.path.realpath(layout.expand(path)) for path in config.claude_dirs}


def covering_stores(layout: Layout, claude_dir: str) -> list[str]:
    """The machine's other stores that sync the projects of a config directory."""
    return [name for name, config in other_configs(layout).items() if covers(layout, config, claude_dir)]
