"""One Claude Code memory on all your machines.

Every function takes a `Machine`, returns a typed report and never prints. Names are imported when first
used, because a round runs at every conversation's start and end.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from memsync.config import Machine as Machine
    from memsync.engine.brain_commands import BrainReport as BrainReport
    from memsync.engine.brain_commands import PromoteReport as PromoteReport
    from memsync.engine.brain_commands import name_project as name_project
    from memsync.engine.brain_commands import promote as promote
    from memsync.engine.brain_commands import refresh_brain as refresh_brain
    from memsync.engine.doctor import doctor as doctor
    from memsync.engine.forget import forget as forget
    from memsync.engine.garden import GardenCall as GardenCall
    from memsync.engine.garden import GardenReport as GardenReport
    from memsync.engine.garden import run_garden as run_garden
    from memsync.engine.history import diff as diff
    from memsync.engine.history import log as log
    from memsync.engine.identity import ignore as ignore
    from memsync.engine.identity import link as link
    from memsync.engine.identity import unignore as unignore
    from memsync.engine.identity import unlink as unlink
    from memsync.engine.install import install as install
    from memsync.engine.install import uninstall as uninstall
    from memsync.engine.migrate import get_remote as get_remote
    from memsync.engine.migrate import migrate as migrate
    from memsync.engine.migrate import set_remote as set_remote
    from memsync.engine.search import Hit as Hit
    from memsync.engine.search import SearchReport as SearchReport
    from memsync.engine.search import search as search
    from memsync.engine.status import status as status
    from memsync.engine.sync import pull as pull
    from memsync.engine.sync import push as push
    from memsync.engine.sync import sync as sync
    from memsync.engine.undo import allow as allow
    from memsync.engine.undo import restore as restore
    from memsync.engine.undo import undo as undo
    from memsync.errors import BusyError as BusyError
    from memsync.errors import MemsyncError as MemsyncError
    from memsync.reports import Change as Change
    from memsync.reports import Check as Check
    from memsync.reports import DoctorReport as DoctorReport
    from memsync.reports import FileDiff as FileDiff
    from memsync.reports import InstallReport as InstallReport
    from memsync.reports import LogEntry as LogEntry
    from memsync.reports import Problem as Problem
    from memsync.reports import Project as Project
    from memsync.reports import Report as Report
    from memsync.reports import StatusReport as StatusReport
    from memsync.reports import SyncReport as SyncReport
    from memsync.reports import UninstallReport as UninstallReport

__version__ = "0.1.0"

_MODULES = {
    "config": "Machine",
    "errors": "BusyError MemsyncError",
    "reports": (
        "Change Check DoctorReport FileDiff InstallReport LogEntry Problem Project Report StatusReport SyncReport "
        "UninstallReport"
    ),
    "engine.migrate": "get_remote migrate set_remote",
    "engine.sync": "pull push sync",
    "engine.status": "status",
    "engine.doctor": "doctor",
    "engine.history": "diff log",
    "engine.undo": "allow restore undo",
    "engine.forget": "forget",
    "engine.identity": "ignore link unignore unlink",
    "engine.install": "install uninstall",
    "engine.brain_commands": "BrainReport PromoteReport name_project promote refresh_brain",
    "engine.search": "Hit SearchReport search",
    "engine.garden": "GardenCall GardenReport run_garden",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'memsync' has no attribute {name!r}")
        return getattr(__import__(f"memsync.{_HOMES[name]}", fromlist=[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
