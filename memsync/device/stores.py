"""The `Machine` with which to act on each of a machine's stores."""

from dataclasses import replace

from memsync.config import Machine
from memsync.device.names import is_plain_word, names_in_home, root_of
from memsync.errors import MemsyncError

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


def stores(machine: Machine) -> dict[str, Machine]:
    """Every store on a machine by name, each as `named_store` gives it, with the default one first."""
    return {name: named_store(machine, name) for name in names_in_home(machine.home)}
