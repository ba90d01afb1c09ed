"""The `Machine` that this process runs on."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import TYPE_CHECKING

from memsync.surroundings import Surroundings

if TYPE_CHECKING:
    from memsync.config import Machine

# The store that is being acted on, if the environment does not decide that.
_chosen: list["Machine"] = []


class _Found(SimpleNamespace, Surroundings):
    """The surroundings as the environment gives them."""


@contextmanager
def acting_on(machine: "Machine") -> Iterator[None]:
    """Make `this_machine` give one of the machine's stores."""
    _chosen.append(machine)
    try:
        yield
    finally:
        _chosen.pop()


def on_terminal() -> bool:
    """Whether a person is there to be asked."""
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stdout))


def this_machine(*, may_ask: bool = True) -> "Machine":
    """The machine to give the library. Unless it `may_ask`, nothing that it starts will prompt."""
    from dataclasses import replace

    from memsync.config import Machine

    machine = _chosen[-1] if _chosen else Machine(**vars(surroundings()))
    return replace(machine, interactive=may_ask and machine.interactive)


def surroundings() -> Surroundings:
    """Read the environment."""
    host = os.environ.get("COMPUTERNAME", "windows") if sys.platform == "win32" else os.uname().nodename
    memsync_home, claude_dir = (os.environ.get(name) for name in ("MEMSYNC_HOME", "CLAUDE_CONFIG_DIR"))
    unattended = bool(os.environ.get("MEMSYNC_UNATTENDED"))
    return _Found(
        home=os.path.expanduser("~"),
        name=host.partition(".")[0] or "device",
        memsync_home=os.path.expanduser(memsync_home) if memsync_home else None,
        claude_dir=os.path.expanduser(claude_dir) if claude_dir else None,
        environ=dict(os.environ),
        interactive=on_terminal() and not unattended,
        unattended=unattended,
        clock=time.time,
        store=None,
    )
