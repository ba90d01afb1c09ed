"""One Claude Code memory on all your machines.

Every function takes a `Machine`, returns a typed report and never prints. Names are imported when first
used, because a round runs at every conversation's start and end.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from memsync.config import Machine as Machine
    from memsync.engine.forget import forget as forget
    from memsync.engine.history import diff as diff
    from memsync.engine.history import log as log
    from memsync.engine.identity import ignore as ignore
    from memsync.engine.identity import link as link
    from memsync.engine.identity import unignore as unignore
    from memsync.engine.identity import unlink as unlink
    from memsync.engine.status import status as status
    from memsync.engine.sync import get_remote as get_remote
    from memsync.engine.sync import migrate as migrate
    from memsync.engine.sync import pull as pull
    from memsync.engine.sync import push as push
    from memsync.engine.sync import set_remote as set_remote
    from memsync.engine.sync import sync as sync
    from memsync.engine.undo import allow as allow
    from memsync.engine.undo import restore as restore
    from memsync.engine.undo import undo as undo
    from memsync.errors import BusyError as BusyError
    from memsync.errors import MemsyncError as MemsyncError
    from memsync.reports import Change as Change
    from memsync.reports import FileDiff as FileDiff
    from memsync.reports import LogEntry as LogEntry
    from memsync.reports import Problem as Problem
    from memsync.reports import Project as Project
    from memsync.reports import Report as Report
    from memsync.reports import StatusReport as StatusReport
    from memsync.reports import SyncReport as SyncReport

__version__ = "0.1.0"

_MODULES = {
    "config": "Machine",
    "errors": "BusyError MemsyncError",
    "reports": "Change FileDiff LogEntry Problem Project Report StatusReport SyncReport",
    "engine.sync": "get_remote migrate pull push set_remote sync",
    "engine.status": "status",
    "engine.history": "diff log",
    "engine.undo": "allow restore undo",
    "engine.forget": "forget",
    "engine.identity": "ignore link unignore unlink",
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
