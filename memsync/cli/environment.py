"""The `Machine` that this process runs on, and the store that it is acting on."""

import os
import sys
from dataclasses import replace

import memsync
from memsync.cli.progress import LINE
from memsync.config import Machine
from memsync.device.names import has_a_choice
from memsync.progress import untold

_chosen: Machine | None = None


def use_store(machine: Machine | None) -> None:
    """Make `this_machine` give one of the machine's stores or, with None, what the environment says."""
    global _chosen
    _chosen = machine


def this_machine(*, may_ask: bool = True) -> Machine:
    """The machine to give the library. Unless it `may_ask`, nothing that it starts will prompt."""
    on_terminal = all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stdout))
    machine = _chosen or Machine.from_environ(os.environ, interactive=on_terminal)
    progress = LINE if machine.interactive and sys.stderr.isatty() else untold
    return replace(machine, interactive=may_ask and machine.interactive, progress=progress)


def machine_here() -> Machine:
    """Act on the current directory's store."""
    if has_a_choice(this_machine()):
        use_store(memsync.store_here(this_machine()))
    return this_machine()


def machine_for(path: str | None) -> Machine:
    """Act on the store that has a file, a project or a key, if one is named."""
    if path:
        use_store(memsync.store_of(this_machine(), path))
    return this_machine()
