"""Setting up a machine that may vanish without warning."""

import os
from dataclasses import replace

from memsync.checkouts.roots import is_checkout, project_of
from memsync.config import Machine
from memsync.device.settings import load_config
from memsync.device.state import DeviceId
from memsync.disk import state
from memsync.errors import MemsyncError
from memsync.layout import Layout
from memsync.projects.at_risk import NO_REMOTE
from memsync.reports import SyncReport
from memsync.surroundings import StrPath


def remote_from_environment(machine: Machine, *, ephemeral: bool = False) -> str | None:
    """`MEMSYNC_REMOTE`. Left in a shell, it must not move a store that lasts away from the remote that it has."""
    address = machine.environ.get("MEMSYNC_REMOTE", "").strip()
    return address if address and (ephemeral or not load_config(Layout(machine)).remote) else None


def refuse_the_hosts_folder(machine: Machine) -> None:
    """A container may have the host's own `~/.memsync` mounted, whose settings are not the container's to change."""
    layout = Layout(machine)
    config, made_in = load_config(layout), state.load(os.path.join(layout.local, "device.json"), DeviceId).place[0]
    if config.migrated and not config.ephemeral and made_in not in ("", layout.local):
        cause = f"it belongs to another machine, where it is {os.path.dirname(made_in)}"
        remedy = "Nothing was changed. Stop mounting it: a container keeps a store of its own."
        raise MemsyncError("usage", layout.shorten(layout.root), cause, remedy)


def checkout_around(directory: StrPath | None) -> list[str]:
    """The checkout that a directory is in, if any. Claude Code has not yet run in a new container to name it."""
    project = project_of(os.path.realpath(directory)) if directory is not None else None
    return [project] if project and is_checkout(project) else []


def needing_a_remote(report: SyncReport) -> SyncReport:
    """Local history is no safety here, so having no remote is a problem."""
    is_busy = any(problem.kind == "busy" for problem in report.problems)
    return report if report.remote or is_busy else replace(report, problems=(*report.problems, NO_REMOTE))
